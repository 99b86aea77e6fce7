"""Which of the task's classes each of a file's own names or numbers stands for."""

from collections.abc import Mapping

import pandas as pd

from dermprobe.baselines.external import columns
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.tables.table import Table

# A few labels may have been corrected since the file was written.
LEAST_AGREEMENT = 0.95


def class_names(table: Table, truth: pd.Series, cohort: Cohort, mapping: Mapping[str, str]) -> dict[str, str]:
    """The class for each `word`. `truth` is the data's label for each row.

    The user's mapping counts most. The file's own true labels explain its numbers, and names that the task lacks."""
    names = {columns.word(name): name for name in cohort.classes}
    if len(cohort.classes) == 2:
        negative, positive = cohort.classes
        names = {"false": negative, "no": negative, "true": positive, "yes": positive} | names
    if label := columns.labels(table):
        pairs = paired(columns.words(table[label]), truth)
        names |= {word: name for word, name in pairs.items() if word.isdigit() or word not in names}
    return names | {columns.word(name): own for name, own in mapping.items()}


def paired(words: pd.Series, classes: pd.Series) -> dict[str, str]:
    """The class that goes with each word. Empty unless each word has one class, and each class a word."""
    counts = pd.crosstab(words, classes)
    if counts.empty or (counts.max(axis=1) < LEAST_AGREEMENT * counts.sum(axis=1)).any():
        return {}
    pairs = counts.idxmax(axis=1)
    return pairs.to_dict() if set(pairs) == set(counts.columns) else {}


def usual_numbers(cohort: Cohort) -> dict[str, str]:
    """Some programs number classes by the alphabet, and others give 1 to the positive class. Only where both agree
    do bare numbers say which is which."""
    agree = len(cohort.classes) == 2 and sorted(cohort.classes, key=str.casefold) == list(cohort.classes)
    return dict(zip("01", cohort.classes, strict=True)) if agree and not cohort.classes[0].isdigit() else {}
