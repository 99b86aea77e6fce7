"""The ISIC challenges of 2018, 2019, 2020 and 2024, from the challenge's site or from Kaggle."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.gather import joined, marked, renamed, stacked
from dermprobe.features.data.reading.inventory import Inventory, only
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import numbers
from dermprobe.features.data.tables.table import Table, key
from dermprobe.features.data.tasks import Task, usual

CREDIT = "ISIC challenge data, under CC BY-NC 4.0. The challenge's page names the contributors to credit."
YEAR = r"isic_?20(18|19|20|24)(_task3)?"
TRUTH = r"groundtruth(_v2)?"
EXTRAS = ("metadata", "lesiongroupings", "supplement")
# Kaggle's tables have plain names, and are known by their columns.
KAGGLE = {"train": ("image_name", "benign_malignant", "target"), "train_metadata": ("isic_id", "patient_id", "target")}
IMAGE = ("image", "image_name", "isic_id")
# The test tables of 2020 have other headers than the training one.
SYNONYMS = {"patient": "patient_id", "anatom_site_general": "anatom_site_general_challenge"}
FACTS = ("age_approx", "sex", "anatom_site_general", "anatom_site_general_challenge", "clin_size_long_diam_mm")
MALIGNANT = ("MEL", "BCC", "SCC", "AKIEC")
NOT_CLASSES = ("score_weight", "validation_weight")
GROUPINGS = "ISIC2018_Task3_Training_LesionGroupings.csv"


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    kaggle = [path for name, columns in KAGGLE.items() for path in inventory.named(name, columns, among)]
    return inventory.named(f"{YEAR}_training_{TRUTH}", among=among) or kaggle


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    path = only(found)
    training = inventory.read(path)
    image, target = str(training.find(*IMAGE)), training.find("target", "malignant")
    classes = [] if target else _class_columns(training)
    year = key(path.stem).partition("_training")[0]
    is_2024 = key(image) == "isic_id"
    if key(path.stem) in KAGGLE:
        parts = {"training": training, "test": inventory.optional(key(path.stem).replace("train", "test"))}
    else:
        parts = {"training": _with_extras(inventory, training, f"{year}_training", classes)}
        for word in ("validation", "test"):
            parts[word] = _with_extras(
                inventory, inventory.optional(f"{year}_{word}_{TRUTH}"), f"{year}_{word}", classes
            )
    first = parts["training"] or training
    table = reduce(stacked, (marked(_like(part, first), word) for word, part in parts.items() if part))

    lesion = table.find("lesion_id")
    defaults = Request(
        image=(image,),
        label=target or "label",
        lesion=(lesion,) if lesion else None,
        group=table.find("patient_id"),
        hospital=table.find("attribution"),
        metadata=tuple(name for name in FACTS if first.find(name)),
    )
    if target:
        no, yes = ("benign", "malignant") if is_2024 else ("other", "melanoma")
        tasks = {yes: Task((no, yes), {"0": no, "1": yes})}
    else:
        tasks = usual(tuple(classes), [name for name in classes if name.upper() in MALIGNANT], "MEL")
    columns, view = request.over(defaults), "clinical" if is_2024 else "dermoscopic"
    part = from_table(inventory.name, table, columns, Finder(inventory), request.tasks_of(defaults, tasks), (), view)
    cautions = {}
    if classes and not columns.lesion:
        needed = GROUPINGS if "2018" in year else "ISIC_2019_Training_Metadata.csv"
        cautions["Lesions kept whole"] = (
            f"This data set shows many lesions several times, and only {needed} says which. Put it in the folder. "
            "Without it, one lesion's pictures may be in several folds, and the scores too high."
        )
    return part.described("an ISIC challenge", CREDIT, cautions=cautions)


def _with_extras(inventory: Inventory, truth: Table | None, prefix: str, classes: list[str]) -> Table | None:
    """One part's labels, if it has any, with the other tables about its pictures."""
    if truth and classes:
        truth = truth.with_column("label", numbers.one_hot(truth, _class_columns(truth)))
    paths = [only(found) for name in EXTRAS if (found := inventory.named(f"{prefix}_{name}"))]
    paths += [path for path in inventory.named("metadata") if key(path.parent.name) == f"{prefix}_input"]
    for extras in map(inventory.read, paths):
        truth = _joined(truth, extras) if truth else extras
    return truth


def _class_columns(truth: Table) -> list[str]:
    ticks = truth.frame.apply(numbers.marks)
    ticks = ticks.loc[:, (ticks.notna().mean() > 0.5) & ((truth.frame != "").mean() > 0.5)]
    # Beside classes that vary, a column that is ticked in every row is a remark, such as "checked".
    is_remark = (ticks == 1).all() & (ticks.nunique() > 1).any()
    return [str(header) for header in ticks.columns[~is_remark] if key(header) not in NOT_CLASSES]


def _like(table: Table, training: Table) -> Table:
    names = {str(table.find(*IMAGE)): str(training.find(*IMAGE))}
    names |= {old: new for old, new in SYNONYMS.items() if training.find(new) and not table.find(new)}
    return renamed(table, names)


def _joined(truth: Table, extras: Table) -> Table:
    def plain(table: Table) -> pd.Series:
        return table[table.find(*IMAGE) or IMAGE[0]].str.casefold().str.removesuffix("_downsampled")

    image = truth[str(truth.find(*IMAGE))]
    truth.refuse(image, ~plain(truth).isin(plain(extras)), f"has no row in {extras.path.name}. Use matching tables")
    return replace(joined(truth, _like(extras, truth), plain(truth), plain(extras)), part=None)
