"""The logistic head, and its sparse form for concept bottlenecks."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from baselines.models.calibration import Affine
from baselines.models.components import axes_by_player, project
from baselines.models.head import Head, Training
from baselines.models.tuning import centred, climb, cross_predict, log_loss, log_prior

STRENGTHS = (0.003, 0.03, 0.1, 0.3, 1, 3, 10, 30, 300)
COMPONENTS = 256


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
    """Multinomial logistic regression, with C tuned by held-out log loss."""

    def _options(self) -> dict[str, Any]:
        return {}

    def _fit(self, training: Training) -> np.ndarray:
        labels, classes = training.labels, len(self.classes_)
        axes = axes_by_player(training.scaled, self._blocks(), COMPONENTS, self.random_state)
        inputs = project(training.scaled, self._blocks(), axes)

        def fit(rows: np.ndarray | slice, strength: float) -> Affine:
            return fit_logistic(inputs[rows], labels[rows], classes, C=strength, **self._options())

        def trial(strength: float) -> tuple[float, np.ndarray]:
            scores = cross_predict(training.splits, lambda train, rest: fit(train, strength)(inputs[rest]))
            return log_loss(scores, labels), scores

        tuned = climb(STRENGTHS, 3, trial)
        self._note("C", tuned.value, tuned.at_edge)
        narrow = fit(slice(None), tuned.value)
        parts = np.split(narrow.matrix, np.cumsum([own.shape[1] for own in axes])[:-1])
        self.linear_ = Affine(np.vstack([own @ part for own, part in zip(axes, parts, strict=True)]), narrow.bias)
        return centred(tuned.result)

    def slopes(self) -> np.ndarray:
        """The change in each class's logit for one unit of each raw column: (columns, classes)."""
        return self.scaler_.factor_[:, None] * centred(self.linear_.matrix) @ self.calibration_.matrix

    def _scores(self, raw: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return centred(self.linear_(scaled))

    def _explain(self, raw: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.stack([scaled[:, span] @ self.linear_.matrix[span] for span in self._players()], axis=1)
        return centred(values), centred(self.linear_.bias)


class SparseLogisticHead(LogisticHead):
    """With an L1 penalty, and a calibration that leaves its zeros as they are."""

    mixing = False

    def _options(self) -> dict[str, Any]:
        return {"l1_ratio": 1, "solver": "saga", "tol": 1e-2, "random_state": self.random_state}

    def slopes(self) -> np.ndarray:
        matrix = self.calibration_.matrix
        return self.scaler_.factor_[:, None] * self.linear_.matrix * (matrix[0, 0] - matrix[0, -1])
