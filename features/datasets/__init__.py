"""One small module per layout. A layout has `tables(folder)`, the files that mark it, and `load`."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from features import images, tables
from features.cohort import Cohort
from features.datasets import folders, table
from features.datasets.demo import draw_demo
from features.datasets.download import download_milk10k
from features.datasets.locate import tables_in
from features.datasets.request import Request
from features.errors import InputError, few

# The first that recognises a folder reads it.
NAMES = ("milk10k", "midas", "isic_archive", "ham10000", "isic_challenge", "pad_ufes")
LAYOUTS = [import_module(f"{__name__}.{name}") for name in NAMES]
DEMO = "demo"


def load(data: str | Path | None, request: Request, cache: Path) -> Cohort:
    """`data` is a folder, a table, one image, the word `milk10k`, or None for the demo."""
    if data is None:
        return replace(_load_folder(draw_demo(cache / "data" / DEMO), request), name="synthetic-demo")
    path = Path(data).expanduser()
    if str(data).casefold() == "milk10k" and not path.exists():
        path = download_milk10k(cache / "data" / "milk10k")
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data folder, a table, or the word milk10k.")
    if path.is_dir():
        return _load_folder(path, request)
    if path.suffix.lower() in images.SUFFIXES:
        return folders.load_images([path.absolute()], path.absolute().parent, request)
    if path.suffix.lower() not in tables.SUFFIXES:
        raise InputError(f"{path} is neither an image nor a table ({', '.join(tables.SUFFIXES)}). Save it as one.")
    for layout in LAYOUTS:
        if not (request.image or request.label) and path in layout.tables(path.parent):
            return layout.load(path.parent, [path], request)
    return table.load(path, request)


def _load_folder(folder: Path, request: Request) -> Cohort:
    for layout in LAYOUTS:
        if found := layout.tables(folder):
            return layout.load(folder, found, request)
    # A table beside the images may hold the patient ids, so it is never passed over for the folder names.
    found = [path for path in tables_in(folder, depth=1) if path.suffix.lower() != ".txt"]
    if len(found) > 1:
        raise InputError(f"{folder} holds several tables: {few(path.name for path in found)}. Pass the one to use.")
    return table.load(found[0], request) if found else folders.load(folder, request)
