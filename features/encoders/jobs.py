"""What the main process tells the processes that run encoders."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dermprobe.features.cache.store import Arrays, ShardFolder, Store
from dermprobe.features.common.checksums import sha256
from dermprobe.features.encoders.catalogue import FINDER, FINDER_HEAD, Encoder, timm_corrections
from dermprobe.features.encoders.maps import fitted_to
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
    finder: "Target | None" = None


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
    finder = _finder_target(encoder.finder, store, hardware) if encoder.finder else None
    if finder:
        recipe["finder"] = [finder.recipe, store.digest(FINDER_HEAD)]
    key = recipe
    if encoder.from_timm_config:
        recipe |= timm_corrections(files[1])
        # The first loader could give wrong vectors, which only loading shows, so none of its vectors is reused. The
        # recipe does not say so, because it would then refuse the saved models whose vectors were right.
        key = recipe | {"loader": 2}
    return Target(encoder, files, recipe, store, store.shard_folder(key, encoder.name), finder)


def _finder_target(finder: Encoder, store: Store, hardware: Hardware) -> Target:
    """The finder's head means nothing on other weights than those that it was fitted to. So a user's own DINOv2-S
    serves only if it has those, unless it was given as the finder."""
    if finder.name != FINDER.name and not fitted_to(FINDER_HEAD, [store.digest(locate(finder)[0])]):
        finder = FINDER
    return target_for(replace(finder, name=FINDER.name), store, hardware)
