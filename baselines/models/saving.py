"""Fitted estimators as a safetensors file: their arrays, and a JSON outline of the rest. Loading runs no code from it.

skops would do this, but importing it imports torch, which must stay out of a process that uses LightGBM.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy
from sklearn.base import BaseEstimator

from dermprobe.baselines.models import HEADS, head_class
from dermprobe.baselines.models.calibration import Affine
from dermprobe.baselines.models.ensembles import GeometricMean
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.models.novelty import Novelty
from dermprobe.features.common.errors import InputError
from dermprobe.features.matrix.blocks import Block

# These names, and the names of the classes' attributes, are the saved format. A class may move or be renamed.
CLASSES = {
    "Affine": Affine,
    "Block": Block,
    "BlockScaler": BlockScaler,
    "GeometricMean": GeometricMean,
    "Novelty": Novelty,
    **{head_class(name).saved_as: head_class(name) for name in HEADS},
}
NAMES = {kind: name for name, kind in CLASSES.items()}


def dump_estimator(estimator: object) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
            return {"array": name}
        if isinstance(value, list | tuple):
            return [outline(item) for item in value]
        if isinstance(value, dict):
            return {"mapping": {name: outline(item) for name, item in value.items()}}
        if type(value) in NAMES:
            return {"class": NAMES[type(value)], "state": outline(vars(value))}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(outline(estimator))
    return safetensors.numpy.save(arrays | {"outline": np.frombuffer(text.encode(), np.uint8)})


def load_estimator(content: bytes, origin: str) -> Any:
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
        arrays = safetensors.numpy.load(content)
        return rebuild(json.loads(arrays["outline"].tobytes()))
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{origin} holds something that dermprobe does not write ({error}), so it is refused."
        ) from error
