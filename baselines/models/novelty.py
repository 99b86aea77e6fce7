"""Flags pictures unlike anything in training."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import euclidean_distances

from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.models.quantised import Quantised
from dermprobe.features.matrix.blocks import EMBEDDING, Block
from dermprobe.features.matrix.features import Features

REFERENCE_ROWS = 512
TRIAL_ROWS = 1024
# A picture is flagged when it lies this much further from training than all but 1% of training's own.
ALLOWANCE = 1.05


@dataclass(frozen=True)
class Novelty:
    """One view's reference pictures, and the distance to the nearest of them past which a picture is flagged."""

    blocks: tuple[Block, ...]
    scaler: BlockScaler
    reference: Quantised | np.ndarray
    limit: float

    def flags(self, features: Features) -> np.ndarray:
        nearest = partial(_nearest, reference=np.asarray(self.reference, np.float32))
        return self.scaler.apply(features.only(self.blocks), nearest) > self.limit


def _nearest(scaled: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return euclidean_distances(scaled, reference).min(axis=1)


def unlike_training(novelty: dict[str, Novelty], features: Features) -> np.ndarray:
    return np.any([np.zeros(len(features), bool), *(view.flags(features) for view in novelty.values())], axis=0)


def learn_novelty(features: Features, groups: np.ndarray, seed: int) -> dict[str, Novelty]:
    """By view. One lesion stands for each group, so that the limit is a distance between strangers."""
    pictures = features.where(kind=EMBEDDING)
    pictures = pictures[np.random.default_rng(seed).permutation(np.unique(groups, return_index=True)[1])]
    learned = {}
    for view in dict.fromkeys(block.view for block in pictures.blocks):
        own = pictures.where(view=view)
        shown = own[~np.isnan(next(own.parts())[:, 0])][: REFERENCE_ROWS + TRIAL_ROWS]
        if len(shown) >= 4:
            count = min(REFERENCE_ROWS, len(shown) // 2)
            scaler = BlockScaler(own.blocks).fit(shown[:count])  # The trial rows stay out, as a new picture would.
            reference, trial = np.split(scaler.transform(shown), [count])
            limit = ALLOWANCE * np.quantile(_nearest(trial, reference), 0.99)
            learned[view] = Novelty(own.blocks, scaler, Quantised.of(reference), float(limit))
    return learned
