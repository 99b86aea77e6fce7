"""Ensembles over any models. X holds the members' logits as (rows, members, classes), NaN where one has no answer.

They must be fitted on held-out logits. A member that has seen a row looks better on it than it is.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from dermprobe.baselines.models.calibration import Affine, softmax_loss
from dermprobe.baselines.models.head import Classifier
from dermprobe.baselines.models.logistic import fit_logistic
from dermprobe.baselines.models.shapley import sampled_shapley
from dermprobe.baselines.models.splits import Split
from dermprobe.baselines.models.tuning import centred, cross_predict, inner_splits, line_search, log_loss

INNER_FOLDS = 5
STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1, 10)
SHAPLEY_PAIRS = 4
TINY = 1e-12


class Ensemble(Classifier):
    """`y` counts from 0 along the class axis. `held_out_` has each row's logits with its group left out."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.classes_ = np.arange(X.shape[2])
        self.means_ = np.ma.masked_invalid(X).mean(axis=0).filled(0)
        self.tuned_: dict[str, float] = {}
        self.at_edge_: list[str] = []
        splits = inner_splits(y, np.arange(len(y)) if groups is None else groups, INNER_FOLDS, self.random_state)
        self.held_out_ = self._fit(X, y, splits)
        return self

    def _filled(self, X: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(X), self.means_, X)

    def _fit(self, X: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        raise NotImplementedError

    def explain(self, values: np.ndarray, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the members' Shapley values (rows, feature groups, members, classes) and bases (members, classes) to
        ours."""
        raise NotImplementedError


class WeightedMean(Ensemble):
    """The mean of the members' probabilities: equal, or with the given weights, over those that have an answer."""

    def __init__(self, weights: Sequence[float] | None = None, random_state: int = 0) -> None:
        super().__init__(random_state)
        self.weights = weights

    def _fit(self, X: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        return self.logits(X)

    def logits(self, X: np.ndarray) -> np.ndarray:
        weights = ~np.isnan(X[:, :, 0]) * (1 if self.weights is None else np.array(self.weights))
        mixed = np.einsum("rm,rmc->rc", weights, softmax(self._filled(X), axis=2))
        return centred(np.log(mixed + TINY))

    def explain(self, values: np.ndarray, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_group = np.moveaxis(values, 1, 0).copy()

        def value(present: np.ndarray, _: int) -> np.ndarray:
            return self.logits(bases + np.tensordot(present.astype(values.dtype), by_group, 1))

        return sampled_shapley(value, len(by_group), SHAPLEY_PAIRS, self.random_state)


class LinearEnsemble(Ensemble):
    """Linear in the members' logits, so their Shapley values pass through exactly."""

    linear_: Affine

    def logits(self, X: np.ndarray) -> np.ndarray:
        return centred(self.linear_(self._filled(X).reshape(len(X), -1)))

    def explain(self, values: np.ndarray, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return centred(values.reshape(*values.shape[:2], -1) @ self.linear_.matrix), self.logits(bases[None])[0]


class GeometricMean(LinearEnsemble):
    """A weighted geometric mean of the members' probabilities, with weights of at least 0 chosen by log loss.

    The weights need not sum to one, and the class frequencies are learned with them, which keeps it calibrated. The
    `penalty` holds the weights near their start until the lesions say otherwise: 1 for the first member, and 0 for the
    others. With a few hundred lesions, equal weights did worse than the first member alone."""

    def __init__(self, random_state: int = 0, penalty: float = 30.0) -> None:
        super().__init__(random_state)
        self.penalty = penalty

    def _fit(self, X: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        filled = self._filled(X)
        self.linear_ = self._weigh(filled, y)
        self.weights_ = self.linear_.matrix[:: X.shape[2], 0]
        flat = filled.reshape(len(X), -1)
        return centred(cross_predict(splits, lambda train, rest: self._weigh(filled[train], y[train])(flat[rest])))

    def _weigh(self, X: np.ndarray, y: np.ndarray) -> Affine:
        _, members, classes = X.shape
        by_member = np.ascontiguousarray(X.transpose(1, 2, 0))
        start = np.eye(members + classes)[0]
        penalties = np.repeat([self.penalty, 1], [members, classes])

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, pull = softmax_loss(np.tensordot(point[:members], by_member, 1) + point[members:, None], y)
            gradient = np.concatenate([np.tensordot(by_member, pull, 2), pull.sum(axis=1)])
            return loss + penalties @ (point - start) ** 2 / 2, gradient + penalties * (point - start)

        bounds = [(0, None)] * members + [(None, None)] * classes
        point = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}).x
        return Affine(np.kron(point[:members, None], np.eye(classes)), point[members:])


class Stack(LinearEnsemble):
    """A logistic regression on the members' logits, with `C` chosen by log loss if it is None."""

    def __init__(self, random_state: int = 0, C: float | None = None) -> None:
        super().__init__(random_state)
        self.C = C

    def _fit(self, X: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        mean = self.means_.ravel()
        flat = (self._filled(X).reshape(len(X), -1) - mean).astype(np.float32)

        def fit(rows: np.ndarray | slice, strength: float) -> Affine:
            return fit_logistic(flat[rows], y[rows], X.shape[2], C=strength, tol=1e-3)

        def trial(strength: float) -> tuple[float, np.ndarray]:
            logits = cross_predict(splits, lambda train, rest: fit(train, strength)(flat[rest]))
            return log_loss(logits, y), logits

        tuned = line_search(STRENGTHS, 0.01, trial, fixed=self.C)
        self.tuned_, self.at_edge_ = {"C": tuned.value}, ["C"] * tuned.at_edge
        linear = fit(slice(None), tuned.value)
        self.linear_ = Affine(linear.matrix, linear.bias - mean @ linear.matrix)
        return centred(tuned.result)
