"""A user's own scikit-learn classifier as a head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from dermprobe.baselines.models.head import Head, Training
from dermprobe.baselines.models.shapley import sampled_shapley
from dermprobe.baselines.models.tuning import centred, cross_predict
from dermprobe.features.matrix.blocks import Block, group_spans
from dermprobe.features.matrix.features import Features

BACKGROUND_ROWS = 4
FLOOR = 1e-4


class CustomHead(Head):
    """`estimator` gets block-scaled features with no gaps, and is calibrated like any other head."""

    def __init__(self, estimator: Any, blocks: Sequence[Block] | None = None, random_state: int = 0) -> None:
        super().__init__(blocks, random_state)
        self.estimator = estimator

    def _fit(self, training: Training) -> np.ndarray:
        scaled = self.scaler_.scale(training.features).values

        def fit(rows: np.ndarray | slice) -> Any:
            return clone(self.estimator).fit(scaled[rows], training.labels[rows])

        self.estimator_ = fit(slice(None))
        self.background_ = np.random.default_rng(self.random_state).choice(scaled, BACKGROUND_ROWS)
        return cross_predict(training.splits, lambda train, rest: self._output(fit(train), scaled[rest]))

    def _output(self, model: Any, scaled: np.ndarray) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            known = np.log(model.predict_proba(scaled) + FLOOR)
        else:
            known = model.decision_function(scaled)
            known = np.column_stack([-known, known]) / 2 if known.ndim == 1 else known
        scores = np.tile(known.min(axis=1, keepdims=True), len(self.classes_))
        scores[:, model.classes_] = known
        return centred(scores)

    def _scores(self, features: Features) -> np.ndarray:
        return self.scaler_.apply(features, lambda scaled: self._output(self.estimator_, scaled))

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        scaled = self.scaler_.scale(features).values
        widths = [span.stop - span.start for span in group_spans(features.blocks)]

        def value(present: np.ndarray, pair: int) -> np.ndarray:
            return self._output(self.estimator_, np.where(present.repeat(widths), scaled, self.background_[pair]))

        return sampled_shapley(value, len(widths), BACKGROUND_ROWS, self.random_state)
