"""The extraction loop: helper processes decode each image once, while the encoders run on earlier batches."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from torch.utils.data import DataLoader, Dataset

from features import images
from features.images import Framing, UnreadableImage
from features.inference.backbones import load_backbone
from features.inference.engines import choose_device, start_engine
from features.inference.network import Network
from features.jobs import Hardware, Target
from features.store import Arrays, Shelf, sha256

GPU_BATCH = 64
CPU_BATCH_PER_CORE = 16
# A shard is written after this long or this many images, which bounds what a killed run loses.
SHARD_SECONDS = 15
SHARD_IMAGES = 1024

Batch = tuple[list[str], list[torch.Tensor], dict[str, str]]


class Batches(Dataset[Batch]):
    """Each item: the readable images' digests, their pixels in each framing, and why the others are unreadable."""

    def __init__(self, paths: dict[str, str], framings: list[Framing], size: int) -> None:
        self.paths, self.framings, self.size = list(paths.items()), framings, size

    def __len__(self) -> int:
        return -(-len(self.paths) // self.size)

    def __getitem__(self, index: int) -> Batch:
        framed, unreadable = {}, {}
        for digest, path in self.paths[index * self.size : (index + 1) * self.size]:
            try:
                content = Path(path).read_bytes()
                if sha256(content) != digest:
                    raise UnreadableImage("it changed during the run")
                image = images.decode(content)
                framed[digest] = [images.frame(image, framing) for framing in self.framings]
            except (UnreadableImage, OSError) as error:
                unreadable[digest] = getattr(error, "strerror", None) or str(error)
        return (
            list(framed),
            [torch.from_numpy(np.stack(same)) for same in zip(*framed.values(), strict=True)],
            unreadable,
        )


class ShardWriter:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.digests: list[str] = []
        self.batches: list[Arrays] = []
        self.written_at = time.monotonic()

    def add(self, digests: list[str], arrays: Arrays) -> None:
        self.digests += digests
        self.batches.append(arrays)
        if len(self.digests) >= SHARD_IMAGES or time.monotonic() - self.written_at > SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        digests, batches = self.digests, self.batches
        self.digests, self.batches, self.written_at = [], [], time.monotonic()
        if digests:
            self.shelf.put(digests, {part: np.concatenate([batch[part] for batch in batches]) for part in batches[0]})


def embed(targets: list[Target], paths: dict[str, str], hardware: Hardware) -> Iterator[tuple[int, dict[str, str]]]:
    """Fills the targets' shelves. Yields, for each batch, its size and the reasons for its unreadable images."""
    device = choose_device(hardware.device)
    networks = [Network(target.encoder, load_backbone(target.encoder, target.files)) for target in targets]
    framings = list(dict.fromkeys(network.framing for network in networks))
    cores = cpu_count()
    size, decoders = (
        (CPU_BATCH_PER_CORE * min(cores, 8), -(-cores // 2)) if device.type == "cpu" else (GPU_BATCH, cores)
    )
    batches = Batches(paths, framings, size)
    workers = min(decoders, len(batches) - 1)
    # The decoders are forked here, before an engine has started threads of its own.
    loader = iter(DataLoader(batches, batch_size=None, num_workers=workers, pin_memory=device.type == "cuda"))
    engines = [start_engine(network, device, hardware.exact) for network in networks]
    writers = [ShardWriter(target.shelf) for target in targets]
    try:
        for digests, pixels, unreadable in loader:
            for target, network, engine, writer in zip(targets, networks, engines, writers, strict=True):
                rows = [row for row, digest in enumerate(digests) if digest in target.lacking]
                if rows:
                    framed = pixels[framings.index(network.framing)]
                    parts = engine(framed if len(rows) == len(digests) else framed[rows])
                    writer.add([digests[row] for row in rows], dict(zip(network.parts, parts, strict=True)))
            yield len(digests) + len(unreadable), unreadable
    finally:
        for writer in writers:
            writer.flush()
