"""Why a call should not be trusted."""

import numpy as np
import pandas as pd

from dermprobe.features.matrix.blocks import TRANSFER, feature_groups
from dermprobe.features.matrix.features import Features

NEAR, UNLIKE, MISSING = "near a threshold", "a picture unlike training", "a missing input"
ODDS_FACTOR = 2


def near_threshold(decisions: np.ndarray) -> np.ndarray:
    """Whether the call would change if its odds fell by `ODDS_FACTOR` and the runner-up's rose by it. With two
    classes, those are the odds within that factor of the threshold's. `decisions` have each threshold at 0.5."""
    second, first = np.sort(decisions, axis=1)[:, -2:].T
    return first * (1 - second) / ODDS_FACTOR < second * (1 - first) * ODDS_FACTOR


def missing_inputs(features: Features) -> pd.DataFrame:
    """For each lesion and feature group, whether any of its blocks is missing. Scores that we withheld are not."""
    features = features.only([block for block in features.blocks if block.kind != TRANSFER])
    gaps = {name: np.zeros(len(features), bool) for name in feature_groups(features.blocks)}
    for block, values in zip(features.blocks, features.parts(), strict=True):
        gaps[block.feature_group] |= np.isnan(values[:, 0])
    return pd.DataFrame(gaps)


def doubts(decisions: np.ndarray, unlike: np.ndarray, gaps: pd.DataFrame) -> list[str]:
    """Each lesion's reasons as one text, which is empty if it has none."""
    reasons = np.array([NEAR, UNLIKE, MISSING])
    applies = np.column_stack([near_threshold(decisions), unlike, gaps.any(axis=1)])
    return ["; ".join(reasons[own]) for own in applies]
