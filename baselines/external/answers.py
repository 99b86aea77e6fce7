"""One model's output, as it was given."""

from dataclasses import dataclass, replace

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.cohort import Cohort


@dataclass(frozen=True)
class Reading:
    """What a file's columns mean, and the model's own rules.

    class_of: the task's class for each column. With one column, that is the positive class's score.
    rule: how it decides by default: "cv", "sensitivity", "half" (above 0.5), "top" (the highest class, after
        summing) or "top column" (the class of its highest column).
    views: "dermoscopic", "clinical" (all the others) or "" for any.
    task: the task whose lesions it is meant for, if not all.
    only_calls: its scores are hard calls, written as 0 and 1.
    """

    class_of: dict[str, str]
    about: str = "given predictions"
    rule: str = "cv"
    views: str = ""
    task: str = ""
    only_calls: bool = False

    def noting(self, remark: str) -> "Reading":
        return replace(self, about=f"{self.about}, {remark}")


@dataclass(frozen=True)
class Answers:
    """`scores` has a row for each of `ids`, which name images or lesions."""

    name: str
    ids: pd.Series
    scores: pd.DataFrame
    reading: Reading
    by_lesion: bool = False


def one_score(column: str, cohort: Cohort, origin: object) -> dict[str, str]:
    """`class_of` for a model that gives only the positive class's score."""
    if len(cohort.classes) != 2:
        raise InputError(
            f"{origin} gives one score, but the task '{cohort.task}' has {len(cohort.classes)} classes. "
            "Choose a yes/no --task, such as malignant or melanoma."
        )
    return {column: cohort.classes[1]}
