"""From a file of any table format to its sheets, as rows of text."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.limits import refuse_expansion, refuse_zip_expansion
from dermprobe.features.data.pictures import containers

# Not .ods: calamine can neither tell its merged cells nor bound its size.
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
RECORDS = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".lst", *WORKBOOKS, ".parquet", *RECORDS)
# The first that fits is taken: the library's own ranking can prefer Windows text to sound UTF-8. A longer list
# makes the library take French and Spanish for Polish.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
MAX_BYTES = 2 * 1024**3
# In a list that spaces separate, the path may hold spaces too.
PATH_FIRST = re.compile(r'^([^"]+?\.(?:jpe?g|png|tiff?|bmp|heic|dcm))(?=\s|$)', re.IGNORECASE)
BYTES_PER_CELL = 16
EXACT_IN_A_FLOAT = 2**53

Sheet = Iterable[Sequence[str]]


def read_sheets(path: Path) -> dict[str, list[Sequence[str]]]:
    """A workbook's visible sheets by name. Any other file is one sheet, with an empty name."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES and path.suffix.lower() != ".parquet":
        raise InputError(f"{path} is over {MAX_BYTES // 1024**3} GB, the limit for a table. Remove unused columns.")
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOKS:
            return _workbook(path)
        read = _parquet if suffix == ".parquet" else _records if suffix in RECORDS else _separated
        return {"": list(read(path))}
    except InputError:
        raise
    except (OSError, ValueError, csv.Error, zipfile.BadZipFile, CalamineError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Save it again as CSV or .xlsx.") from error


def packed_columns(path: Path) -> tuple[str, ...]:
    return tuple(containers.picture_columns(pq.read_schema(path))) if path.suffix.lower() == ".parquet" else ()


def text_of(value: Any) -> str:
    """A typed cell as its owner sees it."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        # Past this, a float has lost digits. The exponent shows that, where a whole number would hide it.
        return str(int(value)) if abs(value) < EXACT_IN_A_FLOAT else f"{value:.15e}"
    return str(value)


def _decoded(path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{path} is neither Unicode nor Western Windows text. Save it as 'CSV UTF-8' or as .xlsx.")
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding)))


def _separated(path: Path) -> Sheet:
    lines = io.StringIO(_decoded(path), newline=None).readlines()

    def fit(separator: str) -> tuple[int, int]:
        # The true separator gives the header and the rows one width; decimal commas leave the header out.
        try:
            rows = islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 200)
            widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    separator = max(",;\t|", key=fit)
    if not fit(separator)[0] and path.suffix.lower() != ".csv":
        lines = [PATH_FIRST.sub(r'"\1"', line.strip()) + "\n" for line in lines]
        separator = " "
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        if reader.line_num > start + 1 and _swallows_rows(lines[start : reader.line_num], separator, len(cells)):
            raise InputError(
                f"{path}, line {start + 1}: a quotation mark is opened and never closed, so the lines below it would "
                "be read as one cell. Remove it or close it."
            )
        start = reader.line_num
        yield cells


def _swallows_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether a cell that spans these lines comes from a stray quotation mark, and not from a note with line breaks."""
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return all(line.count(separator) >= max(width - 1, 1) for line in lines if line.strip())


def _records(path: Path) -> Sheet:
    """JSON lines, or one JSON list of objects."""
    text = _decoded(path).strip()
    lines = io.StringIO(text, newline=None)
    listed = text if text.startswith("[") else f"[{','.join(filter(str.strip, lines))}]"
    records = json.loads(listed)
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("it does not hold one object for each row")
    header = list(dict.fromkeys(name for record in records for name in record))
    refuse_expansion(path, BYTES_PER_CELL * len(header) * len(records))
    return [header, *([text_of(record.get(name)) for name in header] for record in records)]


def _workbook(path: Path) -> dict[str, list[Sequence[str]]]:
    if zipfile.is_zipfile(path):
        refuse_zip_expansion(path)
        refuse_expansion(path, BYTES_PER_CELL * _cells_spanned(path))
    with CalamineWorkbook.from_path(path) as book:
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        return {name: _unmerged(book.get_sheet_by_name(name, load_merged_cells=True), path) for name in names}


def _cells_spanned(path: Path) -> int:
    """calamine makes room for every cell up to a sheet's last, and ends the process if there is none."""
    spanned = 0
    with zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
            places = re.findall(rb"""r=["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""", archive.read(name))
            widths = (_column_number(letters) for letters in {letters for letters, _ in places})
            spanned += max(widths, default=0) * max((int(row) for _, row in places), default=0)
    return spanned


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - ord("A") + 1) for place, letter in enumerate(reversed(letters.upper())))


def _unmerged(sheet: CalamineSheet, path: Path) -> list[Sequence[str]]:
    """A cell merged down a column holds for each of its rows. One merged along a row is a title, and stays one cell."""
    values = sheet.to_python(skip_empty_area=False)
    rows = [list(map(text_of, row)) for row in values]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    refuse_expansion(path, sum(sum(map(len, row)) for row in rows))
    return list(rows)


def _parquet(path: Path) -> Sheet:
    metadata, schema = pq.read_metadata(path), pq.read_schema(path)
    stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    refuse_expansion(path, stored + BYTES_PER_CELL * containers.value_count(metadata))
    pictures = containers.picture_columns(schema)
    header = [name for name in schema.names if not name.startswith("__index_level_")]
    # As dictionaries, so that one long text in a million rows is measured before it is copied.
    table = pq.read_table(path, columns=[name for name in header if name not in pictures], read_dictionary=header)
    columns = {name: containers.parquet_names(path, name) for name in pictures}
    columns |= {name: list(_column_texts(table[name])) for name in table.column_names}
    refuse_expansion(path, sum(sum(map(len, column)) for column in columns.values()))
    for name, classes in _class_names(schema).items():
        columns[name] = [classes.get(cell, cell) for cell in columns[name]]
    return [header, *zip(*(columns[name] for name in header), strict=True)]


def _column_texts(column: pa.ChunkedArray) -> Iterator[str]:
    for chunk in column.chunks:
        if pa.types.is_dictionary(chunk.type):
            texts = list(map(text_of, chunk.dictionary.to_pylist()))
            yield from ("" if index is None else texts[index] for index in chunk.indices.to_pylist())
        else:
            yield from map(text_of, chunk.to_pylist())


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """Hugging Face stores classes as numbers, and their names in the file's metadata."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        name: {str(number): text for number, text in enumerate(feature["names"])}
        for name, feature in features.items()
        if name in schema.names and isinstance(feature, dict) and "names" in feature
    }
