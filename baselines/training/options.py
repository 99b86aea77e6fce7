"""The choices that shape training and evaluation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """`rule` is what thresholds aim for. `sensitivity` is the aim of that rule, and of the screening threshold."""

    seed: int = 0
    folds: int = 5
    resamples: int = 1000
    rule: str = "macro-f1"
    sensitivity: float = 0.95
