"""The estimators. This module imports none of them, so that `--help` can list the heads at once."""

import pkgutil
from typing import Any

# The first that a run uses is its lead head.
HEADS = {
    "kernel": "kernel:KernelHead",
    "logistic": "logistic:LogisticHead",
    "lightgbm": "boosters:LightGBMHead",
    "xgboost": "boosters:XGBoostHead",
}


def head_class(name: str) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{HEADS[name]}")
