"""One small module per layout. A layout has `tables(inventory, among)`, the files that mark it, and `load`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.layouts import ham10000, isic_archive, isic_challenge, midas, milk10k, pad_ufes
from dermprobe.features.data.layouts.demo import draw_demo
from dermprobe.features.data.layouts.download import download_milk10k
from dermprobe.features.data.pictures.images import has_picture_suffix
from dermprobe.features.data.reading import columns, folders
from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.gather import gather
from dermprobe.features.data.reading.inventory import Inventory
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.reading.study import study
from dermprobe.features.data.tables import formats
from dermprobe.features.data.tables.frames import table_of_frame
from dermprobe.features.data.tables.table import Table

# The first that recognises a folder reads it.
LAYOUTS = (milk10k, midas, isic_challenge, isic_archive, ham10000, pad_ufes)
DEMO = "demo"

OneData: TypeAlias = str | Path | pd.DataFrame | Table
Data: TypeAlias = OneData | Sequence[OneData] | None


def each_of(data: Data) -> list[OneData]:
    return [data] if isinstance(data, str | Path | pd.DataFrame | Table) else list(data or ())


def load(data: Data, request: Request, cache: Path, test: Path | None = None) -> Cohort:
    """Each of `data` is a folder, a table, a DataFrame, one image or the word `milk10k`. None is the demo."""
    given = each_of(data)
    named = given or [draw_demo(cache / "data" / DEMO)]
    paths = sorted({_located(one, cache) for one in named if isinstance(one, str | Path)})
    request = replace(request, elsewhere=(*request.elsewhere, *paths, *filter(None, [test])))
    parts = _named_apart([_read(path, request, Store(cache)) for path in paths], paths)
    parts += [_from_memory(table, request, Store(cache)) for table in _tables_among(given)]
    if not given:
        parts = [replace(parts[0], cohort=replace(parts[0].cohort, name="synthetic-demo"))]
    for_test = replace(request, split=columns.NONE, purpose="test")
    testing = _read(_located(test, cache), for_test, Store(cache)) if test else None
    return study(parts, testing, request)


def _tables_among(given: list[OneData]) -> list[Table]:
    frames = [one for one in given if isinstance(one, pd.DataFrame)]
    names = [f"DataFrame-{number}" if frames[1:] else "DataFrame" for number in range(1, len(frames) + 1)]
    return [*map(table_of_frame, frames, names), *(one for one in given if isinstance(one, Table))]


def _located(data: str | Path, cache: Path) -> Path:
    path = Path(data).expanduser()
    if str(data).casefold() == "milk10k" and not path.exists():
        path = download_milk10k(cache / "data" / "milk10k")
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data folder, a table, or the word milk10k.")
    return Path(os.path.abspath(path))


def _named_apart(parts: list[Part], paths: list[Path]) -> list[Part]:
    """Several DATA called `table.csv` are told apart by the folders in which they differ."""
    if len({part.cohort.name for part in parts}) == len(parts):
        return parts
    common = os.path.commonpath(paths)
    places = [path.relative_to(common) for path in paths]
    for names in ([place.parent for place in places], places):
        if len(set(names)) == len(parts):
            break
    return [
        replace(part, cohort=replace(part.cohort, name="-".join(name.parts) or part.cohort.name))
        for part, name in zip(parts, names, strict=True)
    ]


def _read(path: Path, request: Request, store: Store) -> Part:
    given = None if path.is_dir() else path
    others = [other for other in request.elsewhere if other != path]
    inventory = Inventory(path.parent if given else path, store, columns.expected(request), others)
    if given and has_picture_suffix(path.name):
        return folders.load(inventory.listed([path]), request)
    if given and path.suffix.lower() not in (*formats.SUFFIXES, ""):
        raise InputError(
            f"{path} is neither an image nor a table ({abbreviate(formats.SUFFIXES, 20)}). Save it as one."
        )
    inventory.listed()
    for layout in () if given and (request.image or request.label) else LAYOUTS:
        if found := layout.tables(inventory, [path] if given else inventory.tables):
            return layout.load(inventory, found, request)
    find = Finder(inventory)
    table = gather(inventory, given, request, find)
    if table is None:
        return folders.load(inventory, request)
    name = table.path.stem if given or len(table.origins) == 1 else inventory.name
    return _part_of(name, table, request, find)


def _from_memory(table: Table, request: Request, store: Store) -> Part:
    """The table's folder, which for a DataFrame is the working folder, may hold much else. So it is searched only if
    the table gives no paths, and only for pictures."""
    inventory = Inventory(table.path.parent, store, elsewhere=request.elsewhere)
    cells = table.frame.head(columns.ROWS_SAMPLED).to_numpy().ravel()
    if not any(has_picture_suffix(cell) and os.path.isfile(inventory.root / cell) for cell in cells):
        inventory.listed(path for path in inventory.users_files() if has_picture_suffix(path.name))
    return _part_of(table.path.stem, table, request, Finder(inventory))


def _part_of(name: str, table: Table, request: Request, find: Finder) -> Part:
    if request.label == columns.FOLDER and not table.find(columns.FOLDER):
        table = _with_folder_labels(table, columns.complete(table, request, find), find)
    return from_table(name, table, columns.complete(table, request, find), find)


def _with_folder_labels(table: Table, request: Request, find: Finder) -> Table:
    paths = find(table[(request.image or ())[0]]).dropna().map(find.inventory.relative)
    return table.with_column(columns.FOLDER, folders.read_paths(paths)["label"].reindex(table.frame.index))
