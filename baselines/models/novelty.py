"""Flags pictures unlike anything in training."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from baselines.models.fusion import BlockScaler
from features.blocks import EMBEDDING, Block, Features

REFERENCE_ROWS = 512
TRIAL_ROWS = 1024
# A picture is flagged when it lies this much further from training than all but 1% of training's own.
ALLOWANCE = 1.05


@dataclass(frozen=True)
class Novelty:
    """One view's reference pictures, and the distance to the nearest of them past which a picture is flagged."""

    blocks: tuple[Block, ...]
    scaler: BlockScaler
    reference: np.ndarray
    limit: float

    def flags(self, features: Features, rows: np.ndarray) -> np.ndarray:
        raw = features.take(self.blocks, rows)
        distances = pairwise_distances_argmin_min(self.scaler.transform(raw), self.reference.astype(np.float32))[1]
        return distances > self.limit


def unlike_training(novelty: dict[str, Novelty], features: Features, rows: np.ndarray) -> np.ndarray:
    return np.any([np.zeros(len(rows), bool), *(view.flags(features, rows) for view in novelty.values())], axis=0)


def learn_novelty(features: Features, rows: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, Novelty]:
    """By view. One lesion stands for each group, so that the limit is a distance between strangers."""
    rows = np.random.default_rng(seed).permutation(rows[np.unique(groups, return_index=True)[1]])
    learned = {}
    for view in dict.fromkeys(block.view for block in features.blocks if block.kind == EMBEDDING):
        blocks = tuple(block for block in features.blocks if block.kind == EMBEDDING and block.view == view)
        shown = rows[~np.isnan(features.take(blocks[:1], rows)[:, 0])][: REFERENCE_ROWS + TRIAL_ROWS]
        if len(shown) >= 4:
            raw = features.take(blocks, shown)
            # The trial rows stay out of the scaling too, as a new picture would.
            scaler = BlockScaler(blocks).fit(raw[: min(REFERENCE_ROWS, len(shown) // 2)])
            reference, trial = np.split(scaler.transform(raw), [min(REFERENCE_ROWS, len(shown) // 2)])
            limit = ALLOWANCE * np.quantile(pairwise_distances_argmin_min(trial, reference)[1], 0.99)
            learned[view] = Novelty(blocks, scaler, reference.astype(np.float16), float(limit))
    return learned
