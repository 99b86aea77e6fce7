"""The floor that every model must beat."""

import numpy as np

from baselines.models.head import Head, Training


class PrevalenceHead(Head):
    """Gives every lesion the training rows' class frequencies."""

    def _fit(self, training: Training) -> np.ndarray:
        return self._scores(training.raw, training.scaled)

    def _scores(self, raw: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return np.zeros((len(raw), len(self.classes_)))
