"""Stanford's MRA-MIDAS release (Chiou et al. 2024)."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.positive import positive_last
from dermprobe.features.data.reading.finder import Finder, undecorated
from dermprobe.features.data.reading.inventory import Inventory, only
from dermprobe.features.data.reading.part import Part, from_table
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import numbers, parse
from dermprobe.features.data.tables.table import Table, key, read_table
from dermprobe.features.data.tasks import Task

CREDIT = "MRA-MIDAS, by Chiou et al. 2024 (doi:10.1101/2024.06.27.24309562), under Stanford's research agreement."
LABELS = Path(__file__).parents[2] / "resources" / "midas_labels.csv"
VIEWS = {"dscope": "dermoscopic", "6in": "15cm", "1ft": "30cm"}
COLUMNS = Request(
    image=("midas_file_name",),
    label="diagnosis",
    lesion=("lesion",),
    group="midas_record_id",
    view="view",
    metadata=("age", "sex", "fitzpatrick", "melanoma_history", "region", "length_mm", "width_mm"),
)
# The first that matches wins, so that "back of hand" is a hand and "forearm" no ear.
REGIONS = {
    "hand or foot": r"hand|palm|finger|thumb|digit|foot|feet|sole|plantar|toe|heel|hallux|nail",
    "head or neck": r"head|scalp|face|forehead|temple|temporal|cheek|nose|nasal|ala|ear|helix|helical|antihelix|concha"
    r"|tragus|(pre|post|retro)?auricular|lip|chin|jaw|mandib\w+|malar|eye\w*|brow|canthus|glabella|vertex|crown|occip\w+"
    r"|neck|nasolabial|zygoma\w*|jawline|sideburn",
    "upper limb": r"arm|forearm|elbow|wrist|shoulder|deltoid|bicep|tricep|antecubital",
    "lower limb": r"leg|thigh|knee|calf|shin|ankle|pretibial?|popliteal|malleolus",
    "trunk": r"back|chest|abdomen|abdominal|flank|breast|clavic\w+|scapula\w*|sternum|axilla\w*|buttock|hip|groin|trunk"
    r"|umbilicus|rib|spine|lumbar",
}
# The public release has one hospital, and no such column.
SITES = ("midas_site", "midas_hospital", "midas_institution", "site")
FITZPATRICK = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}
LARGE_MM = 6


def plain_name(name: str) -> str:
    """The release's files differ from its table in case, extension and suffix, but not in their digits."""
    numbered = re.search(r"s-prd-\d+", name.casefold())
    return numbered[0] if numbered else name


def tables(inventory: Inventory, among: list[Path]) -> list[Path]:
    return inventory.named("release_midas", among=among)


def load(inventory: Inventory, found: list[Path], request: Request) -> Part:
    release = inventory.read(only(found))
    mapping = inventory.optional("midas_labels") or read_table(LABELS)
    tasks = _tasks(mapping)
    pathology = _standard(release, "midas_path", mapping["pathology"])

    control = parse.categories(release, "midas_iscontrol") == "yes"
    view = release["midas_distance"].str.casefold().str.replace(" ", "").map(VIEWS)
    virtual = release["midas_distance"].str.contains("virtual", case=False) | parse.blank(release["midas_distance"])
    release.refuse(release["midas_distance"], view.isna() & ~virtual, "is not dscope, 6in, 1ft or n/a - virtual")
    left_out = {
        "a control, with no pathology": control,
        "no pathology": ~control & pathology.isna(),
        "a virtual view, or none stated": ~control & pathology.notna() & virtual,
    }
    table = _derived(release, pathology, view)
    find = Finder(inventory, lambda name: undecorated(plain_name(name)))
    columns, own_tasks = request.over(replace(COLUMNS, hospital=table.find(*SITES))), request.tasks_of(COLUMNS, tasks)
    part = from_table(inventory.name, table, columns, find, own_tasks, left_out=left_out)
    guesses = _impressions(table.where(~control & pathology.notna() & ~virtual), mapping)
    impressions = guesses.reindex(part.cohort.lesions.index) if own_tasks else pd.DataFrame()
    return part.described("MIDAS", CREDIT, impressions=impressions, subgroups=_subgroups(part.cohort))


def _tasks(mapping: Table) -> dict[str, Task]:
    """Each column after the first two is a task. A blank cell leaves that diagnosis out of it."""
    tasks = {}
    for name in mapping.headers[2:]:
        of = {diagnosis: label for diagnosis, label in zip(mapping["pathology"], mapping[name], strict=True) if label}
        tasks[name.casefold()] = Task(positive_last(pd.Series(list(of.values()))), of)
    return tasks


def _standard(table: Table, name: str, known: pd.Series) -> pd.Series:
    """A column in the mapping's spelling; missing where it is blank or 0."""
    column = table[name]
    none = parse.blank(column) | column.str.fullmatch(r"0([.,]0*)?")
    standard = column.map(key).map({key(value): value for value in known if value}).astype("str")
    table.refuse(column, standard.isna() & ~none, "is not in the label mapping. Add it to a midas_labels.csv here")
    return standard


def _derived(release: Table, pathology: pd.Series, view: pd.Series) -> Table:
    location = release["midas_location"].str.casefold()
    region = pd.Series("other", index=location.index).mask(parse.blank(location))
    for name, words in reversed(REGIONS.items()):
        region = region.mask(location.str.contains(rf"\b(?:{words.replace('(', '(?:')})s?\b"), name)
    # The release has no lesion id. The number keeps the site and the diagnosis out of the id that we make.
    patient = parse.whole_numbers(release.filled("midas_record_id"))
    number = (location + "|" + pathology).groupby(patient).rank(method="dense")
    columns = {
        "lesion": patient + "-" + number.map("{:.0f}".format, na_action="ignore").astype("str"),
        "diagnosis": pathology,
        "view": view,
        "age": release["midas_age"],
        "sex": release["midas_gender"],
        "fitzpatrick": release["midas_fitzpatrick"].str.casefold().str.extract(r"^(\w+)")[0].map(FITZPATRICK),
        "melanoma_history": release["midas_melanoma"],
        "region": region,
        **{name: release[name].mask(numbers.measurements(release, name) == 0) for name in ("length_mm", "width_mm")},
    }
    for name, values in columns.items():
        release = release.with_column(name, values.astype("str"))
    return release


def _impressions(table: Table, mapping: Table) -> pd.DataFrame:
    diagnosis_of = dict(zip(mapping["impression"], mapping["pathology"], strict=True))
    ranked = {}
    for rank in (1, 2, 3):
        guess = _standard(table, f"clinical_impression_{rank}", mapping["impression"])
        ranked[rank] = guess.map(diagnosis_of).astype("str")
    commonest_first = pd.DataFrame(ranked).assign(lesion=table["lesion"]).value_counts(dropna=False, sort=False)
    ordered = commonest_first.sort_index().sort_values(ascending=False, kind="stable").index.to_frame(index=False)
    return ordered.groupby("lesion").first().astype("str")


def _subgroups(cohort: Cohort) -> pd.DataFrame:
    facts = cohort.metadata
    subgroups = cohort.subgroups.drop(columns=["length_mm", "width_mm"], errors="ignore")
    if "fitzpatrick" in facts:
        subgroups["fitzpatrick"] = pd.cut(
            facts["fitzpatrick"].astype(float), [0, 2, 6], labels=["I-II", "III-VI"]
        ).astype("str")
    if "length_mm" in facts and "width_mm" in facts:
        shorter = facts[["length_mm", "width_mm"]].astype(float).min(axis=1, skipna=False)
        subgroups["size"] = pd.cut(shorter, [0, LARGE_MM, float("inf")], labels=["small", "large"]).astype("str")
    return subgroups
