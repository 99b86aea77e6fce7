"""Which columns of a prediction file hold its ids, its labels, its calls and its scores."""

import re
from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.tables.parse import blank, whole_numbers
from dermprobe.features.data.tables.table import Table, key
from dermprobe.features.encoders.imported import match_names

IMAGES = ("image", "image_name", "isic_id", "image_id", "img_id", "midas_file_name", "file", "filename")
PATHS = ("image_path", "img_path", "file_path", "path")
IDS = ("lesion_id", *IMAGES, *PATHS)
LABELS = ("true_label", "true_class", "y_true", "ground_truth", "truth", "gt", "actual", "actual_label", "label")
CALLS = (
    "call",
    "predicted_label",
    "predicted_class",
    "pred_label",
    "pred_class",
    "predicted",
    "prediction",
    "pred",
    "y_pred",
)
LOGITS = ("logit", "logits")
PERCENTAGES = ("percent", "percentage", "pct")
SCORES = ("probability", "prob", "probs", "proba", "p", "score", "risk", "confidence", *LOGITS, *PERCENTAGES)
AROUND_A_CLASS = (*SCORES, "class", "of", "y", "pred", "predicted", "output", "softmax", "log")
SUMMARIES = ("max", "min", "mean", "std", "var", "sum", "top", "top1", "entropy", "margin")
NOT_SCORES = {"group", "fold", "file_name", *IDS, *LABELS}
USUAL = (*NOT_SCORES, *CALLS, *SCORES)
FRACTION = re.compile(r"^0?[.,]\d*[1-9]|\d[eE]-\d")
DECIMAL = re.compile(r"[-+−]?\d*[.,]\d*[1-9]\d*|[\d.,]+ ?%")

# Headers, by the `word` of their class.
Family = dict[str, str]


def identifier(table: Table, cohort: Cohort) -> str:
    unknown = (header for header in table.headers if key(header) not in USUAL)
    found = table.find(*IDS) or next(unknown, table.headers[0])
    names = pd.concat([cohort.images["image"], cohort.lesions.index.to_series()])
    if key(found) not in USUAL and (match_names(names.reset_index(drop=True), pd.Series([found])) >= 0).any():
        raise InputError(f"{table.path} begins with the row of {found}. Add a header above it, such as image,score.")
    return found


def labels(table: Table) -> str | None:
    """`target` is the label in most files, and the score in ADAE's."""
    return _column_of_classes(table, (*LABELS, "target", "diagnosis", "dx"))


def calls(table: Table, classes: Collection[str] = ()) -> str | None:
    """The model's own hard calls."""
    return _column_of_classes(table, [name for name in CALLS if name not in map(key, classes)])


def _column_of_classes(table: Table, names: Collection[str]) -> str | None:
    headers = filter(None, map(table.find, names))
    return next((header for header in headers if not is_measured(table[header])), None)


def words(column: pd.Series) -> pd.Series:
    """Each cell's `word`; missing where blank."""
    filled = whole_numbers(column).mask(blank(column))
    return filled.map({cell: word(cell) for cell in filled.dropna().unique()}).astype("str")


def word(name: str) -> str:
    """What a class's name shares with its column's: `0` for `probability_class_0`. A sign tells -1 from 1."""
    signs = re.sub(r"[^+-]", "", name[:1] + name[-1:])
    return signs + "".join([part for part in _parts(name) if part not in AROUND_A_CLASS] or _parts(name))


def _parts(name: str) -> list[str]:
    return re.sub(r"(?<=[a-z])(?=\d+$)", "_", key(name)).split("_")


def for_each_class(table: Table, headers: Collection[str], classes: Collection[str], known: Collection[str]) -> Family:
    """The columns that are named alike but for their class. Bare names count if they are `known` words, or numbers."""

    def merit(family: Family) -> tuple[int, bool, bool]:
        has_scores = any(is_graded(table[header]) for header in family.values())
        return len(family.keys() & set(known)), has_scores, not any(map(_is_logarithm, family.values()))

    families = _families(headers, classes, known)
    # Beside fractions, columns of 0 and 1 that are named after the classes are the labels.
    if any(is_graded(table[header]) for header in headers):
        families = [own for own in families if any(is_measured(table[header]) for header in own.values())]
    best = [family for family in families if merit(family) == max(map(merit, families))]
    if len(best) > 1:
        rivals = " and ".join(f"'{next(iter(family.values()))}'" for family in best)
        raise InputError(f"{table.path} has several sets of scores, which begin {rivals}. Keep one in each file.")
    return best[0] if best else {}


def _families(headers: Collection[str], classes: Collection[str], known: Collection[str]) -> list[Family]:
    bare = set(map(key, classes))
    families: defaultdict[tuple[str, ...], Family] = defaultdict(dict)
    for header in headers:
        around = () if key(header) in bare else tuple(part for part in _parts(header) if part in AROUND_A_CLASS)
        is_class = word(header) in known or word(header).isdigit()
        if is_class or (0 < len(around) < len(_parts(header)) and word(header) not in SUMMARIES):
            families[around][word(header)] = header
    # Where classes are numbered, a column such as `prob_calibrated` is not one more.
    kept = [
        {name: header for name, header in family.items() if "1" not in family or name.isdigit() or name in known}
        for family in families.values()
    ]
    return [family for family in kept if len(family) > 1]


def _is_logarithm(header: str) -> bool:
    return says(header, ("log", *LOGITS))


def says(header: str, names: Collection[str]) -> bool:
    return not set(_parts(header)).isdisjoint(names)


def is_graded(column: pd.Series) -> bool:
    """Whether it holds scores, by its name or its values, and not labels, calls or notes."""
    return says(str(column.name), SCORES) or any(map(FRACTION.search, column))


def is_measured(column: pd.Series) -> bool:
    """Also true of logits and percentages under any name, and so of a column such as age."""
    return is_graded(column) or any(map(DECIMAL.fullmatch, column))


def is_output(column: pd.Series, classes: Collection[str]) -> bool:
    """Whether it holds measurements under a name that a model's output has. `classes` are words."""
    header = str(column.name)
    return is_measured(column) and (says(header, AROUND_A_CLASS) or word(header) in classes or header.isdigit())
