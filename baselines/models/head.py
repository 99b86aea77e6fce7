"""What all heads share: block scaling, calibration on held-out scores, and explanations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from dermprobe.baselines.models.calibration import calibrate
from dermprobe.baselines.models.fusion import BlockScaler, as_features
from dermprobe.baselines.models.splits import Split
from dermprobe.baselines.models.subtypes import subtype_codes
from dermprobe.baselines.models.tuning import cross_predict, inner_splits
from dermprobe.features.matrix.blocks import Block
from dermprobe.features.matrix.features import Features

INNER_FOLDS = 3
TUNING_ROWS = 10_000


@dataclass(frozen=True)
class Training:
    """The rows that a head learns from. `labels` count from 0, and so do `subtypes`, which divide them.

    `sample` marks the rows on which to try settings: all of them, or whole groups of about `TUNING_ROWS` in all, so
    that only the chosen setting is paid for at full size."""

    features: Features
    labels: np.ndarray
    groups: np.ndarray
    splits: list[Split]
    sample: np.ndarray
    subtypes: np.ndarray

    @property
    def sample_splits(self) -> list[Split]:
        return [(train[self.sample[train]], rest[self.sample[rest]]) for train, rest in self.splits]

    def whole_groups(self, rows: int, seed: int) -> np.ndarray:
        return _sample(self.groups, self.splits, rows, seed)


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that is given by its logits."""

    classes_: np.ndarray

    def logits(self, X: Any) -> np.ndarray:
        """One column per class, each row summing to zero."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self.logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.logits(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Head(Classifier):
    """A subclass supplies scores, one per class. Once fitted:

    held_out_: each training row's logits from models and a calibrator that saw nothing of its group.
    tuned_: the values chosen inside the training rows; at_edge_: those at an end of their range.
    """

    mixing = True
    # Its name in a saved model, which must never change.
    saved_as: str

    def __init__(self, blocks: Sequence[Block] | None = None, random_state: int = 0) -> None:
        self.blocks = blocks
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, subtypes: Any = None) -> Self:
        """Rows that share a group, such as one patient's lesions, are always held out together. `subtypes`
        are finer diagnoses than `y`, which a head may also learn from."""
        y = validate_data(self, y=y)
        features = as_features(self, X, reset=True)
        check_classification_targets(y)
        check_consistent_length(features.rows, y, groups, subtypes)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"Fitting needs at least two classes, but y has one class: {self.classes_[0]}.")
        groups = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        splits = inner_splits(labels, groups, INNER_FOLDS, self.random_state)
        sample = _sample(groups, splits, TUNING_ROWS, self.random_state)
        self.scaler_ = BlockScaler(self.blocks).fit(features)
        self.tuned_: dict[str, float] = {}
        self.at_edge_: list[str] = []
        scores = self._fit(Training(features, labels, groups, splits, sample, subtype_codes(labels, subtypes))).astype(
            float
        )
        self.calibration_ = calibrate(scores, labels, self.mixing)
        self.held_out_ = cross_predict(
            splits, lambda train, rest: calibrate(scores[train], labels[train], self.mixing)(scores[rest])
        )
        return self

    def logits(self, X: Any) -> np.ndarray:
        features = self._checked(X)
        return self.calibration_(self._scores(features))

    def explain(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Shapley values (rows, feature groups, classes), and the base (classes) from which they add up to `logits`."""
        values, base = self._explain(self._checked(X))
        return values @ self.calibration_.matrix, self.calibration_(base)

    def compact(self, features: Features) -> None:
        """Trades precision that no answer needs for a smaller saved model. `features` are those that it learned."""

    def _checked(self, X: Any) -> Features:
        check_is_fitted(self)
        return as_features(self, X, reset=False)

    def _note(self, name: str, value: float, at_edge: bool) -> None:
        self.tuned_[name] = value
        self.at_edge_ += [name] * at_edge

    def _fit(self, training: Training) -> np.ndarray:
        """Learns from all the rows, and returns each one's scores with its group held out."""
        raise NotImplementedError

    def _scores(self, features: Features) -> np.ndarray:
        raise NotImplementedError

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


def _sample(groups: np.ndarray, splits: list[Split], rows: int, seed: int) -> np.ndarray:
    """Marks whole groups of about this many rows in all. Each split has at least one group in it."""
    draws = np.random.default_rng(seed).random(groups.max() + 1)[groups]
    return draws <= max(rows / len(groups), *(draws[rest].min() for _, rest in splits))
