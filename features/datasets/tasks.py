"""Tasks: from a data set's diagnoses to the classes that a run predicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from features.errors import unknown

DIAGNOSIS = "diagnosis"
POSITIVE_WORDS = ("1", "yes", "true", "positive", "malignant", "cancer", "melanoma", "mel")


@dataclass(frozen=True)
class Task:
    """`classes` in their order; `of` gives each diagnosis its class, and leaves out those that it lacks."""

    classes: tuple[str, ...]
    of: Mapping[str, str]

    def labels(self, diagnoses: pd.Series) -> pd.Series:
        return diagnoses.str.casefold().map({name.casefold(): label for name, label in self.of.items()}).astype("str")


def each(diagnoses: Iterable[str]) -> Task:
    names = tuple(diagnoses)
    return Task(names, {name: name for name in names})


def yes_no(diagnoses: Iterable[str], positive: Iterable[str], no: str, yes: str) -> Task:
    return Task((no, yes), dict.fromkeys(diagnoses, no) | dict.fromkeys(positive, yes))


def usual(diagnoses: tuple[str, ...], malignant: Iterable[str], melanoma: str) -> dict[str, Task]:
    """The three tasks that every known layout offers."""
    return {
        DIAGNOSIS: each(diagnoses),
        "malignant": yes_no(diagnoses, malignant, "benign", "malignant"),
        "melanoma": yes_no(diagnoses, [melanoma], "other", "melanoma"),
    }


def positive_last(labels: pd.Series) -> tuple[str, ...]:
    """The classes in alphabetical order. Of two, the positive goes last: one whose name says so, else the rarer."""
    counts = labels.value_counts()
    names = sorted(counts.index, key=str.casefold)
    if len(names) == 2:
        rank = {word: place for place, word in enumerate(POSITIVE_WORDS, start=1)}
        names.sort(key=lambda name: (rank.get(name.casefold(), 0), -counts[name]))
    return tuple(names)


def found_in(diagnoses: pd.Series) -> dict[str, Task]:
    """For labels that no layout describes: all the classes, or any one against the rest."""
    names = positive_last(diagnoses)
    rest = {name.casefold(): yes_no(names, [name], f"not {name}", name) for name in names}
    return {DIAGNOSIS: each(names)} | {name: task for name, task in rest.items() if name != DIAGNOSIS}


def choose(tasks: Mapping[str, Task], name: str | None) -> tuple[str, Task]:
    """The named task, or the first."""
    chosen = name.casefold() if name else next(iter(tasks))
    if chosen not in tasks:
        raise unknown("task", chosen, tasks)
    return chosen, tasks[chosen]
