"""The one reader of tables: it finds the sheet and the header.

Every cell is read as text, so ids such as `007` and `NA` survive. `dermprobe.features.data.tables.parse` gives cells
their meaning.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.pictures.images import has_picture_suffix
from dermprobe.features.data.tables.formats import packed_columns, read_sheets

ROWS_SEARCHED_FOR_HEADER = 50
INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")
# What people put under a header, and in the first cell of the rows under a table.
UNIT = re.compile(r"[-–—: ]*|\(.*\)|\[\w+\]")
FOOTER = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average):?|```")
# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@")
GUARDED = tuple(f"'{start}" for start in FORMULA_STARTS)

Rows = list[tuple[int, list[str]]]


def key(name: str) -> str:
    """A name without its case, spacing and punctuation: `Lesion ID` and `lesion_id` are one column."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_") or name


def _squeezed(name: str) -> str:
    return key(name).replace("_", "")


@dataclass(frozen=True)
class Table:
    """Text cells, indexed by their row number in the file. An empty cell is `""`.

    origins: the sheets or files that it was made of, for people to read.
    places: where each row stands, if the table was made of several.
    part: `training` or `test` for each row, where a file's or a sheet's name says so.
    packed: the columns that stand for pictures inside the file.
    """

    path: Path
    frame: pd.DataFrame
    origins: tuple[str, ...] = ()
    places: pd.Series | None = None
    part: pd.Series | None = None
    packed: tuple[str, ...] = ()
    has_header: bool = True

    @property
    def headers(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, *names: str) -> str | None:
        """The header, as the file spells it, of the first of these columns that the table has."""
        for name in names:
            matches = [header for header in self.headers if _squeezed(header) == _squeezed(name)]
            if len(matches) > 1:
                raise InputError(f"{self.path} has more than one column named '{name}'. Rename or remove one.")
            if matches:
                return matches[0]
        return None

    def __getitem__(self, name: str) -> pd.Series:
        header = self.find(name)
        if header is None:
            raise InputError(
                f"{self.path} has no column '{name}'. Its columns are: {abbreviate(self.headers, 25)}. "
                "Add the column, or correct its name."
            )
        return self.frame[header]

    def filled(self, name: str) -> pd.Series:
        """A column that must have a value in every row."""
        column = self[name]
        self.refuse(column, column == "", "is empty. Fill it in, or delete the row")
        return column

    def refuse(self, column: pd.Series, wrong: pd.Series, complaint: str) -> None:
        """Stop at the first wrong cell, naming its file, row and column."""
        if wrong.any():
            row = wrong.idxmax()
            value = f"'{column[row]}'" if column[row] else "the cell"
            raise InputError(f"{self.place(row)}, column '{column.name}': {value} {complaint}.")

    def place(self, row: int) -> str:
        return f"{self.path}, row {row}" if self.places is None else self.places[row]

    def row_places(self) -> pd.Series:
        rows = self.frame.index
        return f"{self.path}, row " + rows.to_series().astype("str") if self.places is None else self.places[rows]

    def with_frame(self, frame: pd.DataFrame) -> "Table":
        return replace(self, frame=frame)

    def where(self, keep: pd.Series) -> "Table":
        return replace(self, frame=self.frame[keep])

    def with_column(self, name: str, values: pd.Series) -> "Table":
        """A copy with this column added, or put in place of the one of that name."""
        return replace(self, frame=self.frame.assign(**{self.find(name) or name: values.fillna("")}))


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    names = list(expected)
    return best_sheet(read_tables(path, names), names)


def best_sheet(sheets: dict[str, Table], expected: Iterable[str]) -> Table:
    """The one that has the most `expected` columns, and then the most rows."""
    names = _keys(expected)
    return max(sheets.values(), key=lambda table: (len(names & _keys(table.headers)), len(table.frame)))


def read_tables(path: Path, expected: Iterable[str] = ()) -> dict[str, Table]:
    return tables_of(path, read_rows(path), expected)


def tables_of(path: Path, sheets: dict[str, Rows], expected: Iterable[str]) -> dict[str, Table]:
    """Each sheet's table, as people save it. `expected` column names help to tell the header from a title."""
    names = _keys(expected)
    tables = {}
    for sheet, rows in sheets.items():
        table = _table_of(path, rows, names)
        where = f", sheet '{sheet}'" if len(sheets) > 1 else ""
        places = f"{path}{where}, row " + table.frame.index.to_series().astype("str") if where else None
        if len(table.frame):
            tables[sheet] = replace(table, origins=(path.name + where,), places=places, packed=packed_columns(path))
    if not tables:
        raise InputError(f"{path} has a header and no rows.")
    return tables


def tidy(cell: str) -> str:
    if cell.isalnum() and cell.isascii():
        return cell
    text = " ".join(INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).split())
    return text[1:] if text.startswith(GUARDED) else text


def _keys(names: Iterable[str]) -> set[str]:
    """Numbers are left out: rows of data hold them too."""
    return {_squeezed(name) for name in names if re.search(r"[^\W\d_]", name)}


def read_rows(path: Path) -> dict[str, Rows]:
    """Each sheet's rows that hold anything, with their numbers and without stray spaces."""
    sheets = {}
    for name, rows in read_sheets(path).items():
        tidied = (list(map(tidy, cells)) for cells in rows)
        if filled := [(number, cells) for number, cells in enumerate(tidied, start=1) if any(cells)]:
            sheets[name] = filled
    if not sheets:
        raise InputError(f"{path} is empty.")
    return sheets


def _table_of(path: Path, rows: Rows, expected: set[str]) -> Table:
    top = [cells for _, cells in rows[:ROWS_SEARCHED_FOR_HEADER]]
    start = _header_position(top, expected)
    header = top[start]
    has_header = not _is_data(header, top[start + 1 :])
    if not has_header:
        header = [f"column {number}" for number in range(1, max(map(len, top[start:])) + 1)]
    body = [(number, cells) for number, cells in rows[start:] if cells != header]
    if body and has_header and all(UNIT.fullmatch(cell) for cell in body[0][1]):
        del body[0]
    while body and FOOTER.fullmatch(next(filter(None, body[-1][1]))):
        del body[-1]
    width = len(header)
    for number, cells in body:
        if any(cells[width:]):
            raise InputError(
                f"{path}, row {number}: there are more cells than the header's {width}. "
                "Put quotes around any cell that holds the separator."
            )
    frame = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in body],
        index=[number for number, _ in body],
        columns=header,
        dtype="str",
    )
    return Table(path, frame.loc[:, frame.columns != ""], has_header=has_header)


def _header_position(top: list[list[str]], expected: set[str]) -> int:
    """Of the rows that are mostly filled, the first that names the most expected columns. No row past the first that
    names a picture is a header."""
    filled = [sum(map(bool, cells)) for cells in top]
    scores = []
    for cells, count in zip(top, filled, strict=True):
        is_full = count > max(filled) / 2
        names_picture = is_full and any(map(has_picture_suffix, cells))
        scores.append((is_full, 0 if names_picture else len(expected & _keys(cells))))
        if names_picture:
            break
    return scores.index(max(scores))


def _is_data(first: Sequence[str], below: list[list[str]]) -> bool:
    """Whether a first row names a picture, or holds an id such as `ISIC_0000001` that is shaped like all below it."""

    def shape(cell: str) -> str:
        return re.sub(r"\d+", "0", cell)

    def is_id(place: int, cell: str) -> bool:
        alike = all(place < len(cells) and shape(cells[place]) == shape(cell) for cells in below)
        return alike and bool(below and re.search(r"\d", cell) and _keys([cell]))

    return any(has_picture_suffix(cell) or is_id(place, cell) for place, cell in enumerate(first))
