"""Decodes each image once, in helpers that keep ahead of the encoders."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from torch.utils.data import DataLoader, Dataset

from features import images
from features.checksums import sha256
from features.images import Framing, UnreadableImage

GPU_BATCH = 64
CPU_BATCH_PER_CORE = 16
MOST_THREADS = 16

# The readable images' digests, their pixels in each framing, and why the others are unreadable.
Batch = tuple[list[str], list[Any], dict[str, str]]


class Batches(Dataset[Batch]):
    def __init__(self, paths: dict[str, str], framings: list[Framing], size: int) -> None:
        self.paths, self.framings, self.size = list(paths.items()), framings, size

    def __len__(self) -> int:
        return -(-len(self.paths) // self.size)

    def __getitem__(self, index: int) -> Batch:
        framed, unreadable = {}, {}
        for digest, path in self.paths[index * self.size : (index + 1) * self.size]:
            # The survey read it, so a failure here is the machine's, and ends the run.
            content = Path(path).read_bytes()
            try:
                if sha256(content) != digest:
                    raise UnreadableImage("it changed during the run")
                image = images.decode(content)
                framed[digest] = [images.frame(image, framing) for framing in self.framings]
            except UnreadableImage as error:
                unreadable[digest] = str(error)
        return list(framed), [np.stack(same) for same in zip(*framed.values(), strict=True)], unreadable


def decoded(paths: dict[str, str], framings: list[Framing], device: str) -> Generator[Batch, None, None]:
    """Threads keep up with a CPU, and need no shared memory. A GPU takes more than they can give."""
    cores = cpu_count()
    if device == "cuda":
        batches = Batches(paths, framings, GPU_BATCH)
        yield from DataLoader(batches, batch_size=None, num_workers=min(cores, len(batches) - 1), pin_memory=True)
        return
    batches, threads = Batches(paths, framings, CPU_BATCH_PER_CORE * min(cores, 8)), min(cores, MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[Batch]] = deque()
    try:
        for index in range(len(batches)):
            ahead.append(pool.submit(batches.__getitem__, index))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (batch.result() for batch in ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
