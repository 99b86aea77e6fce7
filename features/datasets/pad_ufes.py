"""PAD-UFES-20: smartphone close-ups."""

from dataclasses import replace
from pathlib import Path

from features.cohort import Cohort
from features.datasets.finder import Finder
from features.datasets.locate import only, tables_with
from features.datasets.request import Request
from features.datasets.table import from_table
from features.datasets.tasks import usual
from features.tables import read_table

CREDIT = "PAD-UFES-20, by Pacheco et al. 2020 (doi:10.17632/zr7vgbcyr2.1), under CC BY 4.0."
MARKS = ("img_id", "diagnostic", "patient_id")
# The other columns, `gender` among them, are blank only for lesions that are not cancers, so they leak the label.
COLUMNS = Request(
    image=("img_id",),
    label="diagnostic",
    lesion=("patient_id", "lesion_id"),
    group="patient_id",
    metadata=("age", "region", "itch", "grew", "hurt", "changed", "bleed", "elevation"),
)
TASKS = usual(("ACK", "BCC", "MEL", "NEV", "SCC", "SEK"), ["BCC", "MEL", "SCC"], "MEL")


def tables(folder: Path) -> list[Path]:
    return tables_with(folder, "metadata", MARKS)


def load(folder: Path, found: list[Path], request: Request) -> Cohort:
    table = read_table(only(found), MARKS)
    cohort = from_table(folder.resolve().name, table, request.over(COLUMNS), Finder(folder), TASKS, (), "clinical")
    return replace(cohort, credit=CREDIT)
