"""Decodes each image once, in helpers that keep ahead of the encoders."""

import io
import os
import shutil
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from dermprobe.features.common.checksums import sha256
from dermprobe.features.data.pictures import images
from dermprobe.features.data.pictures.images import Framing, UnreadableImage

GPU_BATCH = 64
CPU_BATCH_PER_CORE = 16
MOST_THREADS = 16
SHARED_MEMORY = Path("/dev/shm")

# The readable images' digests, their pixels in each framing, and why the others are unreadable.
Batch = tuple[list[str], list[Any], dict[str, str]]


class Batches:
    def __init__(self, paths: dict[str, str], framings: list[Framing], size: int) -> None:
        self.paths, self.framings, self.size = list(paths.items()), framings, size

    def __len__(self) -> int:
        return -(-len(self.paths) // self.size)

    def __getitem__(self, index: int) -> Batch:
        framed, unreadable = {}, {}
        for digest, path in self.paths[index * self.size : (index + 1) * self.size]:
            # It was read before, so a failure here is the machine's, and ends the run.
            content = Path(path).read_bytes()
            try:
                if images.picture_digest(sha256(content), io.BytesIO(content)) != digest:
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
        from torch.utils.data import DataLoader

        batches: Any = Batches(paths, framings, GPU_BATCH)
        workers = min(cores, len(batches) - 1)
        # Tensors travel through shared memory, and the loader hangs if that fills. Plain arrays travel through pipes.
        collate = None if _fits_shared_memory(framings) else tuple
        yield from DataLoader(batches, batch_size=None, num_workers=workers, collate_fn=collate, pin_memory=True)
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


def _fits_shared_memory(framings: list[Framing]) -> bool:
    """Each helper keeps up to three batches there, and with other GPUs' loaders every core may have a helper."""
    batch = GPU_BATCH * sum(3 * framing.size**2 for framing in framings)
    return not SHARED_MEMORY.exists() or shutil.disk_usage(SHARED_MEMORY).free > 3 * batch * (os.cpu_count() or 1)
