"""Clinicians' impressions as models, so that they are scored on the same lesions and resamples."""

import numpy as np

from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.data.cohort import Cohort


def clinicians(cohort: Cohort, labelled: LabelledLesions) -> list[Predictions]:
    if cohort.impressions.empty:
        return []
    guesses = cohort.impressions.reindex(labelled.ids)
    named = guesses.fillna("").to_numpy()[:, :, None] == np.array(labelled.classes)
    first, right = named[:, 0], (named & labelled.one_hot[:, None]).any(axis=(1, 2))
    answered = guesses.iloc[:, 0].notna().to_numpy()[:, None]
    if not answered.any():
        return []

    def scored(name: str, about: str, calls: np.ndarray) -> Predictions:
        # A guess outside the task names no class. The true class is put last, so that it never counts as called.
        decisions = np.where(answered, np.where(calls, 1, 0.1 * ~labelled.one_hot), np.nan)
        return Predictions(name, about, decisions, decisions, kind="calls")

    return [
        scored("dermatologists-top1", "the dermatologist's first impression", first),
        scored(
            "dermatologists-top3",
            "right if any of three impressions is; this rule looks at the answer",
            np.where(right[:, None], labelled.one_hot, first),
        ),
    ]
