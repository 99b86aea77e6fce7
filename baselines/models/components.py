"""Narrows each view's embeddings to their leading principal components, for heads that width does not suit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.features.cache.store import Arrays
from dermprobe.features.matrix.blocks import EMBEDDING, feature_groups
from dermprobe.features.matrix.features import Features

COMPONENTS = 256
SAMPLE_ROWS = 6000


class Reduced(NamedTuple):
    """One feature group's `axes` (its columns, its components), and its scaled rows along them."""

    axes: np.ndarray
    rows: np.ndarray


def reduce_features(features: Features, scaler: BlockScaler, count: int, seed: int) -> Iterator[Reduced]:
    """For each feature group, with at most `count` components of a picture. Feature groups are never mixed, so
    explanations stay exact. `scaler` must have been fitted on these features."""
    for feature_group, span in feature_groups(features.blocks).items():
        own = features.where(feature_group=feature_group)
        alone = BlockScaler().fit(own)
        # Alone, a feature group is scaled as in any model but for one factor, so all the models share its components.
        factor = float(np.sqrt(scaler.variance_[span].sum() / (alone.variance_.sum() or 1)))
        if own.blocks[0].kind == EMBEDDING and own.width > count:
            computed = max(count, COMPONENTS)
            found = own.remembered(f"{computed} components, seed {seed}", partial(_leading, own, alone, computed, seed))
            yield Reduced(found["axes"][:, :count], factor * found["rows"][:, :count])
        else:
            values = alone.scale(own).values
            yield Reduced(np.eye(own.width, dtype=values.dtype), factor * values)


def _leading(features: Features, scaler: BlockScaler, count: int, seed: int) -> Arrays:
    sample = features[np.sort(np.random.default_rng(seed).permutation(len(features))[:SAMPLE_ROWS])]
    options = {"n_oversamples": 0, "n_iter": 1, "transpose": False, "random_state": seed}
    count = min(count, features.width)
    axes = np.ascontiguousarray(randomized_svd(scaler.scale(sample).values, count, **options)[2].T)
    return {"axes": axes, "rows": scaler.apply(features, lambda scaled: scaled @ axes)}
