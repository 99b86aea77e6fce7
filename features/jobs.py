"""What the main process tells the worker process."""

from dataclasses import dataclass
from pathlib import Path

from features.encoders import Encoder
from features.store import Shelf, Store
from features.weights import locate


@dataclass(frozen=True)
class Hardware:
    """`exact` asks for float32 in place of half precision."""

    device: str = "auto"
    exact: bool = False


@dataclass(frozen=True)
class Target:
    """An encoder with its files, the shelf for its results, and the digests that the shelf lacks."""

    encoder: Encoder
    files: list[Path]
    shelf: Shelf
    lacking: frozenset[str] = frozenset()


def target_for(encoder: Encoder, store: Store, hardware: Hardware, kind: str = "image") -> Target:
    files = locate(encoder)
    recipe = encoder.recipe([store.digest(file) for file in files]) | {"kind": kind, "exact": hardware.exact}
    return Target(encoder, files, store.shelf(recipe))
