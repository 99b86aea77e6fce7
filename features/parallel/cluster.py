"""Workers on a Dask cluster. Dask carries each call to a machine, where it runs in a `Worker` as it would here."""

import pickle
import threading
import uuid
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import scratch_folder
from dermprobe.features.common.progress import console
from dermprobe.features.common.versions import installation
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Call, Worker

CONNECT_SECONDS = 10
# A process whose run has gone silent gives its memory and its GPU back after this long.
IDLE_SECONDS = 30
# Dask sets all but the first to 1, and torch obeys MKL's over OpenMP's.
THREAD_LIMITS = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

# On a Dask worker: the process that serves each `Remote`, and the timer that ends it.
_serving: dict[str, tuple[Worker, threading.Timer]] = {}


@contextmanager
def cluster_pool(address: str, cache: Path, per_thread: bool, most: int | None = None) -> Iterator[Pool]:
    """A worker for each thread of each Dask worker, or else one that uses all of a Dask worker's threads."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. In dermprobe's folder, run: pip install '.[cluster]'") from error
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}))
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address} ({error}). Check --scheduler.") from error
        if not client.nthreads():
            console.print(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        shared, threads = stack.enter_context(scratch_folder(cache)), client.nthreads()
        remotes = [
            Remote(client, home, shared, 1 if per_thread else count)
            for turn in range(max(threads.values()) if per_thread else 1)
            for home, count in threads.items()
            if turn < count
        ]
        yield stack.enter_context(Pool(remotes[:most]))


class Remote:
    """Its calls run on the Dask worker `home`. If that dies, Dask runs them on another."""

    def __init__(self, client: Any, home: str, shared: Path, cores: int) -> None:
        self.client, self.home, self.shared = client, home, shared
        self.name = uuid.uuid4().hex
        self.environment = dict.fromkeys(THREAD_LIMITS, str(cores))
        self.future: Any = None

    def run(self, call: Call) -> Iterator[Any]:
        from distributed import KilledWorker

        task = _Task(self.name, partial(_unpacked, cloudpickle.dumps(call)), self.environment, self.shared)
        self.future = self.client.submit(
            task, key=f"dermprobe-{uuid.uuid4().hex}", workers=[self.home], allow_other_workers=True, retries=1
        )
        try:
            yield from self.future.result()
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(f"The cluster gave up ({error}). Finished work is in the cache.") from error
        except ImportError as error:
            raise InputError(f"A Dask worker cannot run this ({error}). Install the same packages there.") from error

    def stop(self) -> None:
        if self.future and self.client.status == "running":
            with suppress(OSError):
                self.future.cancel()
                self.client.run(_dismiss, self.name, on_error="ignore")

    def close(self) -> None:
        """Nothing to wait for: the process belongs to the Dask worker."""


def _unpacked(call: bytes) -> Generator[Any, None, None]:
    """A call travels as bytes, so that Dask's own processes need not import what it uses."""
    return pickle.loads(call)()


class _Task:
    def __init__(self, name: str, call: Call, environment: Mapping[str, str], shared: Path) -> None:
        self.name, self.call, self.environment, self.shared = name, call, environment, shared
        self.expected = installation()

    def __call__(self) -> list[Any]:
        if not self.shared.is_dir():
            raise InputError(f"A Dask worker does not see the cache {self.shared.parent}. Share it, at the same path.")
        if differing := [name for name, version in installation().items() if self.expected.get(name) != version]:
            raise InputError(f"A Dask worker has another version of {', '.join(differing)}. Update and restart it.")
        worker, timer = _serving.pop(self.name, (None, None))
        if timer:
            timer.cancel()
        worker, timer = worker or Worker(self.environment), threading.Timer(IDLE_SECONDS, _dismiss, [self.name])
        _serving[self.name], timer.daemon = (worker, timer), True
        try:
            events = list(worker.run(self.call))
        except BaseException:
            _dismiss(self.name)
            raise
        timer.start()
        return events


def _dismiss(name: str) -> None:
    worker, timer = _serving.pop(name, (None, None))
    if worker and timer:
        timer.cancel()
        threading.Thread(target=worker.close).start()  # Dask's event loop must not wait.
