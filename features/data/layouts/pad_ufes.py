"""PAD-UFES-20: smartphone close-ups."""

from pathlib import Path

from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.inventory import Inventory, only
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tasks import usual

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


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    return inventory.named("metadata", MARKS, among)


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    table, tasks = inventory.read(only(found)), request.tasks_of(COLUMNS, TASKS)
    part = from_table(inventory.name, table, request.over(COLUMNS), Finder(inventory), tasks, only_view="clinical")
    return part.described("PAD-UFES-20", CREDIT)
