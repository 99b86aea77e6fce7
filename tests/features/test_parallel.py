import os
from functools import partial

import pytest

from features.errors import InputError
from features.parallel.pool import Pool
from features.parallel.worker import Worker


def test_each_call_runs_once_in_a_worker_whatever_it_prints_and_wherever_it_was_defined():
    def square(number):  # As in a notebook, no other process can import this.
        print("chatter")
        yield os.getpid(), number**2

    with Pool([Worker({}), Worker({})]) as pool:
        processes, squares = zip(*pool.spread(partial(square, number) for number in range(50)), strict=True)
    assert sorted(squares) == [number**2 for number in range(50)] and os.getpid() not in processes
    assert [worker.process.returncode for worker in pool.workers] == [0, 0]


def test_an_error_arrives_as_itself_and_ends_a_worker_that_is_still_busy():
    def refuse():
        raise InputError("the cause")
        yield

    def never_end():
        while True:
            yield "busy"

    with pytest.raises(InputError, match="the cause"), Pool([Worker({}), Worker({})]) as pool:
        list(pool.spread([never_end, refuse]))
    assert None not in [worker.process.returncode for worker in pool.workers]
