"""Runs fits in parallel, and only those that the cache lacks."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from baselines.sweep.fits import Fit
from features.progress import progress_bar
from features.store import name_of, sha256

Name = TypeVar("Name", bound=Hashable)
FITTING_CODE = (
    "baselines/models/*.py",
    "baselines/splits.py",
    "baselines/sweep/fits.py",
    "baselines/output/estimators.py",
    "features/blocks.py",
)
LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "xgboost")
WORKER_BYTES = 400 * 1024**2
FEWEST_FOR_WORKERS = 150


@dataclass(frozen=True)
class Job:
    """`inputs` describes all that decides the fit, or is None if that cannot be known."""

    inputs: object
    fit: Callable[[], Fit]


@cache
def _code_version() -> list[str]:
    """A fit is reused only by the code that made it, so no one has to remember to raise a version."""
    root = Path(__file__).parents[2]
    sources = [path for pattern in FITTING_CODE for path in sorted(root.glob(pattern))]
    return [sha256(path.read_bytes()) for path in sources] + [version(library) for library in LIBRARIES]


def worker_count(rows: int, columns: int) -> int:
    """As many as there are cores, within half of the machine's memory. A tiny sweep ends before workers would start."""
    if rows < FEWEST_FOR_WORKERS:
        return 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 16 * 1024**3
    each = WORKER_BYTES + 4 * rows * (3 * columns + 2 * min(rows, 10_000))
    return max(1, min(joblib.cpu_count(only_physical_cores=True), memory // 2 // each))


def run_jobs(jobs: dict[Name, Job], folder: Path, workers: int, description: str) -> tuple[dict[Name, Fit], list[Name]]:
    """Every job's fit, and the names of those that had to be computed."""
    paths = {name: folder / name_of([job.inputs, _code_version()]) for name, job in jobs.items() if job.inputs}
    fits = {name: fit for name, path in paths.items() if (fit := Fit.read(path))}
    pending = [name for name in jobs if name not in fits]
    if pending:
        calls = (joblib.delayed(_run)(name, jobs[name].fit, paths.get(name)) for name in pending)
        with (
            progress_bar(description, len(pending), "fits") as advance,
            joblib.parallel_config("loky", inner_max_num_threads=1),
        ):
            for name, fit in joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(calls):
                fits[name] = fit
                advance(1)
    return fits, pending


def _run(name: Name, fit: Callable[[], Fit], path: Path | None) -> tuple[Name, Fit]:
    # One thread for each fit never oversubscribes, and keeps sums in one order however many workers there are.
    with threadpool_limits(1):
        result = fit()
    if path:
        result.write(path)
    return name, result
