"""A download from the ISIC Archive. Its columns vary from export to export."""

from dataclasses import replace
from pathlib import Path

from features.cells import labels
from features.cohort import Cohort
from features.datasets.finder import Finder
from features.datasets.locate import only, tables_with
from features.datasets.request import Request
from features.datasets.table import from_table
from features.datasets.tasks import found_in, yes_no
from features.tables import Table, read_table

CREDIT = "Images from the ISIC Archive. The metadata table gives each one's licence and attribution."
MARKS = ("isic_id", "attribution")


def tables(folder: Path) -> list[Path]:
    return tables_with(folder, r"(.*_)?metadata(_.*)?", MARKS)


def load(folder: Path, found: list[Path], request: Request) -> Cohort:
    table = read_table(only(found), MARKS)
    site, lesion = table.find("anatom_site_general", "anatom_site_1"), table.find("lesion_id")
    # Every `diagnosis_*` and `mel_*` column, `melanocytic` and `concomitant_biopsy` follow from the label.
    defaults = Request(
        image=("isic_id",),
        label=_label_column(table, request.task),
        lesion=(lesion,) if lesion else None,
        group=table.find("patient_id"),
        view=table.find("image_type"),
        metadata=tuple(filter(None, (table.find("age_approx"), table.find("sex"), site))),
    )
    columns = request.over(defaults)
    if columns.view and table.find(columns.view):
        table = table.with_column(columns.view, table[columns.view].replace("", "unstated"))
    tasks = found_in(labels(table, columns.label)) if columns.label else None
    if tasks and not request.label:
        names = tasks["diagnosis"].classes
        melanomas = [name for name in names if "melanoma" in name.casefold()]
        tasks["melanoma"] = yes_no(names, melanomas, "other", "melanoma")
        sure = [name for name in names if name.casefold() == "benign"]
        tasks["malignant"] = yes_no(sure, ["malignant"], "benign", "malignant")
    cohort = from_table(folder.resolve().name, table, columns, Finder(folder), tasks)
    return replace(cohort, credit=CREDIT)


def _label_column(table: Table, task: str | None) -> str | None:
    if task == "malignant":
        return table.find("diagnosis_1", "benign_malignant")
    return table.find("diagnosis", "diagnosis_3" if task == "melanoma" else "diagnosis_2", "diagnosis_1")
