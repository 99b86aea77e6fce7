"""Fitted estimators as a safetensors file: their arrays, and a JSON outline of the rest. Loading runs no code from it.

skops would do this, but importing it imports torch, which must stay out of a process that uses LightGBM.
"""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from sklearn.base import BaseEstimator

from dermprobe.baselines.models import HEADS, head_class
from dermprobe.baselines.models.calibration import Affine
from dermprobe.baselines.models.ensembles import GeometricMean
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.models.neighbours import Neighbours
from dermprobe.baselines.models.novelty import Novelty
from dermprobe.baselines.models.quantised import CorrectedRows, Quantised
from dermprobe.baselines.models.subtypes import Merging
from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.checksums import digest_of, name_of
from dermprobe.features.common.errors import InputError
from dermprobe.features.matrix.blocks import Block

# These names, and the names of the classes' attributes, are the saved format. A class may move or be renamed.
CLASSES = {
    "Affine": Affine,
    "Block": Block,
    "BlockScaler": BlockScaler,
    "CorrectedRows": CorrectedRows,
    "GeometricMean": GeometricMean,
    "Merging": Merging,
    "Neighbours": Neighbours,
    "Novelty": Novelty,
    "Quantised": Quantised,
    **{head_class(name).saved_as: head_class(name) for name in HEADS},
}
NAMES = {kind: name for name, kind in CLASSES.items()}
OUTLINE = "outline"


def dump_estimator(estimator: object) -> bytes:
    """An array is named after its content."""
    arrays: dict[str, np.ndarray] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = name_of([value.dtype.str, digest_of(value)])
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        if isinstance(value, list | tuple):
            return [outline(item) for item in value]
        if isinstance(value, dict):
            return {"mapping": {name: outline(item) for name, item in value.items()}}
        if type(value) in NAMES:
            return {"class": NAMES[type(value)], "state": outline(vars(value))}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(outline(estimator))
    return safetensors.numpy.save(arrays | {OUTLINE: np.frombuffer(text.encode(), np.uint8)})


def share_arrays(saved: Mapping[str, bytes]) -> tuple[dict[str, bytes], bytes]:
    """The saved estimators without the arrays that several of them hold, and one file of those."""
    opened = {file: safetensors.numpy.load(content) for file, content in saved.items()}
    holders = Counter(name for arrays in opened.values() for name in arrays if name != OUTLINE)
    shared: Arrays = {}
    for arrays in opened.values():
        shared |= {name: arrays.pop(name) for name in list(arrays) if holders[name] > 1}
    return {file: safetensors.numpy.save(arrays) for file, arrays in opened.items()}, safetensors.numpy.save(shared)


def load_arrays(content: bytes, origin: str) -> Arrays:
    try:
        return safetensors.numpy.load(content)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise _foreign(origin, error) from error


def load_estimator(content: bytes, origin: str, shared: Arrays | None = None) -> Any:
    arrays = (shared or {}) | load_arrays(content, origin)

    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(rebuild, value))
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        if "mapping" in value:
            return {name: rebuild(item) for name, item in value["mapping"].items()}
        kind = CLASSES[value["class"]]
        instance = kind() if issubclass(kind, BaseEstimator) else object.__new__(kind)  # Newer settings get defaults.
        vars(instance).update(rebuild(value["state"]))
        return instance

    try:
        return rebuild(json.loads(arrays[OUTLINE].tobytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise _foreign(origin, error) from error


def _foreign(origin: str, error: Exception) -> InputError:
    return InputError(f"{origin} holds something that dermprobe does not write ({error}), so it is refused.")
