"""The workers that run encoders: one for each GPU, or for each Dask worker."""

import gc
import os
import pkgutil
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from joblib import cpu_count

from dermprobe.features.cache.store import Store
from dermprobe.features.encoders.jobs import Hardware
from dermprobe.features.parallel.cluster import cluster_pool
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Call, Worker


def inference(name: str, *arguments: object) -> Call:
    """A call of `dermprobe.features.encoders.inference.<name>`, which this process must not import."""
    return partial(_call, name, *arguments)


def _call(name: str, *arguments: object) -> Generator[Any, None, None]:
    gc.set_threshold(200_000)  # Importing torch makes millions of objects, and scanning them would take a second.
    return pkgutil.resolve_name(f"dermprobe.features.encoders.inference.{name}")(*arguments)


@contextmanager
def encoder_pool(store: Store, hardware: Hardware, several: bool = False) -> Iterator[Pool]:
    """`several` says that the job is worth starting all of this machine's GPUs."""
    if hardware.scheduler:
        with cluster_pool(hardware.scheduler, store.root, per_thread=False) as pool:
            yield pool
        return
    with Pool([Worker({})]) as pool:
        gpus = _count_gpus(pool) if several and hardware.device in ("auto", "cuda") else 1
        if gpus <= 1:
            yield pool
            return
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:gpus] if visible else map(str, range(gpus))
    cores = str(max(1, cpu_count() // gpus))
    with Pool([Worker({"CUDA_VISIBLE_DEVICES": name, "LOKY_MAX_CPU_COUNT": cores}) for name in names]) as pool:
        yield pool


def _count_gpus(pool: Pool) -> int:
    (count,) = pool.spread([inference("devices.count_gpus")])
    return count
