"""What a table's rows say together: which are kept, what a patient's own row adds, and which belong in one fold."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from dermprobe.features.data.reading.columns import NONE
from dermprobe.features.data.reading.gather import TEST_WORDS, TRAINING_WORDS
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import parse
from dermprobe.features.data.tables.table import Table

# More blank cells than this beneath one id are not a way of writing "the same".
MOST_DITTOS = 15

Choices = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Selection:
    """The rows to read; the unit, reason and names of what is left out; and the choices of `--keep` that a row has."""

    table: Table
    left_out: list[tuple[str, str, list[str]]]
    choices: frozenset[tuple[str, str]]


def select(
    table: Table, columns: Request, images: pd.Series, patient: str | None, left_out: Mapping[str, pd.Series]
) -> Selection:
    """`images` has each row's first picture, and `left_out` the rows that a layout does not want, by reason."""
    kept = pd.Series(True, table.frame.index)
    for owner in ([name for name in columns.lesion or () if name != NONE], [patient] if patient else []):
        table, base_rows = with_base_rows(table, owner, images.notna())
        kept &= ~base_rows
    keep = {name: values for name, values in (columns.keep or {}).items() if columns.for_training or table.find(name)}
    met, reasons, notes = choices_met(table, keep), dict(left_out), []
    for name, values in keep.items():
        is_chosen = pd.concat([met[name, value] for value in values], axis=1).any(axis=1)
        reasons[f"not chosen by --keep {name}"] = ~is_chosen
    for reason, unwanted in reasons.items():
        notes.append(("images", reason, list(images[kept & unwanted].dropna())))
        kept &= ~unwanted
    nameless = kept & images.isna() & lesion_ids(table, columns).isna()
    places = [f"row {row}" if table.places is None else table.place(row) for row in nameless.index[nameless]]
    notes.append(("rows", "it names no image", places))
    return Selection(table.where(kept & ~nameless), notes, frozenset(own for own, rows in met.items() if rows.any()))


def lesion_ids(table: Table, columns: Request) -> pd.Series:
    if not columns.lesion or columns.lesion == (NONE,):
        return pd.Series(index=table.frame.index, dtype="str")
    return joint_ids(table, list(columns.lesion))


def choices_met(table: Table, keep: Choices) -> dict[tuple[str, str], pd.Series]:
    """For each column and value of `--keep`, the rows that have it, however it is spelt."""
    met: dict[tuple[str, str], pd.Series] = {}
    for name, values in keep.items():
        both = pd.concat([table[name], pd.Series(values, dtype="str")], ignore_index=True)
        meanings = parse.plain(parse.whole_numbers(both).mask(parse.blank(both))).fillna("")
        column = meanings[: len(table.frame)].set_axis(table.frame.index)
        met |= {(name, value): column == wanted for value, wanted in zip(values, meanings[len(column) :], strict=True)}
    return met


def with_base_rows(table: Table, owner: list[str], has_image: pd.Series) -> tuple[Table, pd.Series]:
    """A patient's or a lesion's row with no picture gives the columns that no row with a picture has.

    Also returns the rows that served so."""
    served = pd.Series(False, table.frame.index)
    if not owner or has_image.all():
        return table, served
    owners = joint_ids(table, owner)
    for position, (name, column) in enumerate(table.frame.items()):
        if (column[has_image] == "").all() and (column != "").any():
            given = column[column != ""].groupby(owners)
            values = owners.map(given.first()[given.nunique() == 1]).astype("str")
            frame = table.frame.copy()
            frame.isetitem(position, values.fillna(column).rename(name))
            table = table.with_frame(frame)
            served |= (column != "") & owners.isin(owners[has_image].dropna())
    return table, served


def joint_ids(table: Table, columns: list[str]) -> pd.Series:
    first, *rest = (parse.ids(table, column) for column in columns)
    return first.str.cat(rest, sep="/") if rest else first


def carried_down(ids: pd.Series, cells_as_typed: pd.Series) -> pd.Series:
    """Merged cells saved as CSV leave each id on its first row alone. If that may be so, the empty cells take the id
    above them. For folds this is safe even where it is wrong."""
    empty = cells_as_typed == ""
    longest = empty.groupby((~empty).cumsum()).sum().max()
    if empty.mean() < 0.2 or empty.iloc[0] or longest > MOST_DITTOS or not ids.dropna().is_unique:
        return ids
    return ids.groupby((~empty).cumsum()).transform("first")


def split(table: Table, column: str) -> tuple[pd.Series, pd.Series]:
    """Which rows are the test set, and the user's own folds for the rest."""
    table.filled(column)
    values = parse.folded(parse.whole_numbers(table[column]))
    test, training = values.isin(TEST_WORDS), values.isin(TRAINING_WORDS)
    numbered = values.str.fullmatch(r"(fold[ _-]?)?\d+")
    table.refuse(table[column], ~(test | training | numbered), "is not train, validation, test or a fold number")
    table.refuse(table[column], numbered & training.any(), "is a fold number among train rows. Use one or the other")
    return test, values.where(numbered).str.extract(r"(\d+)", expand=False)
