"""A download from the ISIC Archive. Its columns vary from export to export."""

from pathlib import Path

from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.inventory import Inventory, only
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables.parse import blank, labels
from dermprobe.features.data.tables.table import Table
from dermprobe.features.data.tasks import found_in, yes_no

CREDIT = "Images from the ISIC Archive. The metadata table gives each one's licence and attribution."
MARKS = ("isic_id", "attribution")


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    return inventory.named(r"(.*_)?metadata(_.*)?", MARKS, among)


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    table = inventory.read(only(found))
    site, lesion = table.find("anatom_site_general", "anatom_site_1"), table.find("lesion_id")
    # Every `diagnosis_*` and `mel_*` column, `melanocytic` and `concomitant_biopsy` follow from the label.
    defaults = Request(
        image=("isic_id",),
        label=_label_column(table, request.task),
        lesion=(lesion,) if lesion else None,
        group=table.find("patient_id"),
        view=table.find("image_type"),
        hospital=table.find("attribution"),
        metadata=tuple(filter(None, (table.find("age_approx"), table.find("sex"), site))),
    )
    columns = request.over(defaults)
    if columns.view and table.find(columns.view):
        table = table.with_column(columns.view, table[columns.view].replace("", "unstated"))
    tasks = None
    if columns.label and not request.label:
        table = _with_coarser_diagnoses(table, columns.label, request.task)
        tasks = found_in(labels(table, columns.label))
        names = tasks["diagnosis"].classes
        melanomas = [name for name in names if "melanoma" in name.casefold()]
        tasks["melanoma"] = yes_no(names, melanomas, "other", "melanoma")
        sure = [name for name in names if name.casefold() == "benign"]
        tasks["malignant"] = yes_no(sure, ["malignant"], "benign", "malignant")
    part = from_table(inventory.name, table, columns, Finder(inventory), tasks)
    return part.described("an ISIC Archive download", CREDIT)


def _with_coarser_diagnoses(table: Table, label: str, task: str | None) -> Table:
    """Many rows have no fine diagnosis. Benign, or of another kind of cell, is still known not to be melanoma."""
    if (task or "").casefold() != "melanoma":
        return table
    diagnoses = table[label]
    for coarser in filter(None, map(table.find, ("diagnosis_2", "diagnosis_1", "benign_malignant"))):
        words = table[coarser].str.casefold()
        settles = words.str.contains("benign|melanoma|epidermal|epithelial|adnexal")
        diagnoses = diagnoses.mask(blank(diagnoses) & settles, table[coarser])
    return table.with_column(label, diagnoses)


def _label_column(table: Table, task: str | None) -> str | None:
    task = (task or "").casefold()
    if task == "malignant":
        return table.find("diagnosis_1", "benign_malignant")
    return table.find(
        "diagnosis", "diagnosis_3" if task == "melanoma" else "diagnosis_2", "diagnosis_1", "benign_malignant"
    )
