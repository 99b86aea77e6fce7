"""Block-scaled fusion: a block counts for its weight, not for its width."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from dermprobe.features.cache.store import Arrays
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA, TRANSFER, Block, spans
from dermprobe.features.matrix.features import Features

KIND_SHARES = {EMBEDDING: 14.0, CONCEPT: 1.0, METADATA: 1.0, TRANSFER: 7.0}
FLOATS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def as_features(estimator: Any, X: Any, reset: bool) -> Features:
    """X as scikit-learn checks it, in the estimator's `blocks`. Columns that no block describes are one embedding."""
    if isinstance(X, Features):
        if reset:
            estimator.n_features_in_ = X.width
        return X
    X, blocks = validate_data(estimator, X, reset=reset, **FLOATS), estimator.blocks
    if blocks is not None and (width := sum(block.width for block in blocks)) != X.shape[1]:
        raise ValueError(f"The blocks describe {width} columns, but X has {X.shape[1]}.")
    return Features.split(X, blocks or [Block(EMBEDDING, "output", X.shape[1])])


class Scaled(NamedTuple):
    """`lacking` has, for each feature group and row, the variance of the values that were missing."""

    values: np.ndarray
    lacking: dict[str, np.ndarray]


class BlockScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Standardises each column, then scales each block to its share of a total variance of one.

    A missing value becomes the mean, which is zero. Whether a value is missing never becomes a feature."""

    def __init__(self, blocks: Sequence[Block] | None = None) -> None:
        self.blocks = blocks

    def fit(self, X: Any, y: Any = None) -> Self:
        features = as_features(self, X, reset=True)
        kind_weights: defaultdict[str, float] = defaultdict(float)
        for block in features.blocks:
            kind_weights[block.kind] += block.weight
        total = sum(KIND_SHARES[kind] for kind in kind_weights)
        self.mean_, self.factor_, self.variance_ = np.zeros((3, features.width))
        for (block, span), source in zip(spans(features.blocks), features.sources, strict=True):
            alone = Features((block,), (source,), features.rows)
            moments = alone.remembered("moments", partial(_moments, alone))
            self.mean_[span], variance = moments["mean"], moments["variance"]
            varies = variance > 1e-12 * self.mean_[span] ** 2
            if varies.any():
                share = KIND_SHARES[block.kind] / total * block.weight / kind_weights[block.kind]
                self.factor_[span][varies] = np.sqrt(share / _spread(block, variance[varies]))
                self.variance_[span] = variance * self.factor_[span] ** 2
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.scale(as_features(self, X, reset=False)).values

    def scale(self, features: Features) -> Scaled:
        lacking = {block.feature_group: np.zeros(len(features)) for block in features.blocks}
        for (block, span), part in zip(spans(features.blocks), features.parts(), strict=True):
            if not span.start:  # The first block tells the type.
                values = np.empty((len(features), features.width), part.dtype)
            part -= self.mean_[span].astype(part.dtype)
            if (gaps := np.isnan(part)).any():
                lacking[block.feature_group] += gaps @ self.variance_[span]
                part[gaps] = 0
            np.multiply(part, self.factor_[span].astype(part.dtype), out=values[:, span])
        return Scaled(values, lacking)

    def apply(self, features: Features, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A row-by-row function of the scaled values, a batch at a time."""
        return np.concatenate([function(self.scale(batch).values) for batch in features.batches()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _spread(block: Block, variances: np.ndarray) -> np.ndarray:
    """What each column's square is divided by, so that the block's variances add up to one."""
    if block.levels:  # Standardising a rare category on its own would put its few lesions far from all the others.
        return variances.sum()
    if block.kind == TRANSFER:  # A diagnosis that these lesions seldom resemble is mostly noise. Halfway did best.
        return np.sqrt(variances) * np.sqrt(variances).sum()
    return variances * len(variances)


def _moments(block: Features) -> Arrays:
    """Of the values that are not missing."""
    (values,) = block.parts()
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=0), 1)
    values[~known] = 0
    mean = values.sum(axis=0, dtype=np.float64) / counts
    values -= mean.astype(values.dtype)
    values *= known
    return {"mean": mean, "variance": np.einsum("ij,ij->j", values, values) / counts}
