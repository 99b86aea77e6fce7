"""Pictures with no table: one subfolder per class, or loose pictures to predict on."""

import re
from contextlib import suppress
from dataclasses import replace

import pandas as pd
from PIL import Image

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import UNNAMED_VIEW, Source
from dermprobe.features.data.pictures.images import MAX_PIXELS
from dermprobe.features.data.reading.columns import NONE
from dermprobe.features.data.reading.finder import Finder, identity
from dermprobe.features.data.reading.gather import TEST_WORDS, TRAINING_WORDS
from dermprobe.features.data.reading.inventory import UNREAD_TABLES, Inventory, is_companion
from dermprobe.features.data.reading.part import Part, from_table, view_name
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables.table import Table, tidy

SPLIT_FOLDER = rf"(?i)(?:.*[ _-])?({'|'.join(TRAINING_WORDS + TEST_WORDS)})(?:[ _-]?(?:set|data|images|input))?"
# Folders that only divide a download, or say what kind of file they hold.
NO_CLASS = r"(?i)(.*[ _-])?(images?|imgs?|photos?|pictures?|jpe?g|png|dicom|(part|batch|fold|shard)[ _-]?\d+)"
MOST_COLOURS_IN_A_MASK = 8
# With fewer, the subfolders of a class are more likely kinds of it than patients.
FEWEST_PATIENT_FOLDERS = 10


def load(inventory: Inventory, request: Request) -> Part:
    root = inventory.root
    if not inventory.pictures:
        held = [*inventory.containers, *inventory.unread]
        cure = (
            f"Unpack or convert {abbreviate(path.name for path in held)}, or add a table" if held else "Check the path"
        )
        raise InputError(f"{root} holds no images and no table that names any. {cure}.")
    unread = [inventory.relative(path) for path in inventory.unread if path.suffix.lower() in UNREAD_TABLES]
    if unread and request.for_training:
        raise InputError(
            f"{abbreviate(unread)} may hold labels or patients, but cannot be read. Save it as .xlsx or CSV."
        )
    named = (
        request.image,
        request.hospital,
        request.subgroups,
        request.label,
        request.lesion,
        request.metadata,
        request.split,
        request.scores,
        request.group,
    )
    if request.for_training and any(name not in (None, NONE, (NONE,), "folder") for name in named):
        raise InputError(f"{root} has no table, so there are no columns to name. Pass a table, or drop those options.")
    names = pd.Series(_photographs(inventory), dtype="str")
    frame = read_paths(names).assign(image=names)
    has_classes = bool((frame["label"] != "").all())
    if request.for_training:
        _refuse_classless(inventory, frame[(frame["split"] != "test") | (frame["label"] != "")])
    columns = Request(
        image=("image",),
        label="label" if request.for_training or has_classes else None,
        split="split" if frame["split"].any() and request.split != NONE else None,
        group="subfolder" if frame["subfolder"].any() and request.group != NONE else None,
        keep=request.keep,
        purpose=request.purpose,
    )
    view = view_name(request.view or UNNAMED_VIEW)
    part = from_table(inventory.name, Table(root, frame), columns, Finder(inventory), only_view=view)
    sources = [Source("label", "the folders' names; to give patients too, add a table")] * bool(columns.label)
    sources += [Source("split", "the folders' names", "--split none")] * bool(columns.split)
    sources += [Source("group", "the subfolders of each class", "--group none")] * bool(columns.group)
    return replace(part, cohort=replace(part.cohort, sources=(*sources, Source("view", view, "--view"))))


def read_paths(names: pd.Series) -> pd.DataFrame:
    """What each picture's folders say: its `split`, its `label`, and the `subfolder` of its class."""
    rows = []
    for name in names:
        folders = [tidy(folder) for folder in name.split("/")[:-1]]
        words = [found[1].casefold() for folder in folders if (found := re.fullmatch(SPLIT_FOLDER, folder))]
        split = "" if not words else "test" if words[-1] in TEST_WORDS else "train"
        rows.append((split, [folder for folder in folders if not re.fullmatch(SPLIT_FOLDER, folder)]))
    paths = [path for _, path in rows]
    # A wrapper is a folder that all the pictures lie in, as unzipping gives.
    while _is_wrapper({path[0] for path in paths if path}, paths):
        paths = [path[1:] for path in paths]
    paths = [[folder for folder in path if not re.fullmatch(NO_CLASS, folder)] for path in paths]
    frame = pd.DataFrame(
        {
            "split": [split for split, _ in rows],
            "label": [path[0] if path else "" for path in paths],
            "subfolder": [path[1] if path[1:] else "" for path in paths],
        },
        names.index,
        dtype="str",
    )
    if frame["split"].nunique() == 1:
        frame["split"] = ""
    elif (frame["split"] != "").any():
        frame["split"] = frame["split"].replace("", "train")
    return frame if frame["subfolder"].nunique() >= FEWEST_PATIENT_FOLDERS else frame.assign(subfolder="")


def _is_wrapper(tops: set[str], paths: list[list[str]]) -> bool:
    return len(tops) == 1 and any(len(path) > 1 for path in paths)


def _refuse_classless(inventory: Inventory, frame: pd.DataFrame) -> None:
    loose = frame["image"][frame["label"] == ""]
    if len(loose):
        passed_over = abbreviate(inventory.relative(path) for path in inventory.tables if path.suffix)
        raise InputError(
            f"{inventory.root} has no table that names its images{f' ({passed_over} does not)' * bool(passed_over)}, "
            f"and these lie in no class's subfolder: {abbreviate(loose)}. "
            "Add a table with the columns image and label, or make one subfolder for each class."
        )


def _photographs(inventory: Inventory) -> list[str]:
    """Without the masks: those named so, and those of a few flat colours that are named after another picture."""
    names = [name for name in inventory.pictures if not is_companion(name)] or list(inventory.pictures)
    counts = pd.Series(map(identity, names)).value_counts().to_dict()
    for name in names:
        own = identity(name)
        starts = [own[: mark.start()] for mark in re.finditer(r"[ _.-]", own)]
        if (counts[own] > 1 or any(start in counts for start in starts)) and _is_flat(inventory.pictures[name]):
            inventory.masks.add(inventory.pictures[name])
    return [name for name in names if inventory.pictures[name] not in inventory.masks]


def _is_flat(path: str) -> bool:
    # Whatever is wrong with the file is said when it is decoded.
    with suppress(Exception), Image.open(path, formats=["PNG", "BMP", "TIFF", "GIF"]) as image:
        return image.width * image.height <= MAX_PIXELS and image.getcolors(MOST_COLOURS_IN_A_MASK) is not None
    return False
