"""The lesions that are scored: their labels, groups and folds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dermprobe.baselines.models.splits import assign_folds
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort

FEWEST_LESIONS = 10
FEWEST_TRAINING_GROUPS = 4
MOST_CLASSES = 200
MOST_LESIONS = 500_000


@dataclass(frozen=True)
class LabelledLesions:
    """`rows` are positions in the cohort. `labels` are positions in `classes`; `groups` and `folds` count from 0.
    `subtypes` are finer diagnoses, as text."""

    rows: np.ndarray
    ids: pd.Index
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    classes: tuple[str, ...]
    subtypes: np.ndarray | None = None

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def one_hot(self) -> np.ndarray:
        return self.labels[:, None] == np.arange(len(self.classes))


def labelled_lesions(cohort: Cohort, keep: pd.Series) -> LabelledLesions:
    lesions = cohort.lesions[keep]
    labels = pd.Index(cohort.classes).get_indexer(lesions["label"])
    groups = pd.factorize(lesions["group"], sort=True)[0]
    subtypes = lesions["subtype"].fillna("").to_numpy(str) if "subtype" in lesions else None
    folds = np.zeros(len(lesions), int)
    return LabelledLesions(np.flatnonzero(keep), lesions.index, labels, groups, folds, cohort.classes, subtypes)


def test_lesions(cohort: Cohort) -> LabelledLesions:
    return labelled_lesions(cohort, cohort.lesions["test"] & cohort.lesions["label"].notna())


def training_lesions(cohort: Cohort, folds: int, seed: int) -> LabelledLesions:
    """The training lesions in their folds: the user's own, if the table gives them."""
    labelled = labelled_lesions(cohort, ~cohort.lesions["test"])
    _refuse_unusable(cohort, labelled)
    own = cohort.lesions["fold"].iloc[labelled.rows]
    if own.notna().all():
        divided = own.groupby(cohort.lesions["group"].iloc[labelled.rows]).nunique() > 1
        if divided.any():
            raise InputError(
                f"The split column puts {abbreviate(divided.index[divided])} in several folds, which would leak: a "
                "fold must hold a whole patient, and all copies of an image. Correct it, or pass --split none."
            )
        labelled = replace(labelled, folds=pd.factorize(own.astype(int), sort=True)[0])
    else:
        labelled = replace(
            labelled, folds=pd.factorize(assign_folds(labelled.labels, labelled.groups, folds, seed), sort=True)[0]
        )
    for fold in np.unique(labelled.folds):
        if not can_train(labelled, np.flatnonzero(labelled.folds != fold)):
            raise InputError(
                f"{cohort.name} is too small to cross-validate: without fold {fold}, fewer than two classes or "
                f"{FEWEST_TRAINING_GROUPS} {cohort.grouped_by}s are left. Each class needs two at least."
            )
    return labelled


def can_train(labelled: LabelledLesions, rows: np.ndarray) -> bool:
    return (
        len(np.unique(labelled.labels[rows])) >= 2 and len(np.unique(labelled.groups[rows])) >= FEWEST_TRAINING_GROUPS
    )


def _refuse_unusable(cohort: Cohort, labelled: LabelledLesions) -> None:
    if not FEWEST_LESIONS <= len(labelled.rows) <= MOST_LESIONS:
        raise InputError(
            f"{cohort.name} has {len(labelled.rows):,} labelled training lesions; a run takes {FEWEST_LESIONS} to "
            f"{MOST_LESIONS:,}. `dermprobe check` shows what was left out."
        )
    present = [labelled.classes[label] for label in np.unique(labelled.labels)]
    if not 2 <= len(present) <= MOST_CLASSES:
        raise InputError(
            f"{cohort.name} has {len(present)} different labels ({abbreviate(present)}); a run takes 2 to "
            f"{MOST_CLASSES}. Check --label and --task."
        )
