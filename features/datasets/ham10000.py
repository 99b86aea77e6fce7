"""HAM10000, as Harvard Dataverse and Kaggle lay it out."""

from dataclasses import replace
from pathlib import Path

from features.cells import numbers
from features.cohort import Cohort
from features.datasets.finder import Finder
from features.datasets.locate import only, tables_in
from features.datasets.request import Request
from features.datasets.table import from_table
from features.datasets.tasks import usual
from features.tables import read_table

CREDIT = "HAM10000, by the ViDIR Group, Medical University of Vienna (Tschandl et al. 2018), under CC BY-NC 4.0."
TABLE = "ham10000_metadata"
# `dx_type` tells how the diagnosis was made, which all but gives it.
COLUMNS = Request(image=("image_id",), label="dx", lesion=("lesion_id",), metadata=("age", "sex", "localization"))
TASKS = usual(("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"), ["akiec", "bcc", "mel"], "mel")


def tables(folder: Path) -> list[Path]:
    return tables_in(folder, TABLE)


def load(folder: Path, found: list[Path], request: Request) -> Cohort:
    table = read_table(only(found), ["image_id", "dx"])
    table = table.with_column(
        "age", table["age"].mask(numbers(table, "age") == 0)
    )  # Age 0 stands for an unknown age here.
    cohort = from_table(folder.resolve().name, table, request.over(COLUMNS), Finder(folder), TASKS, (), "dermoscopic")
    return replace(cohort, credit=CREDIT)
