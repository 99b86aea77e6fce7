"""The floor that every model must beat."""

import numpy as np

from dermprobe.baselines.models.head import Head, Training
from dermprobe.features.matrix.features import Features


class PrevalenceHead(Head):
    """Gives every lesion the training rows' class frequencies."""

    def _fit(self, training: Training) -> np.ndarray:
        return self._scores(training.features)

    def _scores(self, features: Features) -> np.ndarray:
        return np.zeros((len(features), len(self.classes_)))
