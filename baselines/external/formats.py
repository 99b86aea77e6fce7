"""Prediction files, and the rules by which the MIDAS paper (Chiou et al. 2024) scores four published models."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from dermprobe.baselines.external import columns, modelderm
from dermprobe.baselines.external.answers import Answers, Reading, one_score
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.layouts import milk10k
from dermprobe.features.data.tables.numbers import unit_scores
from dermprobe.features.data.tables.table import Table, best_sheet, key, read_rows, read_table, tables_of

HCI_MALIGNANT = ("akiec", "bcc", "mel")
DEEPDERM_THREE = {
    "benign": "benign",
    "malignant": "malignant",
    "cutaneous_lymphoma": "malignant",
    "inflammatory": "non-neoplastic",
    "genodermatosis": "non-neoplastic",
}
ISIC_MALIGNANT = tuple(map(key, milk10k.MALIGNANT))


def read_answers(path: Path, cohort: Cohort, mapping: Path | None) -> Answers:
    sheets = read_rows(path)
    if modelderm.recognises(rows := max(sheets.values(), key=len)):
        return modelderm.read(path, rows, cohort)
    # Classes must not help to find the header: a row with a label and a call names them too.
    table = best_sheet(tables_of(path, sheets, columns.USUAL), columns.USUAL)
    identifier, calls = columns.identifier(table, cohort), columns.calls(table, cohort)
    keys = {key(name): name for name in table.headers if name != identifier and key(name) not in columns.NOT_SCORES}
    if calls is not None and any(columns.is_graded(table[header]) for header in keys.values()):
        keys.pop(key(str(calls.name)), None)
    if mapping and (mapped := _mapped(mapping, keys, cohort)):
        reading = Reading(mapped, "given predictions, summed by the mapping")
    else:
        reading = _published(table, keys, cohort) or _plain(table, keys, cohort)
    scores = pd.DataFrame({column: unit_scores(table, column) for column in reading.class_of})
    answers = Answers(path.stem, table.filled(identifier), scores, reading, key(identifier) == "lesion_id")
    return _as_called(answers, calls, path) if calls is not None and scores.shape[1] == 1 else answers


def _as_called(answers: Answers, calls: pd.Series, path: Path) -> Answers:
    """A lone score may be the probability of the positive class, of the class called, or of the negative one. The
    file's own calls tell which."""
    ((column, score),) = answers.scores.items()
    if column == calls.name:
        return replace(answers, reading=replace(answers.reading, about="given calls, with no probabilities"))
    yes, no = score[calls == 1], score[calls == 0]
    if score.min() >= 0.5 and len(no) and not no.max() <= yes.min():
        reading = replace(answers.reading, about=f"{answers.reading.about}, read as the confidence in each call")
        positive = score.where(calls == 1, 1 - score).where(calls.notna())
        return replace(answers, scores=positive.to_frame(column), reading=reading)
    if yes.mean() < no.mean():
        raise InputError(
            f"{path}: '{column}' is lower where '{calls.name}' is positive, so it is not the probability of "
            f"'{answers.reading.class_of[column]}'. Give a column for each class, named after it."
        )
    return answers


def _published(table: Table, keys: dict[str, str], cohort: Cohort) -> Reading | None:
    headers = set(map(key, table.headers)) - {"call"}
    if headers == {"image_name", "target"}:
        class_of = one_score(keys["target"], cohort, table.path)
        return Reading(class_of, "ADAE's format and rules", "sensitivity", "dermoscopic")
    if headers == {"image", *milk10k.SEVEN}:
        class_of = _coarser(table, keys, cohort, HCI_MALIGNANT, ("mel",))
        return Reading(class_of, "HCI's format and rules", "top column", "dermoscopic", "7-class")
    if keys.keys() == set(map(key, milk10k.CLASSES)) and len(headers) == len(keys) + 1:
        class_of = _coarser(table, keys, cohort, ISIC_MALIGNANT, ("mel",))
        return Reading(class_of, "an ISIC submission", "cv" if len(cohort.classes) == 2 else "half")
    three = {name: group for name in keys for start, group in DEEPDERM_THREE.items() if name.startswith(start)}
    if len(three) == len(keys) > 3:
        if set(cohort.classes) == set(DEEPDERM_THREE.values()):
            class_of = {keys[name]: group for name, group in three.items()}
        else:
            malignant = tuple(name for name, group in three.items() if group == "malignant")
            class_of = _coarser(table, keys, cohort, malignant, ("malignant_melanocytic",))
        return Reading(class_of, "DeepDerm's format and rules", "top")
    return None


def _plain(table: Table, keys: dict[str, str], cohort: Cohort) -> Reading:
    """A column for each class, or one score, which is the positive class's."""
    keys = columns.scores(table, keys, cohort)
    named = [name for name in cohort.classes if key(name) in keys]
    if len(cohort.classes) == 2 and named == [cohort.classes[1]]:
        return Reading({keys[key(named[0])]: named[0]})
    if len(keys) == 1 and not named:
        return Reading(one_score(next(iter(keys.values())), cohort, table.path))
    return Reading(_coarser(table, keys, cohort, (), ()))


def _coarser(
    table: Table, keys: dict[str, str], cohort: Cohort, malignant: tuple[str, ...], melanoma: tuple[str, ...]
) -> dict[str, str]:
    """The columns named like the task's classes or, for a yes/no task, summed into it."""
    if all(key(name) in keys for name in cohort.lesions["label"].dropna().unique()):
        return {keys[key(name)]: name for name in cohort.classes if key(name) in keys}
    positives = {"malignant": malignant, "melanoma": melanoma}.get(key(cohort.classes[-1]))
    if len(cohort.classes) == 2 and positives:
        return {column: cohort.classes[name in positives] for name, column in keys.items()}
    raise InputError(
        f"{table.path} has the columns {abbreviate(keys.values(), 12)}, but the task '{cohort.task}' has the classes "
        f"{abbreviate(cohort.classes, 12)}. Name the columns after the classes, choose another --task, or pass "
        "--mapping."
    )


def _mapped(mapping: Path, keys: dict[str, str], cohort: Cohort) -> dict[str, str]:
    """Empty for a file that the mapping is not about."""
    table = read_table(mapping, ["column", "class"])
    classes = table.filled("class").map(key).map({key(name): name for name in cohort.classes})
    table.refuse(table["class"], classes.isna(), f"is not a class of the task ({abbreviate(cohort.classes, 12)})")
    class_of = dict(zip(table.filled("column").map(key), classes, strict=True))
    lacking = [column for name, column in keys.items() if name not in class_of]
    if 0 < len(lacking) < len(keys):
        raise InputError(f"{mapping} gives no class for the columns {abbreviate(lacking)}. Add a row for each.")
    return {column: class_of[name] for name, column in keys.items() if name in class_of}
