"""Finding a layout's tables in a folder."""

import re
from pathlib import Path

from features.errors import InputError, few
from features.files import is_hidden
from features.tables import SUFFIXES, key, read_table

DEPTH = 2


def tables_in(folder: Path, pattern: str = ".*", depth: int = DEPTH) -> list[Path]:
    """The tables nearest the top of `folder` whose name, as a `key`, matches the pattern."""
    level = [folder]
    for _ in range(depth):
        entries = sorted(path for parent in level for path in parent.iterdir() if not is_hidden(path.name))
        suffixes = SUFFIXES if pattern == ".*" else (*SUFFIXES, "")
        named = [path for path in entries if path.suffix.lower() in suffixes and re.fullmatch(pattern, key(path.stem))]
        if found := [path for path in named if path.is_file()]:
            return found
        level = [path for path in entries if path.is_dir()]
        if len(level) > 50:  # A folder for each lesion: no table lies below.
            break
    return []


def tables_with(folder: Path, pattern: str, columns: tuple[str, ...]) -> list[Path]:
    """For layouts whose table has a common name, and is known by its columns."""
    found = tables_in(folder, pattern)
    return [path for path in found if all(map(read_table(path, columns).find, columns))]


def only(found: list[Path]) -> Path:
    """The one table meant. Of the same table in several formats, the first in `SUFFIXES` is taken."""
    if len({path.with_suffix("") for path in found}) > 1:
        raise InputError(f"There are several tables for one purpose: {few(found)}. Keep one of them in the folder.")
    return min(found, key=lambda path: (*SUFFIXES, "").index(path.suffix.lower()))


def table_in(folder: Path, pattern: str) -> Path | None:
    found = tables_in(folder, pattern)
    return only(found) if found else None


def required_table(folder: Path, pattern: str, usual_name: str) -> Path:
    path = table_in(folder, pattern)
    if path is None:
        raise InputError(f"{folder} lacks the table {usual_name}. Put it there, beside the other tables.")
    return path
