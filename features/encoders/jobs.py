"""What the main process tells the processes that run encoders."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dermprobe.features.cache.store import Arrays, ShardFolder, Store
from dermprobe.features.common.checksums import sha256
from dermprobe.features.encoders.catalogue import Encoder, timm_corrections
from dermprobe.features.encoders.weights import locate, with_library


@dataclass(frozen=True)
class Hardware:
    """`exact` asks for float32 in place of half precision. `scheduler` is the address of a Dask cluster."""

    device: str = "auto"
    exact: bool = False
    scheduler: str | None = None


@dataclass(frozen=True)
class Target:
    """An encoder with its files, and the store and the shard folder for its results."""

    encoder: Encoder
    files: list[Path]
    recipe: dict[str, Any]
    store: Store
    shard_folder: ShardFolder


# Each target, with the digests of the images that its shard folder lacks.
Needs = list[tuple[Target, frozenset[str]]]


@dataclass(frozen=True)
class MapRequest:
    """An image, and a linear function of its pooled vectors: for each part, `slopes @ (vector - means)`."""

    digest: str
    path: str
    slopes: Arrays
    means: Arrays

    @cached_property
    def key(self) -> str:
        arrays = (array.tobytes() for parts in (self.slopes, self.means) for array in parts.values())
        return sha256(self.digest.encode() + b"".join(arrays))


def target_for(encoder: Encoder, store: Store, hardware: Hardware, kind: str = "image") -> Target:
    encoder = with_library(encoder)
    files = locate(encoder)
    recipe = encoder.recipe([store.digest(file) for file in files]) | {"kind": kind, "exact": hardware.exact}
    key = recipe
    if encoder.from_timm_config:
        recipe |= timm_corrections(files[1])
        # The first loader could give wrong vectors, which only loading shows, so none of its vectors is reused. The
        # recipe does not say so, because it would then refuse the saved models whose vectors were right.
        key = recipe | {"loader": 2}
    return Target(encoder, files, recipe, store, store.shard_folder(key, encoder.name))
