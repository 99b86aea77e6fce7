"""The general loader: any table with one row per image, or one image column per view."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from features import cells
from features.cohort import SCORE, UNNAMED_VIEW, Cohort
from features.datasets import columns as column_rules
from features.datasets.assemble import assemble
from features.datasets.columns import NONE
from features.datasets.finder import Finder, stem
from features.datasets.request import Request
from features.datasets.tasks import Task
from features.errors import InputError, few
from features.tables import Table, key, read_table

VIEW_NAMES = {
    **dict.fromkeys(("dermoscopy", "dermatoscopy", "dermatoscopic", "derm", "dscope"), "dermoscopic"),
    **dict.fromkeys(("clinical_close_up", "close_up", "closeup"), "clinical"),
}
TRAINING_WORDS = ("train", "training", "val", "valid", "validation", "dev")
TEST_WORDS = ("test", "testing", "holdout")


def load(path: Path, request: Request) -> Cohort:
    table = read_table(path, column_rules.expected(request))
    return from_table(path.stem, table, column_rules.complete(table, request), Finder(path.parent))


def view_name(text: str) -> str:
    return VIEW_NAMES.get(key(text), key(text))


def from_table(
    name: str,
    table: Table,
    columns: Request,
    find: Finder,
    tasks: Mapping[str, Task] | None = None,
    concepts: tuple[str, ...] = (),
    only_view: str = UNNAMED_VIEW,
) -> Cohort:
    """`columns` is complete: what it leaves as `None` the table does not have."""
    if columns.purpose == "prediction":
        columns = replace(columns, label=None, group=None, split=None)
    elif columns.purpose == "test" and not table.find(columns.label or ""):
        columns = replace(columns, label=None)
    wide = columns.has_column_per_view
    names = pd.DataFrame({column: table[column].mask(table[column] == "") for column in columns.image or ()})
    if wide:  # With a column for each view, people write "n/a" for a picture never taken.
        names = names.apply(lambda column: column.mask(cells.blank(column)))
    lesion_ids = _lesion_ids(table, columns, names)
    rows = pd.DataFrame({"lesion_id": lesion_ids, "diagnosis": _diagnoses(table, columns.label, tasks)})
    if columns.group not in (None, NONE):
        rows["group"] = _patients(table, str(columns.group))
    if columns.split not in (None, NONE):
        rows["test"], rows["fold"] = _split(table, str(columns.split))
    for concept in concepts:
        rows[key(concept)] = cells.unit_scores(table, concept)
    for column in columns.scores or ():
        rows[SCORE + column] = cells.unit_scores(table, column)

    if wide:
        per_view = [rows.assign(image=names[column], view=view_name(column)) for column in names]
    else:
        per_view = [rows.assign(image=names.iloc[:, 0], view=_views(table, columns, only_view))]
    stacked = pd.concat(per_view)
    nameless = stacked["lesion_id"].isna()
    stacked = stacked[~nameless]
    stacked["path"] = stacked["image"].map(find, na_action="ignore")
    facts = _facts(table, columns).loc[stacked.index].reset_index(drop=True)
    cohort = assemble(name, stacked.reset_index(drop=True), facts, columns.task, tasks, tuple(map(key, concepts)))
    if columns.for_training and columns.label:
        in_test_split = rows["lesion_id"][rows["test"]] if "test" in rows else []
        unlabelled = cohort.lesions.index[cohort.lesions["label"].isna()].difference(in_test_split)
        cohort = cohort.noting("labels", "blank or unknown, so the lesion is predicted and not trained on", unlabelled)
    return cohort.noting("rows", "it names no image", [f"row {row}" for row in lesion_ids.index[lesion_ids.isna()]])


def _lesion_ids(table: Table, columns: Request, names: pd.DataFrame) -> pd.Series:
    """A row with no lesion id is a lesion of its own, named after its first image."""
    first = reduce(pd.Series.fillna, (column for _, column in names.items()))
    stems = first.map(stem, na_action="ignore").astype("str")
    clashes = first.str.replace("\\", "/").groupby(stems).transform("nunique") > 1
    own = stems.mask(clashes, first)
    if not columns.lesion:
        return own
    parts = [cells.one_spelling(table[column].mask(table[column] == "")) for column in columns.lesion]
    return (parts[0].str.cat(parts[1:], sep="/") if parts[1:] else parts[0]).fillna(own)


def _patients(table: Table, column: str) -> pd.Series:
    """`NA` may be someone's initials. If it means "unknown", one group for all of them is still safe."""
    return cells.one_spelling(cells.whole_numbers(table[column]).mask(table[column] == ""))


def _diagnoses(table: Table, column: str | None, tasks: Mapping[str, Task] | None) -> pd.Series:
    if column is None:
        return pd.Series(index=table.frame.index, dtype="str")
    diagnoses = cells.labels(table, column)
    if tasks:
        known = {name.casefold() for task in tasks.values() for name in task.of}
        strange = diagnoses.notna() & ~diagnoses.str.casefold().isin(known)
        table.refuse(table[column], strange, f"is not a diagnosis of this data set ({few(sorted(known), 15)})")
    return diagnoses


def _views(table: Table, columns: Request, only_view: str) -> pd.Series | str:
    if columns.view is None:
        return only_view
    if not columns.for_training and not table.find(columns.view):
        return view_name(columns.view)
    return table.filled(columns.view).map(view_name)


def _split(table: Table, column: str) -> tuple[pd.Series, pd.Series]:
    """Which rows are the test set, and the user's own folds for the rest."""
    table.filled(column)
    values = cells.labels(table, column).str.casefold()
    test, training = values.isin(TEST_WORDS), values.isin(TRAINING_WORDS)
    numbered = values.str.fullmatch(r"(fold[ _-]?)?\d+")
    table.refuse(table[column], ~(test | training | numbered), "is not train, validation, test or a fold number")
    table.refuse(table[column], numbered & training.any(), "is a fold number among train rows. Use one or the other")
    return test, values.where(numbered).str.extract(r"(\d+)", expand=False)


def _facts(table: Table, columns: Request) -> pd.DataFrame:
    names = [name for name in columns.metadata or () if name != NONE and (columns.for_training or table.find(name))]
    for name in names:
        if columns.label and key(name) == key(columns.label):
            raise InputError(f"Column '{name}' is the label, so it cannot be --metadata as well.")
    facts = {key(name): cells.numbers_or_categories(table, name) for name in names}
    return pd.DataFrame(facts, index=table.frame.index)
