"""The logistic head, and its sparse form for concept bottlenecks."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from dermprobe.baselines.models.calibration import Affine
from dermprobe.baselines.models.components import COMPONENTS, reduce_features
from dermprobe.baselines.models.head import Head, Training
from dermprobe.baselines.models.splits import Split
from dermprobe.baselines.models.tuning import centred, cross_predict, line_search, log_loss, log_prior
from dermprobe.features.matrix.blocks import Block, group_spans
from dermprobe.features.matrix.features import Features

STRENGTHS = (0.003, 0.03, 0.1, 0.3, 1, 3, 10, 30, 300)


def fit_logistic(inputs: np.ndarray, labels: np.ndarray, classes: int, **options: Any) -> Affine:
    """Logits for all `classes`. One that these rows lack gets a constant, at the rarity of half a lesion."""
    matrix, bias = np.zeros((inputs.shape[1], classes)), log_prior(labels, classes)
    present = np.unique(labels)
    if len(present) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Held-out loss judges the fit.
            model = LogisticRegression(**{"tol": 3e-4, "max_iter": 200} | options).fit(inputs, labels)
        sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1
        matrix[:, present] = model.coef_.T * sides
        bias[present] = centred(model.intercept_ * sides) + bias[present].mean()
    return Affine(matrix, bias)


class LogisticHead(Head):
    """Multinomial logistic regression, on `n_components` of each view. With `C` None, it is tuned by log loss."""

    saved_as = "LogisticHead"

    def __init__(
        self,
        blocks: Sequence[Block] | None = None,
        random_state: int = 0,
        C: float | None = None,
        n_components: int = COMPONENTS,
    ) -> None:
        super().__init__(blocks, random_state)
        self.C = C
        self.n_components = n_components

    def _options(self) -> dict[str, Any]:
        return {}

    def _fit(self, training: Training) -> np.ndarray:
        labels, classes = training.labels, len(self.classes_)
        axes, parts = zip(
            *reduce_features(training.features, self.scaler_, self.n_components, self.random_state), strict=True
        )
        inputs = np.hstack(parts)

        def fit(rows: np.ndarray | slice, strength: float) -> Affine:
            return fit_logistic(inputs[rows], labels[rows], classes, C=strength, **self._options())

        def held_out(splits: list[Split], strength: float) -> np.ndarray:
            return cross_predict(splits, lambda train, rest: fit(train, strength)(inputs[rest]))

        def trial(strength: float) -> tuple[float, np.ndarray]:
            scores = held_out(training.sample_splits, strength)
            return log_loss(scores, labels[training.sample]), scores

        tuned = line_search(STRENGTHS, 3, trial, fixed=self.C)
        self._note("C", tuned.value, tuned.at_edge)
        fitted = fit(slice(None), tuned.value)
        slopes = np.split(fitted.matrix, np.cumsum([own.shape[1] for own in axes])[:-1])
        self.linear_ = Affine(np.vstack([own @ part for own, part in zip(axes, slopes, strict=True)]), fitted.bias)
        return centred(tuned.result if training.sample.all() else held_out(training.splits, tuned.value))

    def slopes(self) -> np.ndarray:
        """The change in each class's logit for one unit of each raw column: (columns, classes)."""
        return self.scaler_.factor_[:, None] * centred(self.linear_.matrix) @ self.calibration_.matrix

    def _scores(self, features: Features) -> np.ndarray:
        values, base = self._explain(features)
        return values.sum(axis=1) + base

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        def by_group(scaled: np.ndarray) -> np.ndarray:
            matrix = self.linear_.matrix.astype(scaled.dtype)
            return np.stack([scaled[:, span] @ matrix[span] for span in group_spans(features.blocks)], axis=1)

        return centred(self.scaler_.apply(features, by_group).astype(float)), centred(self.linear_.bias)


class SparseLogisticHead(LogisticHead):
    """With an L1 penalty, and a calibration that leaves its zeros as they are."""

    mixing = False

    def _options(self) -> dict[str, Any]:
        return {"l1_ratio": 1, "solver": "saga", "tol": 1e-2, "random_state": self.random_state}

    def slopes(self) -> np.ndarray:
        matrix = self.calibration_.matrix
        return self.scaler_.factor_[:, None] * self.linear_.matrix * (matrix[0, 0] - matrix[0, -1])
