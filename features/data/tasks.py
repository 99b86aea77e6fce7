"""Tasks: from a data set's diagnoses to the classes that a run predicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from dermprobe.features.common.errors import InputError, unknown
from dermprobe.features.data.positive import positive_last, severity
from dermprobe.features.data.tables.parse import plain, whole_numbers

DIAGNOSIS = "diagnosis"
REST = "*"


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
        DIAGNOSIS: each(sorted(diagnoses, key=severity) if len(diagnoses) == 2 else diagnoses),
        "malignant": yes_no(diagnoses, malignant, "benign", "malignant"),
        "melanoma": yes_no(diagnoses, [melanoma], "other", "melanoma"),
    }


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


def merged(
    labels: pd.Series, diagnoses: pd.Series, classes: Mapping[str, tuple[str, ...]], known: set[str]
) -> pd.Series:
    """Each lesion's class under `--classes`, whose members name diagnoses or the task's classes. `*` is the rest.

    `known` are the names that may be members though no lesion has them."""
    valid = sorted({*labels.dropna(), *diagnoses.dropna(), *known})
    members = [(member, name) for name, own in classes.items() for member in own if member != REST]
    spellings = [*valid, *(member for member, _ in members)]
    meaning = dict(zip(spellings, plain(whole_numbers(pd.Series(spellings, dtype="str"))), strict=True))
    class_of: dict[str, str] = {}
    for member, name in members:
        if meaning[member] not in map(meaning.get, valid):
            raise unknown("class in --classes", member, valid)
        if class_of.setdefault(meaning[member], name) != name:
            raise InputError(f"--classes puts '{member}' in two classes. Keep it in one.")
    by_diagnosis, by_label = (column.map(meaning).map(class_of).astype("str") for column in (diagnoses, labels))
    chosen = by_diagnosis.fillna(by_label)
    rest = [name for name, own in classes.items() if REST in own]
    return chosen.mask(chosen.isna() & labels.notna(), rest[0]) if rest else chosen
