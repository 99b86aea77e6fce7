"""Which column of a user's table is which, where no flag says."""

import re

from features import cells
from features.datasets.finder import stem
from features.datasets.request import Request
from features.errors import InputError, few
from features.tables import Table, key

NONE = "none"
USUAL = ("image", "label", "lesion_id", "patient_id", "view", "split")
NUMBERED = r"_?(id|ids|no|nr|num|number|code|key|name|identifier)"
PATIENT_LIKE = re.compile(
    rf"(.*_)?((patient|subject|participant|person|mrn|pid)({NUMBERED})?|(pat|pt|case|record|hospital_?no){NUMBERED})"
)
LESION_LIKE = re.compile(rf"(.*_)?lesion({NUMBERED})?")


def expected(request: Request) -> list[str]:
    """The names to look for in a header."""
    single = (request.label, request.group, request.view, request.split)
    return [
        *USUAL,
        *(request.image or ()),
        *(request.lesion or ()),
        *(request.metadata or ()),
        *(request.scores or ()),
        *filter(None, single),
    ]


def complete(table: Table, request: Request) -> Request:
    """The request with the usual columns filled in. Stops where an ignored column would let a patient span folds."""
    lesion = table.find("lesion_id")
    hints = request.hints or Request()
    hinted = Request(
        image=tuple(filter(table.find, hints.image or ())) or None,
        lesion=hints.lesion if hints.lesion and all(map(table.find, hints.lesion)) else None,
        view=hints.view and table.find(hints.view),
    )
    request = request.over(hinted)
    columns = request.over(
        Request(
            image=request.image or _image_columns(table),
            label="label",
            lesion=(lesion,) if lesion else None,
            group=table.find("patient_id"),
            view=table.find("view"),
            split=table.find("split"),
        )
    )
    if request.for_training and columns.group is None:
        _refuse_unnamed(table, PATIENT_LIKE, "patient", "--group", columns)
        if columns.lesion is None:
            _refuse_unnamed(table, LESION_LIKE, "lesion", "--lesion", columns)
    if request.for_training and request.label is None and not table.find("label"):
        raise InputError(
            f"{table.path} has no column 'label'. Give --label the one with the diagnosis: {few(table.headers, 25)}."
        )
    return columns


def _image_columns(table: Table) -> tuple[str, ...]:
    if table.find("image"):
        return ("image",)
    found = []
    for header, column in table.frame.items():
        names = column[~cells.blank(column)].head(100)
        if len(names) and sum(stem(name) != name.replace("\\", "/") for name in names) > len(names) / 2:
            found.append(str(header))
    if len(found) > 1:
        raise InputError(
            f"{table.path} has image names in several columns. Name those to use, one for each view: "
            f"--image '{','.join(found)}'."
        )
    return tuple(found) or ("image",)


def _refuse_unnamed(table: Table, pattern: re.Pattern[str], what: str, flag: str, columns: Request) -> None:
    for header in table.headers:
        if pattern.fullmatch(key(header)) and key(header) != key(columns.label or ""):
            raise InputError(
                f"{table.path}: column '{header}' looks like a {what} id. If it is ignored, one {what} could fall in "
                f"both training and test folds. Pass {flag} '{header}', or --group none if it is something else."
            )
