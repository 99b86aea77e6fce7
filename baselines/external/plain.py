"""A prediction file in no published model's format: a score for each class, one score, or hard calls alone."""

from dataclasses import replace

import pandas as pd

from dermprobe.baselines.external import classes, columns, scales
from dermprobe.baselines.external.answers import Reading, one_score
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.tables.table import Table

Scored = tuple[pd.DataFrame, Reading]


def read(table: Table, headers: list[str], names: dict[str, str], cohort: Cohort) -> Scored:
    """`headers` may hold scores. `names` gives the class for each of the file's words."""
    call = columns.calls(table, cohort.classes)
    headers = [header for header in headers if header != call]
    if family := columns.for_each_class(table, headers, cohort.classes, names):
        return _each_class(table, family, call, names, cohort)
    graded = [header for header in headers if columns.is_graded(table[header])]
    candidates = graded or [header for header in headers if columns.is_output(table[header], names)]
    is_yes_no = len(cohort.classes) == 2
    named = [header for header in candidates if is_yes_no and names.get(columns.word(header)) == cohort.classes[1]]
    if call and not named and len(candidates) >= len(cohort.classes):
        return _each_class(table, {columns.word(header): header for header in candidates}, call, names, cohort)
    if call and not (candidates and is_yes_no):
        scores, reading = _calls_alone(table, call, classes.usual_numbers(cohort) | names, cohort)
        unused = f"since {abbreviate(candidates)} cannot score {len(cohort.classes)} classes"
        return scores, reading.noting(unused) if candidates else reading
    lone = named or candidates or headers
    if len(lone) != 1:
        raise no_classes(table, lone, cohort)
    return _one_score(table, lone[0], call, names, cohort)


def scored(table: Table, reading: Reading) -> Scored:
    scores, scale = scales.probabilities(table, list(reading.class_of))
    return scores, reading.noting(f"read as {scale}") if scale else reading


def no_classes(table: Table, headers: list[str], cohort: Cohort) -> InputError:
    return InputError(
        f"{table.path} has the columns {abbreviate(headers or table.headers, 12)}, but the task '{cohort.task}' has "
        f"the classes {abbreviate(cohort.classes, 12)}. Name the columns after the classes, choose another --task, or "
        "pass --mapping."
    )


def _each_class(
    table: Table, family: dict[str, str], call: str | None, names: dict[str, str], cohort: Cohort
) -> Scored:
    scores, reading = scored(table, Reading(dict.fromkeys(family.values(), "")))
    if call and not family.keys() & names.keys():
        highest = scores.dropna().idxmax(axis=1).map(columns.word)
        names = names | classes.paired(highest, columns.words(table[call]).map(names))
    if family.keys() == {"0", "1"}:
        names = classes.usual_numbers(cohort) | names
    class_of = {header: names[word] for word, header in family.items() if word in names}
    others = [header for header in family.values() if header not in class_of]
    is_lacking = set(cohort.lesions["label"].dropna()) - set(class_of.values())
    # A number that no label explains may belong to any class.
    if is_lacking or any(columns.word(header).isdigit() for header in others):
        raise no_classes(table, list(family.values()), cohort)
    reading = replace(reading, class_of=class_of)
    if renamed := [word for word in family if word in names and word != columns.word(names[word])]:
        reading = reading.noting("with " + abbreviate((f"{word} as {names[word]}" for word in renamed), 12))
    if others:
        reading = reading.noting(f"without {abbreviate(others)}, which the task lacks")
    return scores[list(class_of)], reading


def _calls_alone(table: Table, call: str, names: dict[str, str], cohort: Cohort) -> Scored:
    words = columns.words(table[call])
    called = words.map(names)
    complaint = f"is not a class of the task ({abbreviate(cohort.classes, 12)}). Say which it is with --mapping"
    table.refuse(table[call], words.notna() & called.isna(), complaint)
    scores = pd.DataFrame({name: called == name for name in cohort.classes}, dtype=float).where(called.notna(), axis=0)
    about = "given calls, with no probabilities"
    return scores, Reading({name: name for name in cohort.classes}, about, "top", only_calls=True)


def _one_score(table: Table, header: str, call: str | None, names: dict[str, str], cohort: Cohort) -> Scored:
    """It is the score of the class numbered 1, which is the positive one unless the file's labels say otherwise."""
    positive = one_score(header, cohort, table.path)[header]
    word = columns.word(header)
    numbered = names.get("1", positive) if "0" in names else positive
    meant = names.get(word, numbered)
    if meant != positive and (meant != numbered or not (call or word == "1")):
        raise no_classes(table, [header], cohort)
    scores, reading = scored(table, Reading({header: meant}))
    if meant != positive:
        reading = reading.noting(f"with 1 as {meant}")
    if not call:
        return scores, reading
    called = columns.words(table[call]).map(dict(zip("01", cohort.classes, strict=True)) | names)
    return _as_called(scores[header], called.rename(call), reading, table)


def _as_called(score: pd.Series, called: pd.Series, reading: Reading, table: Table) -> Scored:
    """A lone score may be the probability of its class, of the class called, or of the other one. The file's own
    calls tell which."""
    meant = reading.class_of[str(score.name)]
    yes, no = score[called == meant], score[called.notna() & (called != meant)]
    if score.min() >= 0.5 and len(no) and not no.max() <= yes.min():
        own = score.where(called == meant, 1 - score).where(called.notna())
        return own.to_frame(), reading.noting("read as the confidence in each call")
    if yes.mean() < no.mean():
        raise InputError(
            f"{table.path}: '{score.name}' is lower where '{called.name}' is positive, so it is not the probability of "
            f"'{meant}'. Give a column for each class, named after it."
        )
    return score.to_frame(), reading
