"""Which columns of a prediction file hold its ids, its calls and its scores."""

import re

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.tables.parse import blank, folded, whole_numbers
from dermprobe.features.data.tables.table import Table, key
from dermprobe.features.encoders.imported import match_names

IDS = ("lesion_id", "image", "image_name", "isic_id", "image_id", "img_id", "midas_file_name", "file", "filename")
LABELS = ("label", "true_label", "true_class", "y_true", "ground_truth", "truth", "gt", "actual")
CALLS = ("call", "predicted_label", "predicted_class", "pred_label", "predicted", "prediction", "pred", "y_pred")
SCORES = ("probability", "prob", "proba", "p", "score", "risk", "confidence")
NOT_SCORES = {"group", "fold", "file_name", *IDS, *LABELS}
USUAL = (*NOT_SCORES, *CALLS, *SCORES)
FRACTION = re.compile(r"^0?[.,]\d*[1-9]|\d[eE]-\d")


def identifier(table: Table, cohort: Cohort) -> str:
    unknown = (header for header in table.headers if key(header) not in USUAL)
    found = table.find(*IDS) or next(unknown, table.headers[0])
    names = pd.concat([cohort.images["image"], cohort.lesions.index.to_series()])
    if key(found) not in USUAL and (match_names(names.reset_index(drop=True), pd.Series([found])) >= 0).any():
        raise InputError(f"{table.path} begins with the row of {found}. Add a header above it, such as image,score.")
    return found


def calls(table: Table, cohort: Cohort) -> pd.Series | None:
    """The model's own hard calls, as positions among the classes."""
    positions = {str(position): position for position in range(len(cohort.classes))}
    positions |= {name: position for position, name in enumerate(folded(pd.Series(cohort.classes)))}
    for header in filter(None, map(table.find, CALLS)):
        if key(header) not in map(key, cohort.classes) and not is_graded(table[header]):
            column = table[header].mask(blank(table[header]))
            return folded(whole_numbers(column)).map(positions)
    return None


def scores(table: Table, keys: dict[str, str], cohort: Cohort) -> dict[str, str]:
    """Those of `keys` that hold the scores. A column such as `probability_class_0` gets the key of its class."""
    classes = set(map(key, cohort.classes))
    graded = {name: header for name, header in keys.items() if is_graded(table[header])}
    # Beside fractions, columns of 0 and 1 that are named after the classes are the labels.
    if not graded or graded.keys() & classes:
        return keys
    by_class = {_class_in(name): header for name, header in graded.items()}
    return by_class if by_class.keys() <= classes and len(by_class) == len(graded) else graded


def _class_in(name: str) -> str:
    return "_".join(word for word in name.split("_") if word not in (*SCORES, "class", "of", "pred", "predicted"))


def is_graded(column: pd.Series) -> bool:
    """Whether it holds scores, by its name or its values, and not labels, calls or notes."""
    return bool(set(key(str(column.name)).split("_")) & set(SCORES)) or any(map(FRACTION.search, column))
