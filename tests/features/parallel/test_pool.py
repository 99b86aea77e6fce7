import _thread
import ctypes
import errno
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from dermprobe.baselines.training import scheduler
from dermprobe.features.common.errors import InputError
from dermprobe.features.parallel.cluster import Remote
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker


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


def test_ctrl_c_is_seen_where_it_does_not_end_a_wait():
    """`interrupt_main` only leaves a note for the main thread, as Ctrl-C does on Windows."""

    def silent(_):
        time.sleep(0.2)
        _thread.interrupt_main()
        finished.wait(5)
        yield "too late"

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    finished, start = threading.Event(), time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        list(Pool([SimpleNamespace(run=silent)]).spread([print]))
    finished.set()
    assert time.monotonic() - start < 4


def test_a_dead_worker_is_reported_where_its_pipe_raises_einval():
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    worker = Worker({})
    worker.process = worker._start()
    worker.process.kill()
    worker.process.stdin.close()
    worker.process.stdin = SimpleNamespace(write=refuse, close=refuse)
    with pytest.raises(ChildProcessError, match="A worker process ended"), Pool([worker]) as pool:
        list(pool.spread([print]))


def test_a_dask_workers_limits_of_one_thread_are_lifted(monkeypatch):
    def limits():
        yield [os.environ[name] for name in theirs]

    pytest.importorskip("distributed")
    settings = pytest.importorskip("dask").config.get("distributed.nanny.pre-spawn-environ")
    theirs = [name for name in settings if name.endswith("THREADS")]
    for name in theirs:
        monkeypatch.setenv(name, "1")
    with Pool([Worker(Remote(None, "home", Path(), cores=8).environment)]) as pool:
        assert list(pool.spread([limits])) == [["8", "8", "8"]]


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": 3 * 2**30, "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": 3 * 2**30}),
        ("5:cpu,cpuacct:/job\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 3 * 2**30}),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": 3 * 2**30}),
    ],
)
def test_the_workers_fit_the_jobs_memory_and_not_the_hosts(monkeypatch, own, limits):
    """Half of 3 GiB has room for two workers of 600 MiB."""
    files = {"/proc/self/cgroup": own} | {f"/sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in limits.items()}

    def read(path):
        if path.as_posix() not in files:
            raise FileNotFoundError(path)
        return files[path.as_posix()]

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", read)
        patch.setattr(Path, "exists", lambda path: path.as_posix() in files)
        patch.setattr(scheduler, "cpu_count", lambda **_: 64)
        count = scheduler._worker_count(200, 10, own_heads=False)
    assert count == 2


def test_a_stop_that_arrives_in_a_c_librarys_callback_prints_no_traceback(capfd):
    def stopped_in_a_callback():
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
        yield "went on"

    with Pool([Worker({})]) as pool:
        assert list(pool.spread([stopped_in_a_callback])) == ["went on"]
    assert "Traceback" not in capfd.readouterr().err
