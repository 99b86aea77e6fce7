"""Prediction files, and the rules by which the MIDAS paper (Chiou et al. 2024) scores four published models."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from features.cells import unit_scores
from features.cohort import Cohort
from features.datasets import milk10k
from features.errors import InputError, few
from features.tables import Table, key, read_rows, read_table

ID_COLUMNS = (
    "lesion_id",
    "image",
    "image_name",
    "isic_id",
    "image_id",
    "img_id",
    "midas_file_name",
    "file",
    "filename",
)
NOT_SCORES = {"group", "fold", "label", "unlike_training", *ID_COLUMNS}
HCI_MALIGNANT = ("akiec", "bcc", "mel")
DEEPDERM_THREE = {
    "benign": "benign",
    "malignant": "malignant",
    "cutaneous_lymphoma": "malignant",
    "inflammatory": "non-neoplastic",
    "genodermatosis": "non-neoplastic",
}
MODELDERM_COLUMNS = ["file", "box", "x0", "y0", "x1", "y1", "score", "diagnosis"]
MALIGNANT_WORDS = r"malignan|melanoma|carcinoma|keratoacanthoma|bowen|lymphoma|sarcoma|\b(?:bcc|scc)\b"
PREMALIGNANT_WORDS = r"pre-?malignan|actinic keratosis|dysplastic"
PREMALIGNANT_SHARE = 0.2
NUMBER = re.compile(r"-?[\d.,]+(e-?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Answers:
    """One model's output, as given: a row for each image or lesion, and a column for each of its own classes.

    class_of: the task's class for each column. With one column, that is the positive class's score.
    rule: how it decides by default: "cv", "sensitivity", "half" (above 0.5), "top" (the highest class, after
        summing) or "top column" (the class of its highest column).
    views: "dermoscopic", "clinical" (all the others) or "" for any. task: the task whose lesions it is meant for.
    """

    name: str
    about: str
    ids: pd.Series
    by_lesion: bool
    scores: pd.DataFrame
    class_of: dict[str, str]
    rule: str = "cv"
    views: str = ""
    task: str = ""


def require_two_classes(cohort: Cohort, origin: object) -> None:
    if len(cohort.classes) != 2:
        raise InputError(
            f"{origin} gives one score, but the task '{cohort.task}' has {len(cohort.classes)} classes. "
            "Choose a yes/no --task, such as malignant or melanoma."
        )


def read_answers(path: Path, cohort: Cohort, mapping: Path | None) -> Answers:
    rows = read_rows(path)
    if all(len(row) == len(MODELDERM_COLUMNS) for _, row in rows) and all(
        map(NUMBER.fullmatch, next((row for _, row in rows if row[6]), ["x"] * 8)[2:7])
    ):
        frame = pd.DataFrame([row for _, row in rows], [number for number, _ in rows], MODELDERM_COLUMNS, dtype="str")
        return _modelderm(Table(path, frame), cohort)
    table = read_table(path, [*ID_COLUMNS, *cohort.classes])
    identifier = table.find(*ID_COLUMNS) or table.headers[0]
    columns = [header for header in table.headers if header != identifier and key(header) not in NOT_SCORES]
    about, class_of, rules = _recognise(table, identifier, columns, cohort, mapping)
    scores = pd.DataFrame({column: unit_scores(table, column) for column in class_of})
    answers = Answers(path.stem, about, table.filled(identifier), key(identifier) == "lesion_id", scores, class_of)
    return replace(answers, **rules)


def _recognise(
    table: Table, identifier: str, columns: list[str], cohort: Cohort, mapping: Path | None
) -> tuple[str, dict[str, str], dict[str, Any]]:
    keys = {key(column): column for column in columns}
    if mapping and (mapped := _mapped(mapping, keys, cohort)):
        return "given predictions, summed by the mapping", mapped, {}
    if keys.keys() == set(milk10k.SEVEN) and key(identifier) == "image":
        rules = {"rule": "top column", "views": "dermoscopic", "task": "7-class"}
        return "HCI's format and rules", _coarser(table, keys, cohort, HCI_MALIGNANT, ("mel",)), rules
    if keys.keys() == set(map(key, milk10k.CLASSES)) and len(table.headers) == len(keys) + 1:
        malignant = tuple(key(name) for name, label in milk10k.TASKS["malignant"].of.items() if label == "malignant")
        rules = {} if len(cohort.classes) == 2 else {"rule": "half"}
        return "an ISIC submission", _coarser(table, keys, cohort, malignant, ("mel",)), rules
    three = {name: group for name in keys for start, group in DEEPDERM_THREE.items() if name.startswith(start)}
    if len(three) == len(keys) > 3:
        malignant = tuple(name for name, group in three.items() if group == "malignant")
        if set(map(key, cohort.classes)) == set(map(key, three.values())) and len(cohort.classes) == 3:
            return "DeepDerm's format and rules", {keys[name]: group for name, group in three.items()}, {"rule": "top"}
        return (
            "DeepDerm's format and rules",
            _coarser(table, keys, cohort, malignant, ("malignant_melanocytic",)),
            {"rule": "top"},
        )
    positive = (
        keys.get(key(cohort.classes[-1])) if len(cohort.classes) == 2 and key(cohort.classes[0]) not in keys else None
    )
    if len(columns) == 1 or positive:
        require_two_classes(cohort, table.path)
        if [key(header) for header in table.headers] == ["image_name", "target"]:
            return (
                "ADAE's format and rules",
                {columns[0]: cohort.classes[1]},
                {"rule": "sensitivity", "views": "dermoscopic"},
            )
        return "given predictions", {positive or columns[0]: cohort.classes[1]}, {}
    return "given predictions", _coarser(table, keys, cohort, (), ()), {}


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
        f"{table.path} has the columns {few(keys.values(), 12)}, but the task '{cohort.task}' has the classes "
        f"{few(cohort.classes, 12)}. Name the columns after the classes, choose another --task, or pass --mapping."
    )


def _mapped(mapping: Path, keys: dict[str, str], cohort: Cohort) -> dict[str, str]:
    """Empty for a file that the mapping is not about."""
    table = read_table(mapping, ["column", "class"])
    classes = table.filled("class").map(key).map({key(name): name for name in cohort.classes})
    table.refuse(table["class"], classes.isna(), f"is not a class of the task ({few(cohort.classes, 12)})")
    class_of = dict(zip(table.filled("column").map(key), classes, strict=True))
    lacking = [column for name, column in keys.items() if name not in class_of]
    if 0 < len(lacking) < len(keys):
        raise InputError(f"{mapping} gives no class for the columns {few(lacking)}. Add a row for each.")
    return {column: class_of[name] for name, column in keys.items() if name in class_of}


def _modelderm(table: Table, cohort: Cohort) -> Answers:
    """An image's score is its most suspicious box's. An image with no box has no answer."""
    require_two_classes(cohort, table.path)
    diagnosis = table["diagnosis"].str.casefold()
    share = (
        diagnosis.str.contains(MALIGNANT_WORDS)
        .astype(float)
        .mask(diagnosis.str.contains(PREMALIGNANT_WORDS), PREMALIGNANT_SHARE)
    )
    boxes = (unit_scores(table, "score") * share).groupby([table.filled("file"), table["box"]]).sum(min_count=1)
    images = boxes.groupby(level=0).max().clip(upper=1)
    scores = images.reset_index(drop=True).to_frame("score")
    return Answers(
        table.path.stem,
        "ModelDerm's format and rules",
        pd.Series(images.index),
        False,
        scores,
        {"score": cohort.classes[1]},
        views="clinical",
    )
