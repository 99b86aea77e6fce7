"""Images with no table: one subfolder per class, or loose images to predict on."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from features.cohort import UNNAMED_VIEW, Cohort
from features.datasets.columns import NONE
from features.datasets.finder import Finder, images_under
from features.datasets.request import Request
from features.datasets.table import TEST_WORDS, TRAINING_WORDS, from_table, view_name
from features.errors import InputError, few
from features.tables import Table, tidy


def load(folder: Path, request: Request) -> Cohort:
    root = folder.absolute()
    paths = images_under(root)
    if not paths:
        raise InputError(f"{folder} holds no images and no table. Check the path.")
    return load_images(paths, root, request)


def load_images(paths: list[Path], root: Path, request: Request) -> Cohort:
    named = (
        request.image,
        request.label,
        request.lesion,
        request.metadata,
        request.split,
        request.scores,
        request.group,
    )
    if request.for_training and any(name not in (None, NONE) for name in named):
        raise InputError(f"{root} has no table, so there are no columns to name. Pass a table, or drop those options.")
    names = [path.relative_to(root) for path in paths]
    frame = pd.DataFrame({"image": [name.as_posix() for name in names]}, dtype="str")
    columns = Request(task=request.task, image=("image",), purpose=request.purpose)
    if request.for_training or (request.purpose == "test" and all(len(name.parts) > 1 for name in names)):
        is_split = all(name.parts[0].casefold() in TRAINING_WORDS + TEST_WORDS for name in names)
        if loose := [name for name in names if len(name.parts) < 2 + is_split]:
            raise InputError(
                f"{root} has no table, and these images lie in no class's subfolder: {few(loose)}. "
                "Add a table with the columns image and label, or make one subfolder for each class."
            )
        frame["label"] = [tidy(name.parts[int(is_split)]) for name in names]
        frame["split"] = [name.parts[0] for name in names]
        columns = replace(columns, label="label", split="split" if is_split else None)
    view = view_name(request.view or UNNAMED_VIEW)
    return from_table(root.resolve().name, Table(root, frame), columns, Finder(root), only_view=view)
