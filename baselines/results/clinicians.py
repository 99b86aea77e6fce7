"""Clinicians' impressions as models, so that they are scored on the same lesions and resamples."""

import numpy as np

from baselines.outcomes import Scored
from baselines.truth import Truth
from features.cohort import Cohort


def clinicians(cohort: Cohort, truth: Truth) -> list[Scored]:
    if cohort.impressions.empty:
        return []
    guesses = cohort.impressions.reindex(truth.ids)
    named = guesses.fillna("").to_numpy()[:, :, None] == np.array(truth.classes)
    first, right = named[:, 0], (named & truth.one_hot[:, None]).any(axis=(1, 2))
    answered = guesses.iloc[:, 0].notna().to_numpy()[:, None]
    if not answered.any():
        return []

    def scored(name: str, about: str, calls: np.ndarray) -> Scored:
        # A guess outside the task names no class. The true class is put last, so that it never counts as called.
        decisions = np.where(answered, np.where(calls, 1, 0.1 * ~truth.one_hot), np.nan)
        return Scored(name, about, decisions, decisions, kind="calls")

    return [
        scored("dermatologists-top1", "the dermatologist's first impression", first),
        scored(
            "dermatologists-top3",
            "right if any of three impressions is; this rule looks at the answer",
            np.where(right[:, None], truth.one_hot, first),
        ),
    ]
