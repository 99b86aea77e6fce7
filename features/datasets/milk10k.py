"""ISIC MILK10k, in the challenge's layout or the archive's."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from features import cells
from features.cohort import Cohort
from features.datasets import tasks
from features.datasets.finder import Finder
from features.datasets.locate import required_table, table_in, tables_in
from features.datasets.request import Request
from features.datasets.table import from_table
from features.tables import Table, read_table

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


def tables(folder: Path) -> list[Path]:
    return tables_in(folder, "|".join((METADATA, TRUTH, SUPPLEMENT, TEST)))


def load(folder: Path, found: list[Path], request: Request) -> Cohort:
    columns, find = request.over(COLUMNS), Finder(folder)

    def part(table: Table, label: str | None) -> Cohort:
        cohort = from_table(folder.resolve().name, table, replace(columns, label=label), find, TASKS, CONCEPTS)
        if (folder / DRAWN_MARK).exists():
            return replace(cohort, synthetic=True)
        return replace(cohort, credit=CREDIT)

    test_path = table_in(folder, TEST)
    test = part(read_table(test_path, CONCEPTS), None) if test_path else None
    if test and not request.for_training and (request.hints or not table_in(folder, METADATA)):
        return test  # A saved run is asked about a challenge's test lesions, not those that it learned from.
    table = read_table(required_table(folder, METADATA, "MILK10k_Training_Metadata.csv"), CONCEPTS)
    labelled = table.with_column("diagnosis", _diagnoses(folder, table, columns.task))
    training = part(labelled, columns.label or "diagnosis")
    return training.with_test(test) if test else training


def _diagnoses(folder: Path, table: Table, task: str | None) -> pd.Series:
    truth = read_table(required_table(folder, TRUTH, "MILK10k_Training_GroundTruth.csv"), CLASSES)
    ids = truth.filled("lesion_id").str.casefold()
    labels = cells.one_hot(truth, list(CLASSES))
    truth.refuse(truth["lesion_id"], labels.groupby(ids).transform("nunique") > 1, "is listed with two labels")
    lesions = table.filled("lesion_id").str.casefold()
    truth.refuse(truth["lesion_id"], ~ids.isin(lesions), f"has no row in {table.path.name}. Use matching tables")
    table.refuse(table["lesion_id"], ~lesions.isin(ids), f"has no row in {truth.path.name}. Use matching tables")
    diagnoses = lesions.map(labels.groupby(ids).first())
    if tasks.choose(TASKS, task)[0] != "malignant":
        return diagnoses
    # AKIEC mixes actinic keratosis with carcinoma in situ, and only the second is malignant.
    supplement = read_table(required_table(folder, SUPPLEMENT, "MILK10k_Training_Supplement.csv"), ["isic_id"])
    full = supplement["diagnosis_full"].groupby(supplement["isic_id"].str.casefold()).first()
    detail = table["isic_id"].str.casefold().map(full).astype("str")
    mixed = diagnoses == "AKIEC"
    table.refuse(table["isic_id"], mixed & detail.isna(), f"has no row in {supplement.path.name}")
    return diagnoses.mask(mixed & detail.str.contains(IN_SITU, case=False), IN_SITU)
