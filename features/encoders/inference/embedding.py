"""The extraction loop: from batches of images to shards of vectors."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain

import numpy as np

from dermprobe.features.cache.store import Arrays, ShardFolder
from dermprobe.features.encoders.inference.batches import decoded
from dermprobe.features.encoders.inference.devices import device_type
from dermprobe.features.encoders.inference.engines import engine_for
from dermprobe.features.encoders.jobs import Hardware, Needs

# A shard is written after this long or this many images, which bounds what a killed run loses.
SHARD_SECONDS = 15
SHARD_IMAGES = 1024


class ShardWriter:
    def __init__(self, shard_folder: ShardFolder) -> None:
        self.shard_folder = shard_folder
        self.batches: list[tuple[list[str], Arrays]] = []
        self.written_at = time.monotonic()

    def add(self, digests: list[str], arrays: Arrays) -> None:
        self.batches.append((digests, arrays))  # In one step, so that an interruption cannot part them.
        if (
            sum(len(own) for own, _ in self.batches) >= SHARD_IMAGES
            or time.monotonic() - self.written_at > SHARD_SECONDS
        ):
            self.flush()

    def flush(self) -> None:
        if self.batches:
            digests, arrays = zip(*self.batches, strict=True)
            joined = {part: np.concatenate([batch[part] for batch in arrays]) for part in arrays[0]}
            self.shard_folder.put(list(chain(*digests)), joined)
        self.batches, self.written_at = [], time.monotonic()


def embed(needs: Needs, paths: dict[str, str], hardware: Hardware) -> Iterator[tuple[int, dict[str, str]]]:
    """Fills the targets' shard folders. Yields, for each batch, its size and the reasons for its unreadable images."""
    engines = [engine_for(target, hardware) for target, _ in needs]
    framings = list(dict.fromkeys(engine.framing for engine in engines))
    writers = [ShardWriter(target.shard_folder) for target, _ in needs]
    with ExitStack() as stack:
        batches = stack.enter_context(closing(decoded(paths, framings, device_type(hardware.device))))
        for writer in writers:
            stack.callback(writer.flush)
        for digests, pixels, unreadable in batches:
            for (_, lacking), engine, writer in zip(needs, engines, writers, strict=True):
                if rows := [row for row, digest in enumerate(digests) if digest in lacking]:
                    framed = pixels[framings.index(engine.framing)]
                    parts = engine(framed if len(rows) == len(digests) else framed[rows])
                    writer.add([digests[row] for row in rows], dict(zip(engine.parts, parts, strict=True)))
            yield len(digests) + len(unreadable), unreadable
