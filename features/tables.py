"""The one reader of CSV, TSV, Excel and Parquet tables.

Every cell is read as text, so ids such as `007` and `NA` survive. `features.cells` gives cells their meaning.
"""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from features.errors import InputError, few

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
MAX_BYTES = 2 * 1024**3
ROWS_SEARCHED_FOR_HEADER = 50
INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")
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
    """Text cells, indexed by their row number in the file. An empty cell is `""`."""

    path: Path
    frame: pd.DataFrame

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
                f"{self.path} has no column '{name}'. Its columns are: {few(self.headers, 25)}. "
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
            raise InputError(f"{self.path}, row {row}, column '{column.name}': {value} {complaint}.")

    def where(self, keep: pd.Series) -> "Table":
        return Table(self.path, self.frame[keep])

    def with_column(self, name: str, values: pd.Series) -> "Table":
        """A copy with this column added, or put in place of the one of that name."""
        return Table(self.path, self.frame.assign(**{self.find(name) or name: values.fillna("")}))


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    """Read a table as people save it. `expected` column names help to tell the header from a title."""
    rows = read_rows(path)
    start = _header_position(rows, {key(name) for name in expected})
    header = rows[start][1]
    body = [(number, cells) for number, cells in rows[start + 1 :] if cells != header]
    if not body:
        raise InputError(f"{path} has a header and no rows.")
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
    return Table(path, frame.loc[:, frame.columns != ""])


def read_rows(path: Path) -> Rows:
    """The rows that hold anything, with their numbers and with stray spaces removed."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1024**3} GB, the limit for a table. Remove unused columns.")
    read = {".xlsx": _excel_rows, ".parquet": _parquet_rows}.get(path.suffix.lower(), _text_rows)
    try:
        rows = [(number, [tidy(cell) for cell in cells]) for number, cells in enumerate(read(path), start=1)]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from error
    except (OSError, ValueError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Save it again as CSV or .xlsx.") from error
    rows = [(number, cells) for number, cells in rows if any(cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def tidy(cell: str) -> str:
    text = " ".join(INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).split())
    return text[1:] if text.startswith(GUARDED) else text


def _text_rows(path: Path) -> Iterable[Sequence[str]]:
    text = path.read_text(encoding="utf-8-sig")

    def split(separator: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)

    def fit(separator: str) -> tuple[int, int]:
        # The true separator gives the header and the rows one width; decimal commas leave the header out.
        try:
            widths = Counter(len(cells) for cells in islice(split(separator), 200) if len(cells) > 1)
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    rows = list(split(max(",;\t|", key=fit)))
    if text.count('"') % 2 and any("\n" in cell for cells in rows for cell in cells):
        raise ValueError("a quotation mark is opened and never closed")
    return rows


def _excel_rows(path: Path) -> Iterable[Sequence[str]]:
    sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
    return sheet.to_numpy().tolist()


def _parquet_rows(path: Path) -> Iterable[Sequence[str]]:
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=frame.index.names == [None]).convert_dtypes()
    return [list(map(str, frame.columns)), *frame.astype("string").fillna("").to_numpy().tolist()]


def _header_position(rows: Rows, expected: set[str]) -> int:
    """The first row that names the most expected columns; failing that, the first that is mostly filled."""
    top = [cells for _, cells in rows[:ROWS_SEARCHED_FOR_HEADER]]
    filled = [sum(map(bool, cells)) for cells in top]
    scores = [
        (count > max(filled) / 2, len(expected & set(map(key, cells))))
        for cells, count in zip(top, filled, strict=True)
    ]
    return scores.index(max(scores))
