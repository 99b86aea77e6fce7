"""Prediction files, and the rules by which the MIDAS paper (Chiou et al. 2024) scores four published models."""

from pathlib import Path

from dermprobe.baselines.external import classes, columns, modelderm, plain
from dermprobe.baselines.external.answers import Answers, Reading, one_score
from dermprobe.baselines.external.owners import owners_of
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.layouts import milk10k
from dermprobe.features.data.tables.table import Table, best_sheet, key, read_rows, read_table, tables_of

HCI_MALIGNANT = ("akiec", "bcc", "mel")
DEEPDERM_THREE = {
    "benign": "benign",
    "malignant": "malignant",
    "cutaneous_lymphoma": "malignant",
    "inflammatory": "non-neoplastic",
    "genodermatosis": "non-neoplastic",
}
ISIC_MALIGNANT = tuple(map(key, milk10k.MALIGNANT))


def read_answers(path: Path, cohort: Cohort, mapping: Path | None) -> Answers:
    sheets = read_rows(path)
    if modelderm.recognises(rows := max(sheets.values(), key=len)):
        return modelderm.read(path, rows, cohort)
    # Classes must not help to find the header: a row with a label and a call names them too.
    return answers_in(best_sheet(tables_of(path, sheets, columns.USUAL), columns.USUAL), cohort, mapping)


def answers_in(table: Table, cohort: Cohort, mapping: Path | None) -> Answers:
    identifier = columns.identifier(table, cohort)
    ids, by_lesion = table.filled(identifier), key(identifier) == "lesion_id"
    truth = owners_of(ids, cohort, by_lesion)["lesion_id"].map(cohort.lesions["label"])
    class_of = _read_mapping(mapping, cohort) if mapping else {}
    names = classes.class_names(table, truth, cohort, class_of)

    headers = [name for name in table.headers if name != identifier and key(name) not in columns.NOT_SCORES]
    keys = {key(name): name for name in headers if name != columns.calls(table, cohort.classes)}
    if reading := _mapped(mapping, class_of, keys) or _published(table, keys, cohort):
        scores, reading = plain.scored(table, reading)
    else:
        scores, reading = plain.read(table, headers, names, cohort)
    if label := columns.labels(table):
        stated = columns.words(table[label]).map(names)
        if differing := (stated.notna() & truth.notna() & (stated != truth)).sum():
            reading = reading.noting(f"though its '{label}' is not the data's label in {differing:,} rows")
    return Answers(table.path.stem, ids, scores, reading, by_lesion)


def _published(table: Table, keys: dict[str, str], cohort: Cohort) -> Reading | None:
    headers = set(map(key, table.headers)) - {"call"}
    if headers == {"image_name", "target"}:
        class_of = one_score(keys["target"], cohort, table.path)
        return Reading(class_of, "ADAE's format and rules", "sensitivity", "dermoscopic")
    if headers == {"image", *milk10k.SEVEN}:
        class_of = _coarser(table, keys, cohort, HCI_MALIGNANT, ("mel",))
        return Reading(class_of, "HCI's format and rules", "top column", "dermoscopic", "7-class")
    if keys.keys() == set(map(key, milk10k.CLASSES)) and len(headers) == len(keys) + 1:
        class_of = _coarser(table, keys, cohort, ISIC_MALIGNANT, ("mel",))
        return Reading(class_of, "an ISIC submission", "cv" if len(cohort.classes) == 2 else "half")
    three = {name: group for name in keys for start, group in DEEPDERM_THREE.items() if name.startswith(start)}
    if len(three) == len(keys) > 3:
        if set(cohort.classes) == set(DEEPDERM_THREE.values()):
            class_of = {keys[name]: group for name, group in three.items()}
        else:
            malignant = tuple(name for name, group in three.items() if group == "malignant")
            class_of = _coarser(table, keys, cohort, malignant, ("malignant_melanocytic",))
        return Reading(class_of, "DeepDerm's format and rules", "top")
    return None


def _coarser(
    table: Table, keys: dict[str, str], cohort: Cohort, malignant: tuple[str, ...], melanoma: tuple[str, ...]
) -> dict[str, str]:
    """The columns named like the task's classes or, for a yes/no task, summed into it."""
    if all(key(name) in keys for name in cohort.lesions["label"].dropna().unique()):
        return {keys[key(name)]: name for name in cohort.classes if key(name) in keys}
    positives = {"malignant": malignant, "melanoma": melanoma}.get(key(cohort.classes[-1]))
    if len(cohort.classes) == 2 and positives:
        return {column: cohort.classes[name in positives] for name, column in keys.items()}
    raise plain.no_classes(table, list(keys.values()), cohort)


def _read_mapping(mapping: Path, cohort: Cohort) -> dict[str, str]:
    table = read_table(mapping, ["column", "class"])
    meant = table.filled("class").map(key).map({key(name): name for name in cohort.classes})
    table.refuse(table["class"], meant.isna(), f"is not a class of the task ({abbreviate(cohort.classes, 12)})")
    return dict(zip(table.filled("column").map(key), meant, strict=True))


def _mapped(mapping: Path | None, class_of: dict[str, str], keys: dict[str, str]) -> Reading | None:
    """None for a file whose columns the mapping does not name."""
    lacking = [column for name, column in keys.items() if name not in class_of]
    if len(lacking) == len(keys):
        return None
    if lacking:
        raise InputError(f"{mapping} gives no class for the columns {abbreviate(lacking)}. Add a row for each.")
    columns_of = {column: class_of[name] for name, column in keys.items()}
    return Reading(columns_of, "given predictions, summed by the mapping")
