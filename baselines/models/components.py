"""Narrows each view's embeddings to their leading principal components, for heads that width does not suit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from baselines.models.fusion import BlockScaler
from features.blocks import EMBEDDING, players
from features.matrix import Features
from features.store import Arrays

COMPONENTS = 256
SAMPLE_ROWS = 6000


class Narrowed(NamedTuple):
    """One player's `axes` (its columns, its components), and its scaled rows along them."""

    axes: np.ndarray
    rows: np.ndarray


def narrow(features: Features, scaler: BlockScaler, count: int, seed: int) -> Iterator[Narrowed]:
    """For each player, with at most `count` components of a picture. Players are never mixed, so explanations stay
    exact. `scaler` must have been fitted on these features."""
    for player, span in players(features.blocks).items():
        own = features.where(player=player)
        alone = BlockScaler().fit(own)
        # Alone, a player is scaled as in any model but for one factor, so all the models share its components.
        factor = float(np.sqrt(scaler.variance_[span].sum() / (alone.variance_.sum() or 1)))
        if own.blocks[0].kind == EMBEDDING and own.width > count:
            found = own.remembered(f"components, seed {seed}", partial(_leading, own, alone, seed))
            yield Narrowed(found["axes"][:, :count], factor * found["rows"][:, :count])
        else:
            values = alone.scale(own).values
            yield Narrowed(np.eye(own.width, dtype=values.dtype), factor * values)


def _leading(features: Features, scaler: BlockScaler, seed: int) -> Arrays:
    sample = features[np.sort(np.random.default_rng(seed).permutation(len(features))[:SAMPLE_ROWS])]
    options = {"n_oversamples": 0, "n_iter": 1, "transpose": False, "random_state": seed}
    count = min(COMPONENTS, features.width)
    axes = np.ascontiguousarray(randomized_svd(scaler.scale(sample).values, count, **options)[2].T)
    return {"axes": axes, "rows": scaler.apply(features, lambda scaled: scaled @ axes)}
