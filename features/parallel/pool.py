"""Shares calls among workers. A local run and a cluster differ only in the workers."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol, Self

from dermprobe.features.parallel.worker import Call


class Runner(Protocol):
    def run(self, call: Call) -> Iterator[Any]: ...

    def stop(self) -> None: ...

    def close(self) -> None: ...


class Pool:
    """With no workers, the calls run in this process. Leaving the `with` block ends every worker."""

    def __init__(self, workers: Sequence[Runner] = ()) -> None:
        self.workers = workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.stop()
        for worker in self.workers:
            worker.close()

    def spread(self, calls: Iterable[Call]) -> Iterator[Any]:
        """Whatever the calls yield, as it comes. A worker takes the next call when it is free."""
        waiting = deque(calls)
        if not self.workers:
            yield from (event for call in waiting for event in call())
            return
        events: SimpleQueue[Any] = SimpleQueue()
        busy = self.workers[: len(waiting)]
        for worker in busy:
            threading.Thread(target=_drive, args=(worker, waiting, events), daemon=True).start()
        for _ in busy:
            while (event := _wait_for(events)) is not None:
                if isinstance(event, BaseException):
                    raise event
                yield event


def _wait_for(events: SimpleQueue[Any]) -> Any:
    while True:
        with suppress(Empty):
            return events.get(timeout=0.2)  # On Windows, Ctrl-C does not end a wait.


def _drive(worker: Runner, waiting: deque[Call], events: SimpleQueue[Any]) -> None:
    try:
        while call := _next(waiting):
            for event in worker.run(call):
                events.put(event)
        events.put(None)
    except BaseException as error:
        waiting.clear()
        events.put(error)


def _next(waiting: deque[Call]) -> Call | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
