"""Gives each thread a batch to take all the way from files to vectors, so that no stage waits for another."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from dermprobe.features.encoders.inference.openvino_engine import IMAGES_PER_REQUEST

GPU_BATCH = 32
# Each thread may hold a full-size photograph.
MOST_THREADS = 32

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], device: str
) -> Generator[Result, None, None]:
    """Each batch's result, in order."""
    size, threads = IMAGES_PER_REQUEST if device == "cpu" else GPU_BATCH, min(cpu_count(), MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[Result]] = deque()
    try:
        with threadpool_limits(1, "blas"):
            for start in range(0, len(items), size):
                ahead.append(pool.submit(work, items[start : start + size]))
                if len(ahead) > 2 * threads:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
