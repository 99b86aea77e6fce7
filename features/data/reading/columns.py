"""Which column of a user's table is which, where no flag says."""

import re
from collections.abc import Iterator
from dataclasses import replace

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.pictures.images import has_picture_suffix
from dermprobe.features.data.positive import severity
from dermprobe.features.data.reading.finder import Finder
from dermprobe.features.data.reading.inventory import is_companion
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import numbers
from dermprobe.features.data.tables.table import Table, key

NONE = "none"
FOLDER = "folder"
LABELS = ("diagnosis", "dx", "class", "target")
IMAGES = ("image_id", "image_name", "img_id", "isic_id", "file_name", "midas_file_name")
USUAL = ("image", "label", "lesion_id", "patient_id", "view", "split", *LABELS, *IMAGES)
NUMBERED = r"_?(id|ids|no|nr|num|number|code|key|name|identifier)"
PATIENT_LIKE = re.compile(
    rf"(.*_)?((patient|subject|participant|person|mrn|pid)({NUMBERED})?"
    rf"|(pat|pt|case|record|hospital_?no){NUMBERED}|(hospital|nhs)_?(no|number))"
)
LESION_LIKE = re.compile(rf"(.*_)?lesion({NUMBERED})?")
PLACE_LIKE = re.compile(r"clinic|hospital|cent(re|er)|site|institut|source|dataset|country|camera|device|doctor|family")
MOST_ROWS_PER_PATIENT = 20
ROWS_SAMPLED = 200


def expected(request: Request) -> list[str]:
    """The names to look for in a header."""
    single = (request.label, request.group, request.view, request.split)
    several = (request.image, request.lesion, request.metadata, request.scores, request.keep)
    return [*USUAL, *filter(None, single), *(name for names in several for name in names or ())]


def id_columns(table: Table, request: Request) -> list[str]:
    """Those that name a patient or a lesion, or look as if they did."""
    named = map(table.find, (*(request.lesion or ()), request.group or NONE))
    alike = (name for name in table.headers if PATIENT_LIKE.fullmatch(key(name)) or LESION_LIKE.fullmatch(key(name)))
    return list(dict.fromkeys([*filter(None, named), *alike]))


def complete(table: Table, request: Request, find: Finder) -> Request:
    """The request with the usual columns filled in. Stops where an ignored column would let a patient span folds."""
    hints = request.hints or Request()
    hinted = Request(
        image=tuple(filter(table.find, hints.image or ())) or None,
        lesion=hints.lesion if hints.lesion and all(map(table.find, hints.lesion)) else None,
        view=hints.view and table.find(hints.view),
    )
    request = request.over(hinted)
    lesion = table.find("lesion_id")
    columns = request.over(
        Request(
            image=request.image or _one_image_column(table, find),
            label=request.label or label_column(table, request),
            lesion=(lesion,) if lesion else None,
            group=table.find("patient_id"),
            view=table.find("view"),
            split=table.find("split"),
        )
    )
    if not request.for_training:
        return columns
    if columns.group is None:
        _refuse_unnamed(table, PATIENT_LIKE, "patient", "--group", columns)
        if columns.lesion is None:
            _refuse_unnamed(table, LESION_LIKE, "lesion", "--lesion", columns)
    if columns.label is None:
        raise InputError(
            f"{table.path} has no column 'label'. Give --label the one with the diagnosis: "
            f"{abbreviate(table.headers, 25)}. "
            f"For one 0/1 column per class, name them all. If the pictures' folders are the classes: --label {FOLDER}."
        )
    return columns


def image_columns(table: Table, find: Finder) -> list[str]:
    """`image`; or the columns of file names; or else those whose cells are the names of pictures that are there."""
    if header := table.find("image"):
        return [header]
    step = max(1, len(table.frame) // ROWS_SAMPLED)
    samples = {str(header): column[::step] for header, column in table.frame.items()}
    samples = {header: column[column != ""] for header, column in samples.items() if not is_companion(header)}
    files = [header for header, names in samples.items() if names.map(_is_file_name).astype(bool).mean() > 0.5]
    photographs = [header for header in files if not samples[header].map(is_companion).all()]
    if files:
        return photographs or files
    if header := table.find(*IMAGES):
        return [header]
    distinct = [header for header, names in samples.items() if names.nunique() > 0.9 * len(names)]
    return [header for header in distinct if samples[header].map(find.knows).astype(bool).mean() > 0.5]


def _is_file_name(cell: str) -> bool:
    return has_picture_suffix(cell) or has_picture_suffix(cell.partition("?")[0])


def _one_image_column(table: Table, find: Finder) -> tuple[str, ...]:
    found = image_columns(table, find) or table.packed
    if not found:
        raise InputError(
            f"{table.path} has no column 'image'. Give --image the one with the file names: "
            f"{abbreviate(table.headers, 25)}."
        )
    # A name beside its own path is one picture.
    views = {tuple(table[header].head(ROWS_SAMPLED).map(find.exact.reduce)) for header in found}
    if len(views) > 1:
        raise InputError(
            f"{table.path} has image names in several columns. Name those to use, one for each view: "
            f"--image '{','.join(found)}'."
        )
    return (max(found, key=lambda header: table[header].str.len().sum()),)


def label_column(table: Table, request: Request) -> str | None:
    """`label`; or the one column with another usual name; or a run of one-hot columns, joined by commas."""
    if request.label:
        return request.label if label_parts(table, request.label) else None
    if header := table.find("label"):
        return header
    features = set(map(key, request.metadata or ()))
    usual = [header for name in LABELS if name not in features and (header := table.find(name))]
    if not table.has_header and len(table.headers) == 2:
        usual = [header for header, column in table.frame.items() if column.duplicated().any()]
    found = usual or [",".join(run) for run in _one_hot_runs(table) if features.isdisjoint(map(key, run))]
    return found[0] if len(found) == 1 else None


def label_parts(table: Table, label: str) -> list[str]:
    """The label's column, or its one-hot columns; none if the table lacks them."""
    if header := table.find(label):
        return [header]
    parts = [table.find(part) for part in label.split(",")]
    return list(filter(None, parts)) if all(parts) else []


def _one_hot_runs(table: Table) -> Iterator[list[str]]:
    """Sex and site are written that way too, so the run must name a diagnosis, or be all that the table holds."""
    sample = table.frame.head(50 * ROWS_SAMPLED)  # A faulty row is named later, when the columns are read.
    ticks = [numbers.marks(column) for _, column in sample.items()]
    start = 0
    while start < len(ticks):
        stop, total = start, 0 * ticks[start]
        while stop < len(ticks) and (total + ticks[stop] <= 1).mean() > 0.9:
            total, stop = total + ticks[stop], stop + 1
        run = table.headers[start:stop]
        rest = set(table.headers) - set(run) - set(id_columns(table, Request()))
        is_whole = len(run) > 1 and total.mean() > 0.5
        if is_whole and (len(rest) == 1 or any(abs(severity(name)) > 1 for name in run)):
            yield run
        start = stop if is_whole else start + 1


def patient_column(table: Table, columns: Request) -> str | None:
    """That of `--group`, unless it names something wider, such as a clinic. Then patients are still kept whole."""
    if columns.group in (None, NONE):
        return None
    group = table[str(columns.group)]
    alike = [header for header in table.headers if PATIENT_LIKE.fullmatch(key(header))]
    if alike:
        return str(group.name) if group.name in alike else table.find("patient_id") or alike[0]
    is_wider = PLACE_LIKE.search(key(str(group.name))) or len(group) > MOST_ROWS_PER_PATIENT * group.nunique()
    return None if is_wider else str(group.name)


def without_absent(table: Table, columns: Request) -> Request:
    """New lesions need no label, and a test set has labels or not."""
    if columns.purpose == "prediction":
        return replace(columns, label=None, group=None, split=None)
    if columns.purpose == "test" and not label_parts(table, columns.label or NONE):
        return replace(columns, label=None)
    return columns


def _refuse_unnamed(table: Table, pattern: re.Pattern[str], what: str, flag: str, columns: Request) -> None:
    named = {key(name) for name in (columns.label or "", *(columns.image or ()))}
    for header in table.headers:
        if pattern.fullmatch(key(header)) and key(header) not in named:
            raise InputError(
                f"{table.path}: column '{header}' looks like a {what} id. If it is ignored, one {what} could fall in "
                f"both training and test folds. Pass {flag} '{header}', or --group none if it is something else."
            )
