"""Linear maps from encoders' vectors that come with dermprobe. Saved models rest on them, so a file never changes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from dermprobe.features.cache.store import Arrays

RESOURCES = Path(__file__).parents[1] / "resources"


@dataclass(frozen=True)
class LinearMap:
    """The file has a `bias`, slopes named `encoder/part`, and notes in JSON."""

    path: Path

    @property
    def encoders(self) -> list[str]:
        with safe_open(self.path, "numpy") as file:
            return sorted({name.partition("/")[0] for name in file.keys() if "/" in name})  # noqa: SIM118

    def note(self, name: str) -> Any:
        with safe_open(self.path, "numpy") as file:
            return json.loads(file.metadata()[name])

    def array(self, name: str) -> np.ndarray:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(name)

    def __call__(self, vectors: Mapping[str, Arrays]) -> np.ndarray:
        parts = ((f"{name}/{part}", values) for name in self.encoders for part, values in vectors[name].items())
        return sum((values @ self.array(name).astype(np.float32) for name, values in parts), self.array("bias"))


def fitted_to(shipped: Path, digests: list[str]) -> bool:
    """A file of ours means nothing for other weights than those that it was fitted to."""
    return set(digests) <= set(LinearMap(shipped).note("weights"))
