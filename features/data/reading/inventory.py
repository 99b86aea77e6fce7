"""Every picture and table under a data folder, and which of them have been used."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from dermprobe.features.cache.store import Store
from dermprobe.features.common import ledger
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.common.files import walk
from dermprobe.features.data.pictures import containers
from dermprobe.features.data.pictures.images import has_picture_suffix
from dermprobe.features.data.tables import formats
from dermprobe.features.data.tables.table import Table, best_sheet, key, read_tables

# They look like data, so they are counted, but nothing here reads them.
UNREAD_TABLES = {".ods", ".xlsb", ".numbers", ".sav", ".dta", ".rds", ".feather", ".arrow"}
UNREAD = UNREAD_TABLES | {".zip", ".7z", ".rar", ".tar", ".gz", ".pdf", ".svg", ".eps", ".mat"}
UNREAD |= {".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".jxl", ".svs", ".ndpi", ".tfrec", ".npy"}
COMPANION = re.compile(
    r"(^|_)(masks?|seg|segmentations?|superpixels?|gt|ground_?truth|roi|overlays?|thumbs?|thumbnails?)\d*($|_)"
)
PROSE = re.compile(r"(^|_)(read_?me|licen[cs]e|attribution|citation|synthetic|requirements)($|_)")


def is_companion(name: str) -> bool:
    """Whether a picture's path, or a column's header, says that it goes with a photograph and is not one."""
    return bool(COMPANION.search(key(name)))


class Inventory:
    """`pictures` gives each picture's file by its path from `root`. `expected` names help to find tables' headers."""

    def __init__(self, root: Path, store: Store, expected: Iterable[str] = (), elsewhere: Iterable[Path] = ()) -> None:
        self.root, self.store, self.expected = Path(os.path.abspath(root)), store, list(expected)
        self.pictures: dict[str, str] = {}
        self.tables: list[Path] = []
        self.containers: list[Path] = []
        self.unread: list[Path] = []
        self.used: set[str] = set()
        self.spare_sheets: list[str] = []
        self.masks: set[str] = set()
        self._sheets: dict[Path, dict[str, Table]] = {}
        self._skipped = [Path(os.path.abspath(path)) for path in (store.root, *elsewhere)]

    @property
    def name(self) -> str:
        return self.root.resolve().name

    def listed(self, paths: Iterable[Path] | None = None) -> "Inventory":
        """Fills the lists, from these files or from all under the root."""
        for path in self.users_files() if paths is None else paths:
            suffix = path.suffix.lower()
            if has_picture_suffix(path.name) or (not suffix and _is_dicom(path)):
                self.pictures[self.relative(path)] = str(path)
            elif suffix in UNREAD:
                self.unread.append(path)
            elif (suffix in formats.SUFFIXES or not suffix) and not PROSE.search(key(path.stem)):
                self.tables.append(path)
            if suffix in containers.SUFFIXES:
                self.containers.append(path)
        return self

    def users_files(self) -> list[Path]:
        """Without the cache and earlier runs, whose pictures and tables are ours."""
        paths = list(walk(self.root))
        runs = [folder for folder in {path.parent for path in paths} if (folder / ledger.LEDGER).exists()]
        inside = [path for path in (*self._skipped, *runs) if self.root in path.parents]
        inside += ledger.files(self.root)
        starts = tuple(f"{path}{os.sep}" for path in inside)
        return [path for path in paths if not f"{path}{os.sep}".startswith(starts)]

    def relative(self, path: str | Path) -> str:
        return str(path).removeprefix(os.path.join(self.root, "")).replace(os.sep, "/")

    @cached_property
    def packed(self) -> dict[Path, dict[str, str]]:
        """The pictures inside each Parquet or HDF5 file."""
        return {path: containers.unpack(path, self.store) for path in self.containers}

    def sheets(self, path: Path) -> dict[str, Table]:
        if path not in self._sheets:
            self._sheets[path] = read_tables(path, self.expected)
        return self._sheets[path]

    def read(self, path: Path) -> Table:
        self.used.add(str(path))
        return best_sheet(self.sheets(path), self.expected)

    def named(self, pattern: str, columns: tuple[str, ...] = (), among: Iterable[Path] | None = None) -> list[Path]:
        """The tables nearest the top whose name, as a `key`, matches the pattern, and that have these columns."""
        found = [path for path in (self.tables if among is None else among) if re.fullmatch(pattern, key(path.stem))]
        if columns:
            found = [path for path in found if all(map(best_sheet(self.sheets(path), columns).find, columns))]
        top = min((len(path.parts) for path in found), default=0)
        return [path for path in found if len(path.parts) == top]

    def optional(self, pattern: str) -> Table | None:
        found = self.named(pattern)
        return self.read(only(found)) if found else None

    def required(self, pattern: str, usual_name: str) -> Table:
        table = self.optional(pattern)
        if table is None:
            raise InputError(f"{self.root} lacks the table {usual_name}. Put it there, beside the other tables.")
        return table

    def holds_used_pictures(self, container: Path) -> bool:
        return "packed" in vars(self) and not self.used.isdisjoint(self.packed.get(container, {}).values())

    def unused(self, used: set[str]) -> dict[str, list[str]]:
        """By reason, the files that look like data and are not among the `used`."""
        pictures = [path for path in self.pictures.values() if path not in used]
        for container in filter(self.holds_used_pictures, self.containers):
            pictures += [name for name, path in self.packed[container].items() if path not in used]
        masks = {path for path in pictures if is_companion(self.relative(path))} | (self.masks - used)
        others = {
            str(path) for path in (*self.tables, *self.containers) if path.suffix and not self.holds_used_pictures(path)
        }
        return {
            "a mask or another companion of a picture": sorted(masks),
            "a picture that no row names": [path for path in pictures if path not in masks],
            "a table that was not used": sorted(others - used) + self.spare_sheets,
            "an archive, or a format that cannot be read": list(map(str, self.unread)),
        }


def only(found: list[Path]) -> Path:
    """The one table meant. Of the same table in several formats, the first in `SUFFIXES` is taken."""
    if len({path.with_suffix("") for path in found}) > 1:
        raise InputError(f"There are several tables for one purpose: {abbreviate(found)}. Pass the one to use.")
    return min(found, key=lambda path: (*formats.SUFFIXES, "").index(path.suffix.lower()))


def _is_dicom(path: Path) -> bool:
    """Scanners write DICOM files with no extension."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
