"""HAM10000, as Harvard Dataverse and Kaggle lay it out."""

from dataclasses import replace
from pathlib import Path

from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.inventory import Inventory, only
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables.numbers import measurements
from dermprobe.features.data.tasks import usual

CREDIT = "HAM10000, by the ViDIR Group, Medical University of Vienna (Tschandl et al. 2018), under CC BY-NC 4.0."
# `dx_type` tells how the diagnosis was made, which all but gives it.
COLUMNS = Request(image=("image_id",), label="dx", lesion=("lesion_id",), metadata=("age", "sex", "localization"))
TASKS = usual(("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"), ["akiec", "bcc", "mel"], "mel")


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    return inventory.named("ham10000_metadata", among=among)


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    table = inventory.read(only(found))
    is_unknown = measurements(table, "age") == 0
    table = table.with_column("age", table["age"].mask(is_unknown))
    columns, tasks = request.over(replace(COLUMNS, hospital=table.find("dataset"))), request.tasks_of(COLUMNS, TASKS)
    part = from_table(inventory.name, table, columns, Finder(inventory), tasks, only_view="dermoscopic")
    return part.described("HAM10000", CREDIT)
