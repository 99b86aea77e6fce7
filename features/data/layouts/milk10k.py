"""ISIC MILK10k, in the challenge's layout or the archive's."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data import tasks
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.columns import NONE
from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.gather import marked, stacked
from dermprobe.features.data.reading.inventory import Inventory
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import numbers
from dermprobe.features.data.tables.table import Table

CREDIT = "MILK10k, by the MILK study team (doi:10.34970/648456), under CC BY-NC 4.0."
CLASSES = ("AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC")
MALIGNANT = ("BCC", "MAL_OTH", "MEL", "SCCKA")
CONCEPTS = (
    "MONET_ulceration_crust",
    "MONET_hair",
    "MONET_vasculature_vessels",
    "MONET_erythema",
    "MONET_pigmented",
    "MONET_gel_water_drop_fluid_dermoscopy_liquid",
    "MONET_skin_markings_pen_ink_purple_pen",
)
# `image_manipulation` is a shortcut to the label, and every Supplement column follows from it.
COLUMNS = Request(
    image=("isic_id",),
    label="diagnosis",
    lesion=("lesion_id",),
    view="image_type",
    metadata=("age_approx", "sex", "skin_tone_class", "site"),
)
METADATA = "milk10k_training_metadata|training_input"
TRUTH = "milk10k_training_groundtruth|training_gt"
SUPPLEMENT = "milk10k_training_supplement|training_supp"
TEST = "milk10k_test_metadata"
DRAWN_MARK = "SYNTHETIC.txt"

IN_SITU = "carcinoma in situ"
TASKS = tasks.usual(CLASSES, [*MALIGNANT, IN_SITU], "MEL")
SEVEN = ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc")
TASKS["7-class"] = tasks.Task(SEVEN, {name.upper(): name for name in SEVEN} | {"SCCKA": "akiec"})


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    return inventory.named("|".join((METADATA, TRUTH, SUPPLEMENT, TEST)), among=among)


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    columns, test = request.over(COLUMNS), inventory.optional(TEST)
    if test and not request.for_training and (request.hints or not inventory.named(METADATA)):
        # A saved run is asked about a challenge's test lesions, not those that it learned from.
        table, columns = test, replace(columns, label=None)
    else:
        table = inventory.required(METADATA, "MILK10k_Training_Metadata.csv")
        for name in {columns.view, *(columns.metadata or ()), *CONCEPTS} - {None, NONE} if request.for_training else ():
            table[str(name)]  # The test table must not hide that the training one lacks a column.
        table = _with_diagnoses(inventory, table, columns.task)
        table = stacked(marked(table, "training"), marked(test, "test")) if test else table
    part = from_table(inventory.name, table, columns, Finder(inventory), request.tasks_of(COLUMNS, TASKS), CONCEPTS)
    is_drawn = (inventory.root / DRAWN_MARK).exists()
    if request.for_training:
        part = replace(part, cohort=_with_subtypes(inventory, part.cohort))
    return part.described("MILK10k", "" if is_drawn else CREDIT, synthetic=is_drawn)


def _with_subtypes(inventory: Inventory, cohort: Cohort) -> Cohort:
    """A run does without the Supplement if it is absent or unusable."""
    try:
        subtypes = _full_diagnoses(inventory.required(SUPPLEMENT, ""), cohort.images["image"])
    except InputError:
        unused = ["diagnosis_full"] if inventory.named(SUPPLEMENT) else []
        return cohort.noting("columns", "the Supplement does not give it, so no finer diagnosis is learned", unused)
    return replace(cohort, lesions=cohort.lesions.assign(subtype=subtypes.groupby(cohort.images["lesion_id"]).first()))


def _full_diagnoses(supplement: Table, images: pd.Series) -> pd.Series:
    full = supplement["diagnosis_full"].str.casefold().groupby(supplement["isic_id"].str.casefold()).first()
    return images.str.casefold().map(full).astype("str")


def _with_diagnoses(inventory: Inventory, table: Table, task: str | None) -> Table:
    truth = inventory.required(TRUTH, "MILK10k_Training_GroundTruth.csv")
    table = replace(table, origins=table.origins + truth.origins)
    ids = truth.filled("lesion_id").str.casefold()
    labels = numbers.one_hot(truth, list(CLASSES))
    truth.refuse(truth["lesion_id"], labels.isna(), "needs a 1 in exactly one class column")
    truth.refuse(truth["lesion_id"], labels.groupby(ids).transform("nunique") > 1, "is listed with two labels")
    lesions = table.filled("lesion_id").str.casefold()
    truth.refuse(truth["lesion_id"], ~ids.isin(lesions), f"has no row in {table.path.name}. Use matching tables")
    table.refuse(table["lesion_id"], ~lesions.isin(ids), f"has no row in {truth.path.name}. Use matching tables")
    diagnoses = lesions.map(labels.groupby(ids).first())
    if (task or "").casefold() != "malignant":
        return table.with_column("diagnosis", diagnoses)
    # AKIEC mixes actinic keratosis with carcinoma in situ, and only the second is malignant.
    supplement = inventory.required(SUPPLEMENT, "MILK10k_Training_Supplement.csv")
    detail = _full_diagnoses(supplement, table["isic_id"])
    mixed = diagnoses == "AKIEC"
    table.refuse(table["isic_id"], mixed & detail.isna(), f"has no row in {supplement.path.name}")
    return table.with_column("diagnosis", diagnoses.mask(mixed & detail.str.contains(IN_SITU), IN_SITU))
