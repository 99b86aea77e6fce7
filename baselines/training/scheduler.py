"""Runs fits in parallel, and only those that the cache lacks."""

import os
import sys
from collections.abc import Callable, Generator, Hashable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from dermprobe.baselines.models.kernel import EXACT_ROWS, LANDMARKS
from dermprobe.baselines.training.fits import Fit
from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import name_of
from dermprobe.features.common.progress import progress_bar
from dermprobe.features.common.versions import code_digest, version_of
from dermprobe.features.matrix.features import Features
from dermprobe.features.parallel.cluster import cluster_pool
from dermprobe.features.parallel.memory import memory_limit
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker

Name = TypeVar("Name", bound=Hashable)
FITTING_CODE = (
    "baselines/models/*.py",
    "baselines/training/fits.py",
    "features/matrix/blocks.py",
    "features/matrix/features.py",
)
LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "xgboost")
WORKER_BYTES = 600 * 1024**2
FEWEST_FOR_WORKERS = 150
# glibc would hand each large array back to the system, which must then clear its pages again for the next.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31)}


@dataclass(frozen=True)
class Job:
    """`inputs` describes all that decides the fit, or is None if that cannot be known."""

    inputs: object
    fit: Callable[[], Fit]


def _worker_count(rows: int, columns: int, own_heads: bool) -> int:
    """As many as there are cores, within half of the job's memory. A tiny sweep ends before workers would start.

    The kernel head needs the most memory, unless a user's `own_heads` must have all the features at once."""
    if rows < FEWEST_FOR_WORKERS:
        return 1
    exact = min(rows, EXACT_ROWS) if rows <= 2 * EXACT_ROWS else 0  # A fold may be exact though the whole is not.
    cells = max(2 * exact * (columns + exact), LANDMARKS * (columns + 2 * rows), 2 * rows * columns * own_heads)
    return max(1, min(cpu_count(only_physical_cores=True), memory_limit() // 2 // (WORKER_BYTES + 4 * cells)))


class Fitter(ExitStack):
    """Has up to `workers` processes, here or on the `scheduler`'s cluster, from its first fit to the end of its `with`
    block. One local worker is this process itself."""

    def __init__(self, store: Store, workers: int | None, scheduler: str | None = None) -> None:
        super().__init__()
        self.store, self.workers, self.scheduler = store, workers, scheduler
        self.pool: Pool | None = None

    def run(self, jobs: dict[Name, Job], description: str) -> tuple[dict[Name, Fit], list[Name]]:
        """Every job's fit, and the names of those that had to be computed."""
        code = [code_digest(*FITTING_CODE), *map(version_of, LIBRARIES)]
        paths = {
            name: self.store.root / "fits" / name_of([job.inputs, code]) for name, job in jobs.items() if job.inputs
        }
        fits = {name: fit for name, path in paths.items() if (fit := Fit.read(path))}
        pending = [name for name in jobs if name not in fits]
        if pending:
            self.pool = self.pool or self.enter_context(self._new_pool())
            with progress_bar(description, len(pending), "fits") as advance:
                for name, fit in self.pool.spread(
                    partial(_fit, name, jobs[name].fit, paths.get(name)) for name in pending
                ):
                    fits[name] = fit
                    advance(1)
        return fits, pending

    def _new_pool(self) -> AbstractContextManager[Pool]:
        if self.scheduler:
            return cluster_pool(self.scheduler, self.store.root, per_thread=True, most=self.workers)
        # With this process's path, a worker can import the module of a user's own estimator.
        environment = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        environment |= KEEP_FREED_MEMORY
        count = self.workers or 1
        return Pool([Worker(environment) for _ in range(count)] if count > 1 else [])


def fitter_for(
    features: Features, store: Store, workers: int | None = None, scheduler: str | None = None, own_heads: bool = False
) -> Fitter:
    if not (workers or scheduler):
        workers = _worker_count(len(features), features.width, own_heads)
    return Fitter(store, workers, scheduler)


def _fit(name: Name, fit: Callable[[], Fit], path: Path | None) -> Generator[tuple[Name, Fit], None, None]:
    # One thread for each fit never oversubscribes, and keeps sums in one order however many workers there are.
    with threadpool_limits(1):
        result = fit()
    if path:
        result.write(path)
    yield name, result
