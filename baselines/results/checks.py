"""Named checks: what should worry a reader. A message never holds a lesion's id."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats.contingency import expected_freq

from features.cohort import Cohort
from features.errors import few

# Cramér's V with the label.
TELLING_VALUE, TELLING_BLANK = 0.8, 0.4
FEWEST_IN_CLASS = 20
UNLIKE_SHARE = 0.1


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    message: str


def _check(name: str, found: list[str], worry: str, fine: str) -> Check:
    return Check(name, not found, worry.format(few(found, 8)) if found else fine)


def data_checks(cohort: Cohort, folds: int) -> list[Check]:
    lesions = cohort.lesions[~cohort.lesions["test"]]
    groups = lesions["group"].groupby(lesions["label"]).nunique()
    rare = [f"{name} ({count})" for name, count in groups.items() if count < max(2 * folds, FEWEST_IN_CLASS)]
    views = pd.crosstab(cohort.images["lesion_id"], cohort.images["view"]).reindex(lesions.index, fill_value=0)
    facts = cohort.metadata.loc[lesions.index]
    blanks = pd.concat([facts.isna(), (views == 0).add_suffix(" view")], axis=1)
    telling = [str(name) for name, column in facts.items() if _association(column, lesions["label"]) > TELLING_VALUE]
    telling += [
        f"a blank {name}" for name, column in blanks.items() if _association(column, lesions["label"]) > TELLING_BLANK
    ]
    return [
        *_identical_images(cohort),
        _check(
            "A column that all but gives the label",
            telling,
            "The label can almost be read from: {}. If that was recorded after the diagnosis, leave it out.",
            "No metadata column does, by its values or by its blanks.",
        ),
        _check(
            "A class too rare for the folds",
            rare,
            f"Few {cohort.grouped_by}s in {{}}. Such a class is hard to learn, and its figures are unsteady.",
            f"Every class has at least {max(2 * folds, FEWEST_IN_CLASS)} {cohort.grouped_by}s.",
        ),
        Check(
            "Patients kept whole",
            cohort.grouped_by == "patient",
            "No patient is in two folds."
            if cohort.grouped_by == "patient"
            else "The data has no patient id, so a patient with several lesions may be in several folds.",
        ),
    ]


def _identical_images(cohort: Cohort) -> list[Check]:
    """No check, where no image was read."""
    if not cohort.images_were_read:
        return []
    images = cohort.images.assign(label=cohort.images["lesion_id"].map(cohort.lesions["label"]))
    disputed, copies = (images.groupby("digest")[["label", "lesion_id"]].nunique() > 1).sum()
    message = "None." + (f" {copies} images belong to several lesions, which share a fold." if copies else "")
    if disputed:
        message = f"{disputed} images appear under more than one label. They share a fold, but a label is wrong."
    return [Check("Identical images under two labels", not disputed, message)]


def _association(column: pd.Series, labels: pd.Series) -> float:
    """Cramér's V, less the part that chance gives a table of this size (Bergsma's correction)."""
    if column.dtype == float and column.nunique() > 10:
        column = pd.qcut(column, 10, labels=False, duplicates="drop")
    table = pd.crosstab(column, labels).to_numpy()
    if not table.size or min(table.shape) < 2 or table.sum() <= max(table.shape):
        return 0.0
    size, expected = table.sum(), expected_freq(table)
    free = np.array(table.shape) - 1
    strength = ((table - expected) ** 2 / expected).sum() / size - free.prod() / (size - 1)
    return float(np.sqrt(max(strength, 0) / (free - free**2 / (size - 1)).min()))


def tuning_check(at_edge: list[str], folds: int) -> Check:
    """`at_edge` has a name each time a fold's tuned value lay at an end of its range."""
    return _check(
        "A tuned value at the edge of its range",
        [name for name, count in Counter(at_edge).items() if count > folds / 2],
        "Tuning reached the end of its range for {}. That usually means a very weak signal, or an all but perfect one.",
        "None in the models that make up final.",
    )


def shift_check(unlike: np.ndarray) -> Check:
    """`unlike` says, for each test lesion, whether one of its pictures is unlike all of training."""
    message = f"{unlike.sum()} of {len(unlike)} test lesions have a picture unlike any in training."
    passed = bool(unlike.mean() <= UNLIKE_SHARE or unlike.sum() < 3)
    return Check(
        "A test set unlike the training set", passed, message + ("" if passed else " Expect lower scores on them.")
    )
