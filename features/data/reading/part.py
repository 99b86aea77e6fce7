"""The general loader: any table with one row per image, or one image column per view."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import SCORE, UNNAMED_VIEW, Cohort, Source
from dermprobe.features.data.reading import columns as column_rules
from dermprobe.features.data.reading import rows as row_rules
from dermprobe.features.data.reading.assemble import assemble
from dermprobe.features.data.reading.columns import NONE
from dermprobe.features.data.reading.finder import Finder, stem
from dermprobe.features.data.reading.inventory import Inventory
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import numbers, parse
from dermprobe.features.data.tables.table import Table, key
from dermprobe.features.data.tasks import Task

VIEW_NAMES = {
    **dict.fromkeys(("dermoscopy", "dermatoscopy", "dermatoscopic", "derm", "dscope"), "dermoscopic"),
    **dict.fromkeys(("clinical_close_up", "close_up", "closeup"), "clinical"),
}


@dataclass(frozen=True)
class Part:
    """One DATA, read but not yet given a task. Its `impressions` are still diagnoses.

    tasks: a layout's own. choices: the columns and values of `--keep` that some row has."""

    cohort: Cohort
    inventory: Inventory
    tasks: Mapping[str, Task] | None
    choices: frozenset[tuple[str, str]]

    def described(self, layout: str, credit: str = "", **changes: object) -> "Part":
        sources = (Source("layout", layout), *self.cohort.sources)
        return replace(self, cohort=replace(self.cohort, sources=sources, credit=credit, **changes))  # type: ignore[arg-type]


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
    left_out: Mapping[str, pd.Series] | None = None,
) -> Part:
    """`columns` is complete: what it leaves as `None` the table does not have. `left_out` has rows by reason."""
    columns = column_rules.without_absent(table, columns)
    columns = replace(columns, hospital=_hospital_column(table, columns))
    table, columns = _with_joint_group(table, columns)
    patient = column_rules.patient_column(table, columns)
    group = None if columns.group in (None, NONE) else str(columns.group)
    names = _image_names(table, columns)
    # All the names are looked for, so that a picture in a row that is left out does not count as unknown.
    paths = find(names.stack()).unstack().reindex_like(names)
    first = reduce(pd.Series.fillna, (column for _, column in names.items()))
    selection = row_rules.select(table, columns, first, patient or group or table.find("patient_id"), left_out or {})
    groups = parse.ids(table, group) if group else pd.Series(index=table.frame.index, dtype="str")
    carried = row_rules.carried_down(groups, table[group]) if group else groups

    table, kept = selection.table, selection.table.frame.index
    own_ids = row_rules.lesion_ids(table, columns)
    rows = pd.DataFrame({"lesion_id": own_ids.fillna(_named_after(first[kept])), "has_id": own_ids.notna()})
    rows["diagnosis"] = _diagnoses(table, columns, tasks)
    rows["patient"] = parse.ids(table, patient) if patient else None
    rows["group"], rows["carried"] = groups[kept], carried[kept]
    rows["hospital"] = parse.labels(table, columns.hospital) if columns.hospital else None
    rows["test"], rows["fold"] = _split(table, columns)
    for concept in concepts:
        rows[key(concept)] = numbers.unit_scores(table, concept)
    for column in columns.scores or ():
        rows[SCORE + column] = numbers.unit_scores(table, column)
    per_view = [
        rows.assign(image=names[column][kept], path=paths[column][kept], view=_views(table, columns, column, only_view))
        for column in names
    ]
    _refuse_label_as_metadata(table, columns)
    facts, reported_by = (_values(table, columns, option) for option in (columns.metadata, columns.subgroups))
    images = pd.concat(per_view)
    facts_by_image, reported_by_image = (own.loc[images.index].reset_index(drop=True) for own in (facts, reported_by))
    cohort = assemble(name, images.reset_index(drop=True), facts_by_image, reported_by_image, tuple(map(key, concepts)))
    cohort = replace(
        _noting_gaps(cohort, table, columns, rows, facts),
        sources=_sources(table, columns, patient),
        group_column=group if group and table[group].name != patient else "",
    )
    for unit, reason, left in selection.left_out:
        cohort = cohort.noting(unit, reason, left)
    return Part(cohort, find.inventory, tasks, selection.choices)


def _noting_gaps(cohort: Cohort, table: Table, columns: Request, rows: pd.DataFrame, facts: pd.DataFrame) -> Cohort:
    if columns.for_training and columns.label:
        unlabelled = cohort.lesions.index[cohort.lesions["diagnosis"].isna()]
        unlabelled = unlabelled.difference(rows["lesion_id"][rows["test"]])
        cohort = cohort.noting("labels", "blank or unknown, so the lesion is predicted and not trained on", unlabelled)
    for name, values in facts.items():
        typed = table[str(name)]
        is_coded = values.isna() & ~parse.blank(typed) & typed.str.contains(r"\d")
        reason = f"{name} is a code for unknown, such as -1 or 999"
        cohort = cohort.noting("values", reason, rows["lesion_id"][is_coded].unique())
    return cohort


def _hospital_column(table: Table, columns: Request) -> str | None:
    if columns.hospital == NONE or columns.purpose == "prediction":
        return None
    if columns.hospital and columns.for_training:
        return str(table[columns.hospital].name)
    return table.find(columns.hospital or "hospital")


def _with_joint_group(table: Table, columns: Request) -> tuple[Table, Request]:
    """`--group hospital,patient_id`, for patients who are numbered within each hospital or each DATA."""
    if not columns.group or "," not in columns.group or table.find(columns.group):
        return table, columns
    if not table.find("hospital"):
        own = pd.Series(f"{table.path.parent.name}/{table.path.stem}", table.frame.index)
        table = table.with_column("hospital", table[columns.hospital] if columns.hospital else own)
    ids = row_rules.joint_ids(table, [name.strip() for name in columns.group.split(",")])
    return table.with_column("patient_id", ids), replace(columns, group="patient_id")


def _image_names(table: Table, columns: Request) -> pd.DataFrame:
    names = pd.DataFrame({column: table[column].mask(table[column] == "") for column in columns.image or ()})
    # With a column for each view, people write "n/a" for a picture never taken.
    return names.apply(lambda column: column.mask(parse.blank(column))) if columns.has_column_per_view else names


def _named_after(images: pd.Series) -> pd.Series:
    """A row with no lesion id is a lesion of its own, named after its first image."""
    stems = images.map(stem, na_action="ignore").astype("str")
    clashes = images.str.replace("\\", "/").groupby(stems).transform("nunique") > 1
    return stems.mask(clashes, images)


def _diagnoses(table: Table, columns: Request, tasks: Mapping[str, Task] | None) -> pd.Series:
    if columns.label is None:
        return pd.Series(index=table.frame.index, dtype="str")
    parts = column_rules.label_parts(table, columns.label)
    if len(parts) > 1:
        return numbers.one_hot(table, parts)
    diagnoses = parse.labels(table, columns.label)
    if tasks:
        known = {name.casefold() for task in tasks.values() for name in task.of}
        strange = diagnoses.notna() & ~diagnoses.str.casefold().isin(known)
        table.refuse(
            table[columns.label], strange, f"is not a diagnosis of this data set ({abbreviate(sorted(known), 15)})"
        )
    elif not columns.classes:
        parse.refuse_lists(table, columns.label, diagnoses)
    return diagnoses


def _views(table: Table, columns: Request, image_column: str, only_view: str) -> pd.Series | str:
    if columns.has_column_per_view:
        return view_name(image_column)
    if columns.view in (None, NONE):
        return only_view
    if not columns.for_training and not table.find(str(columns.view)):
        return view_name(str(columns.view))
    return table.filled(str(columns.view)).map(view_name)


def _split(table: Table, columns: Request) -> tuple[pd.Series, pd.Series]:
    test, folds = pd.Series(False, table.frame.index), pd.Series(index=table.frame.index, dtype="str")
    if columns.split == NONE:
        return test, folds
    if _has_test_part(table):
        test = table.part[table.frame.index] == "test"  # type: ignore[index]
    if columns.split:
        stated, folds = row_rules.split(table.where(~test), columns.split)
        test |= stated.reindex(test.index, fill_value=False)
    return test, folds


def _has_test_part(table: Table) -> bool:
    return table.part is not None and (table.part == "test").any() and not (table.part == "test").all()


def _refuse_label_as_metadata(table: Table, columns: Request) -> None:
    labels = column_rules.label_parts(table, columns.label or NONE)
    for name in columns.metadata or ():
        if table.find(name) in labels:
            raise InputError(f"Column '{name}' is the label, so it cannot be --metadata as well.")


def _values(table: Table, columns: Request, names: tuple[str, ...] | None) -> pd.DataFrame:
    """Only training data must have all of these columns."""
    present = [name for name in names or () if name != NONE and (columns.for_training or table.find(name))]
    return pd.DataFrame({key(name): numbers.numbers_or_categories(table, name) for name in present}, table.frame.index)


def _sources(table: Table, columns: Request, patient: str | None) -> tuple[Source, ...]:
    def source(what: str, flag: str, names: tuple[str, ...] | str | None, otherwise: str) -> Source:
        listed = [name for name in ((names,) if isinstance(names, str) else names or ()) if name != NONE]
        return Source(what, f"column{'s' * (len(listed) > 1)} {abbreviate(listed, 12)}" if listed else otherwise, flag)

    by_name = columns.split != NONE and _has_test_part(table)
    groups = tuple(dict.fromkeys(filter(None, (columns.group and (table.find(columns.group) or NONE), patient))))
    return (
        Source("table", abbreviate(table.origins)),
        source("image", "--image", columns.image, "none"),
        source("label", "--label", columns.label, "none"),
        source("lesion", "--lesion", columns.lesion, "none: each row is a lesion"),
        source("patient", "--group", groups, "none"),
        source("view", "--view", columns.view, "one for each image column" if columns.has_column_per_view else "one"),
        source("hospital", "--hospital", columns.hospital, "none"),
        source("split", "--split", columns.split, "the tables' names" if by_name else "none"),
        source("metadata", "--metadata", columns.metadata, "none"),
    )
