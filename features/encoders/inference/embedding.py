"""The extraction loop: from batches of images to shards of vectors."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import numpy as np

from dermprobe.features.cache.store import Arrays, ShardFolder
from dermprobe.features.common.checksums import sha256
from dermprobe.features.data.pictures.images import UnreadableImage, picture_digest
from dermprobe.features.encoders.inference.batches import in_batches
from dermprobe.features.encoders.inference.devices import device_type
from dermprobe.features.encoders.inference.pooling import pooled
from dermprobe.features.encoders.inference.views import Batch, Frames, Viewer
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
    viewers = [Viewer.start(target, hardware) for target, _ in needs]
    writers = [ShardWriter(target.shard_folder) for target, _ in needs]

    def work(digests: Sequence[str]) -> tuple[int, dict[str, str], list[tuple[ShardWriter, list[str], Arrays]]]:
        batch, unreadable = _read({digest: paths[digest] for digest in digests}, viewers)
        readable, results = [digest for digest in digests if digest not in unreadable], []
        for (_, lacking), viewer, writer in zip(needs, viewers, writers, strict=True):
            if rows := [row for row, digest in enumerate(readable) if digest in lacking]:
                results.append((writer, [readable[row] for row in rows], _vectors(viewer, batch.frames(viewer, rows))))
        return len(digests), unreadable, results

    with ExitStack() as stack:
        batches = stack.enter_context(closing(in_batches(work, list(paths), device_type(hardware.device))))
        for writer in writers:
            stack.callback(writer.flush)
        for count, unreadable, results in batches:
            for writer, digests, parts in results:
                writer.add(digests, parts)
            yield count, unreadable


def _read(paths: dict[str, str], viewers: list[Viewer]) -> tuple[Batch, dict[str, str]]:
    """The readable pictures, and why the others are unreadable."""
    batch, unreadable = Batch(viewers), {}
    for digest, path in paths.items():
        content = Path(path).read_bytes()  # It was read before, so a failure here is the machine's, and ends the run.
        try:
            if picture_digest(sha256(content), io.BytesIO(content)) != digest:
                raise UnreadableImage("it changed during the run")
            batch.add(content)
        except UnreadableImage as error:
            unreadable[digest] = str(error)
    return batch, unreadable


def _vectors(viewer: Viewer, frames: Frames) -> Arrays:
    encoder = viewer.target.encoder

    def once(own: Frames) -> Arrays:
        return viewer.engine(own.pixels, lambda outputs, rows: pooled(outputs, encoder, own.places_of(rows)))

    turned = [once(frames.turned(turn)) for turn in range(encoder.turns)]
    return {part: np.mean([parts[part] for parts in turned], axis=0) for part in turned[0]}
