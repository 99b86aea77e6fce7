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
    hospital = _hospital_column(table, columns)
    table, columns = _with_joint_group(table, columns, hospital)
    names = _image_names(table, columns)
    paths = find(names.stack()).unstack().reindex_like(names)
    first = reduce(pd.Series.fillna, (column for _, column in names.items()))
    patient = column_rules.patient_column(table, columns)
    group = None if columns.group in (None, NONE) else str(columns.group)

    served = pd.Series(False, table.frame.index)
    for owner in (list(columns.lesion or ()), list(filter(None, [patient or group or table.find("patient_id")]))):
        table, base_rows = row_rules.with_base_rows(table, owner, first.notna())
        served |= base_rows
    keep = {name: values for name, values in (columns.keep or {}).items() if columns.for_training or table.find(name)}
    met = row_rules.choices_met(table, keep)
    reasons = dict(left_out or {})
    for column, values in keep.items():
        reasons[f"not chosen by --keep {column}"] = ~reduce(pd.Series.__or__, (met[column, value] for value in values))
    groups = parse.ids(table, group) if group else pd.Series(index=table.frame.index, dtype="str")
    carried = row_rules.carried_down(groups, table[group]) if group else groups

    dropped, kept = {}, ~served
    for reason, wrong in reasons.items():
        dropped[reason], kept = first[wrong & kept].dropna(), kept & ~wrong
    own_ids = _lesion_ids(table, columns)
    nameless = kept & first.isna() & own_ids.isna()
    empty_rows = [f"row {row}" if table.places is None else table.place(row) for row in nameless.index[nameless]]
    table = table.where(kept & ~nameless)

    rows = pd.DataFrame(index=table.frame.index)
    rows["lesion_id"] = own_ids.fillna(_named_after(first))
    rows["has_id"] = own_ids.notna()
    rows["diagnosis"] = _diagnoses(table, columns, tasks)
    rows["patient"] = parse.ids(table, patient) if patient else None
    rows["group"] = groups
    rows["carried"] = carried
    rows["hospital"] = parse.labels(table, hospital) if hospital else None
    rows["test"], rows["fold"] = _split(table, columns)
    for concept in concepts:
        rows[key(concept)] = numbers.unit_scores(table, concept)
    for column in columns.scores or ():
        rows[SCORE + column] = numbers.unit_scores(table, column)
    views = {column: view_name(column) if columns.has_column_per_view else None for column in names}
    rows = pd.concat(
        rows.assign(image=names[column], path=paths[column], view=view or _views(table, columns, only_view))
        for column, view in views.items()
    ).loc[lambda stacked: stacked.index.isin(table.frame.index)]
    facts = _facts(table, columns)
    reported = {key(name): numbers.numbers_or_categories(table, name) for name in _present(table, columns, "subgroups")}
    reported_by = pd.DataFrame(reported, table.frame.index).loc[rows.index].reset_index(drop=True)
    cohort = assemble(
        name,
        rows.reset_index(drop=True),
        facts.loc[rows.index].reset_index(drop=True),
        reported_by,
        tuple(map(key, concepts)),
    )

    if columns.for_training and columns.label:
        unlabelled = cohort.lesions.index[cohort.lesions["diagnosis"].isna()].difference(
            rows["lesion_id"][rows["test"]]
        )
        cohort = cohort.noting("labels", "blank or unknown, so the lesion is predicted and not trained on", unlabelled)
    for column, values in facts.items():
        coded = values.isna() & ~parse.blank(table[str(column)]) & table[str(column)].str.contains(r"\d")
        reason = f"{column} is a code for unknown, such as -1 or 999"
        cohort = cohort.noting("values", reason, rows["lesion_id"][coded.index[coded]].unique())
    for reason, images in dropped.items():
        cohort = cohort.noting("images", reason, images)
    cohort = replace(
        cohort.noting("rows", "it names no image", empty_rows),
        sources=_sources(table, replace(columns, hospital=hospital), patient),
        group_column=group if group and (not patient or table[group].name != patient) else "",
    )
    return Part(cohort, find.inventory, tasks, frozenset(choice for choice, found in met.items() if found.any()))


def _hospital_column(table: Table, columns: Request) -> str | None:
    if columns.hospital == NONE or columns.purpose == "prediction":
        return None
    if columns.hospital and columns.for_training:
        return str(table[columns.hospital].name)
    return table.find(columns.hospital or "hospital")


def _with_joint_group(table: Table, columns: Request, hospital: str | None) -> tuple[Table, Request]:
    """`--group hospital,patient_id`, for patients who are numbered within each hospital or each DATA."""
    if not columns.group or "," not in columns.group or table.find(columns.group):
        return table, columns
    if not table.find("hospital"):
        own = pd.Series(f"{table.path.parent.name}/{table.path.stem}", table.frame.index)
        table = table.with_column("hospital", table[hospital] if hospital else own)
    ids = row_rules.joint_ids(table, [name.strip() for name in columns.group.split(",")])
    return table.with_column("patient_id", ids), replace(columns, group="patient_id")


def _present(table: Table, columns: Request, option: str) -> list[str]:
    """The columns that an option names. Only training data must have them all."""
    names = getattr(columns, option) or ()
    return [name for name in names if name != NONE and (columns.for_training or table.find(name))]


def _image_names(table: Table, columns: Request) -> pd.DataFrame:
    names = pd.DataFrame({column: table[column].mask(table[column] == "") for column in columns.image or ()})
    # With a column for each view, people write "n/a" for a picture never taken.
    return names.apply(lambda column: column.mask(parse.blank(column))) if columns.has_column_per_view else names


def _lesion_ids(table: Table, columns: Request) -> pd.Series:
    if not columns.lesion or columns.lesion == (NONE,):
        return pd.Series(index=table.frame.index, dtype="str")
    return row_rules.joint_ids(table, list(columns.lesion))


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


def _views(table: Table, columns: Request, only_view: str) -> pd.Series | str:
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


def _facts(table: Table, columns: Request) -> pd.DataFrame:
    names = _present(table, columns, "metadata")
    labels = set(map(key, column_rules.label_parts(table, columns.label or NONE)))
    for name in names:
        if key(str(table[name].name)) in labels:
            raise InputError(f"Column '{name}' is the label, so it cannot be --metadata as well.")
    facts = {key(name): numbers.numbers_or_categories(table, name) for name in names}
    return pd.DataFrame(facts, index=table.frame.index)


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
