"""Block-scaled fusion: a block counts for its weight, not for its width."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from features.blocks import CONCEPT, EMBEDDING, METADATA, Block, spans

KIND_SHARES = {EMBEDDING: 14.0, CONCEPT: 1.0, METADATA: 1.0}
FLOATS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def blocks_or_one(blocks: Sequence[Block] | None, width: int) -> Sequence[Block]:
    """Columns that no block describes are one embedding."""
    if blocks is not None and sum(block.width for block in blocks) != width:
        raise ValueError(f"The blocks describe {sum(block.width for block in blocks)} columns, but X has {width}.")
    return blocks or [Block(EMBEDDING, "output", width)]


class BlockScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Standardises each column, then scales each block to its share of a total variance of one.

    A missing value becomes the mean, which is zero. Whether a value is missing never becomes a feature."""

    def __init__(self, blocks: Sequence[Block] | None = None) -> None:
        self.blocks = blocks

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, **FLOATS)
        blocks = blocks_or_one(self.blocks, X.shape[1])
        kind_weights: Counter[str] = Counter()
        for block in blocks:
            kind_weights[block.kind] += block.weight  # type: ignore[assignment]
        total = sum(KIND_SHARES[kind] for kind in kind_weights)
        self.mean_, self.factor_, self.variance_ = np.zeros((3, X.shape[1]))
        for block, span in spans(blocks):
            self.mean_[span], variance = _moments(X[:, span])
            varies = variance > 1e-12 * self.mean_[span] ** 2
            if varies.any():
                # Standardising a rare category on its own would put its few lesions far from all the others.
                spread = variance.sum() if block.levels else variance[varies] * varies.sum()
                share = KIND_SHARES[block.kind] / total * block.weight / kind_weights[block.kind]
                self.factor_[span][varies] = np.sqrt(share / spread)
                self.variance_[span] = variance * self.factor_[span] ** 2
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **FLOATS)
        scaled = X - self.mean_.astype(X.dtype)
        scaled *= self.factor_.astype(X.dtype)
        np.copyto(scaled, 0, where=np.isnan(scaled))
        return scaled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = columns.mean(axis=0, dtype=np.float64)
    if not np.isnan(mean).any():
        deviations = columns - mean.astype(columns.dtype)
        return mean, np.einsum("ij,ij->j", deviations, deviations) / len(columns)
    masked = np.ma.masked_invalid(columns.astype(np.float64))
    return masked.mean(axis=0).filled(0), masked.var(axis=0).filled(0)
