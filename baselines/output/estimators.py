"""Fitted estimators as a safetensors file: their arrays, and a JSON outline of the rest. Loading runs no code from it.

skops would do this, but importing it imports torch, which must stay out of a process that uses LightGBM.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from baselines.models import HEADS, head_class
from baselines.models.calibration import Affine
from baselines.models.ensembles import GeometricMean
from baselines.models.fusion import BlockScaler
from baselines.models.novelty import Novelty
from features.blocks import Block
from features.errors import InputError

# These names and their attributes' names are the saved format: renaming one needs a migration.
CLASSES = {
    kind.__name__: kind for kind in (Affine, Block, BlockScaler, GeometricMean, Novelty, *map(head_class, HEADS))
}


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
        if type(value) in CLASSES.values():
            return {"class": type(value).__name__, "state": outline(vars(value))}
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
        instance = object.__new__(CLASSES[value["class"]])
        vars(instance).update(rebuild(value["state"]))
        return instance

    try:
        arrays = safetensors.numpy.load(content)
        return rebuild(json.loads(arrays["outline"].tobytes()))
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{origin} holds something that dermprobe does not write ({error}), so it is refused."
        ) from error
