"""dermprobe's Python API. Each command is a function that takes the command's options as keywords."""

import importlib
from pathlib import Path
from typing import Any

# In a clone, features/ and baselines/ lie beside this folder. A wheel puts them inside it.
if not Path(__file__).with_name("features").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Each is imported on first use, so that `--help` and the worker processes load only what they need.
_MODULES = {
    "Block": "features.matrix.blocks",
    "BlockScaler": "baselines.models.fusion",
    "Embedder": "baselines.commands.embedder",
    "GeometricMean": "baselines.models.ensembles",
    "InputError": "features.common.errors",
    "KernelHead": "baselines.models.kernel",
    "LightGBMHead": "baselines.models.boosters",
    "LogisticHead": "baselines.models.logistic",
    "Result": "baselines.runs.result",
    "Stack": "baselines.models.ensembles",
    "WeightedMean": "baselines.models.ensembles",
    "XGBoostHead": "baselines.models.boosters",
    "cache": "baselines.commands.cache",
    "check": "baselines.commands.check",
    "compare": "baselines.commands.compare",
    "embed": "baselines.commands.embed",
    "evaluate": "baselines.commands.evaluate",
    "predict": "baselines.commands.predict",
    "run": "baselines.commands.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dermprobe' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
