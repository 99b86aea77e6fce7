"""Gradient-boosted heads.

Trees are slow and weak on thousands of columns. In place of each view's embeddings they get its first few components
and the class scores of a ridge regression, which for training rows are held-out scores.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import ridge_regression

from dermprobe.baselines.models.components import reduce_features
from dermprobe.baselines.models.head import Head, Training
from dermprobe.baselines.models.splits import Split
from dermprobe.baselines.models.tuning import centred, cross_predict, inner_splits, line_search, log_loss, log_prior
from dermprobe.features.matrix.blocks import Block, group_spans
from dermprobe.features.matrix.features import Features

RIDGE_COMPONENTS = 192
RIDGE_PENALTY = 1.0
RIDGE_FOLDS = 5
KEPT_COMPONENTS = 6
DEPTHS = (2, 4)
PATIENCE = 8
BINS = 32

Rows = tuple[np.ndarray, np.ndarray]


class TreeHead(Head):
    """The number of rounds, by early stopping, and `max_depth` if it is None are chosen on the first inner split."""

    def __init__(
        self,
        blocks: Sequence[Block] | None = None,
        random_state: int = 0,
        max_depth: int | None = None,
        learning_rate: float = 0.15,
        max_rounds: int = 500,
    ) -> None:
        super().__init__(blocks, random_state)
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.max_rounds = max_rounds

    def _fit(self, training: Training) -> np.ndarray:
        inputs, labels = self._learn_inputs(training), training.labels
        self.start_ = log_prior(labels, len(self.classes_))
        train, rest = training.sample_splits[0]

        def trial(depth: float) -> tuple[float, tuple[Any, int]]:
            stopped = self._boost(
                (inputs[train], labels[train]), int(depth), self.max_rounds, (inputs[rest], labels[rest])
            )
            return log_loss(self._margins(stopped[0], inputs[rest]) + self.start_, labels[rest]), stopped

        depth, _, (first, rounds) = line_search(DEPTHS, DEPTHS[0], trial, fixed=self.max_depth)
        self._note("depth", depth, at_edge=False)
        self._note("rounds", rounds, at_edge=rounds == self.max_rounds)

        def fit(rows: np.ndarray) -> Any:
            if np.array_equal(rows, train):
                return first
            return self._boost((inputs[rows], labels[rows]), int(depth), rounds, None)[0]

        # As text, a saved model needs none of the library's classes.
        self.booster_ = self._dump(fit(np.arange(len(labels))))
        return centred(cross_predict(training.splits, lambda rows, others: self._margins(fit(rows), inputs[others])))

    def _learn_inputs(self, training: Training) -> np.ndarray:
        targets = np.eye(len(self.classes_))[training.labels]
        targets -= targets.mean(axis=0)
        splits = inner_splits(training.labels, training.groups, RIDGE_FOLDS, self.random_state)
        self.maps_, inputs = [], []
        for own, columns in reduce_features(training.features, self.scaler_, RIDGE_COMPONENTS, self.random_state):
            if len(own) > RIDGE_COMPONENTS:
                held_out, coefficients = _ridge_scores(columns.astype(float), targets, splits)
                own = np.hstack([own[:, :KEPT_COMPONENTS], own @ coefficients])
                columns = np.hstack([columns[:, :KEPT_COMPONENTS], held_out])
            self.maps_.append(own.astype(np.float32))
            inputs.append(columns)
        return np.hstack(inputs, dtype=np.float32)

    def _inputs(self, features: Features) -> np.ndarray:
        maps = list(zip(group_spans(features.blocks), self.maps_, strict=True))
        return self.scaler_.apply(
            features, lambda scaled: np.hstack([scaled[:, span] @ own for span, own in maps], dtype=np.float32)
        )

    def _scores(self, features: Features) -> np.ndarray:
        return centred(self._margins(self._load(self.booster_), self._inputs(features)))

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The library's own TreeSHAP values, summed over each feature group's inputs."""
        values = self._contributions(self._load(self.booster_), self._inputs(features))
        values = centred(values.reshape(len(features), len(self.classes_), -1).transpose(0, 2, 1).astype(float))
        starts = np.cumsum([0] + [own.shape[1] for own in self.maps_[:-1]])
        return np.add.reduceat(values[:, :-1], starts, axis=1), values[0, -1]

    def _starts(self, rows: int) -> np.ndarray:
        return np.tile(self.start_, (rows, 1))

    def _boost(self, training: Rows, depth: int, rounds: int, stop_on: Rows | None) -> tuple[Any, int]:
        """The booster, cut at its best round, and that round."""
        raise NotImplementedError

    def _margins(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        """What the trees add to the starting logits."""
        raise NotImplementedError

    def _contributions(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _dump(self, booster: Any) -> str:
        raise NotImplementedError

    def _load(self, text: str) -> Any:
        raise NotImplementedError


def _ridge_scores(columns: np.ndarray, targets: np.ndarray, splits: list[Split]) -> tuple[np.ndarray, np.ndarray]:
    def fit(rows: np.ndarray | slice) -> np.ndarray:
        coefficients = ridge_regression(columns[rows], targets[rows], RIDGE_PENALTY, solver="cholesky")
        return coefficients.reshape(targets.shape[1], -1).T

    return cross_predict(splits, lambda train, rest: columns[rest] @ fit(train)), fit(slice(None))
