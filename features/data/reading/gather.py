"""From the tables and sheets of a data set to one table: stacked where they name other pictures, joined where not."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.reading import columns as column_rules
from dermprobe.features.data.reading.finder import Finder, identity
from dermprobe.features.data.reading.inventory import Inventory
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import parse
from dermprobe.features.data.tables.table import Table, best_sheet, key

TRAINING_WORDS = ("train", "training", "val", "valid", "validation", "dev")
TEST_WORDS = ("test", "testing", "holdout")
NOT_DATA = re.compile(r"(^|_)(submission|predict(ed|ions?)|excluded|exclusions|removed|duplicates?|old|backup)($|_)")
# Files with these extensions are often no table at all.
OFTEN_PROSE = ("", ".txt", ".json")
PLACE, SPLIT = "\0place", "\0split"


def split_word(name: str) -> str:
    """The word in a file's, a folder's or a sheet's name that says which part of the data it holds, if one does."""
    words = set(re.findall(r"[^\W\d_]+", name.casefold()))
    training, test = words.intersection(TRAINING_WORDS), words.intersection(TEST_WORDS)
    return "" if bool(training) == bool(test) else min(training or test)


def gather(inventory: Inventory, given: Path | None, request: Request, find: Finder) -> Table | None:
    """The sheets of the `given` table, or else every table in the folder. None if none is about the pictures."""
    sheets = _sheets(inventory, given)
    wanted = {name: table for name, table in sheets.items() if not NOT_DATA.search(key(name.rpartition("/")[2]))}
    wanted = {name: table for name, table in wanted.items() if not _is_our_output(table)}
    sheets = wanted or (sheets if given else {})
    images = {name: _image_column(table, request, find) for name, table in sheets.items()}
    linked = [name for name in sheets if images[name]]
    if not linked:
        # Labels or patients that cannot be tied to the pictures must not be passed over for the folders' names.
        telling = {name: table for name, table in sheets.items() if given or _tells(table, request)}
        return _marked_used(inventory, best_sheet(telling, inventory.expected)) if telling else None

    labelled = {name: len(linked) == 1 or bool(column_rules.label_column(sheets[name], request)) for name in linked}
    linked.sort(key=lambda name: (not labelled[name], -len(sheets[name].frame)))
    table = sheets[linked[0]]
    if len(linked) > 1 or table.path.parent != inventory.root:
        names = {name: sheets[name][str(images[name])] for name in linked}
        shared = pd.concat(list(names.values())).map(identity).value_counts().loc[lambda counts: counts > 1].index
        parts = []
        for name in linked:
            qualified = _qualified(names[name], name, set(shared), find)
            part = sheets[name].with_column(str(images[name]), qualified)
            parts.append(marked(renamed(part, {str(images[name]): str(images[linked[0]])}), split_word(name)))
        table = parts[0]
        for name, part in zip(linked[1:], parts[1:], strict=True):
            adds_rows = labelled[name] or bool(split_word(name)) or set(part.headers) == set(table.headers)
            table = _merged(table, part, str(images[linked[0]]), adds_rows, request, find)
    used = list(linked)
    for name in sheets.keys() - linked:
        if (joined := _joined_by_id(table, sheets[name], request)) is not None:
            table = joined
            used.append(name)
    inventory.used |= {str(sheets[name].path) for name in used}
    inventory.spare_sheets += [name for name in sheets if name not in used and str(sheets[name].path) in inventory.used]
    return table


def _marked_used(inventory: Inventory, table: Table) -> Table:
    inventory.used.add(str(table.path))
    return table


def _sheets(inventory: Inventory, given: Path | None) -> dict[str, Table]:
    """By a name that has the file's path and the sheet's name."""
    pictures = set(map(identity, inventory.pictures)) if not given else set()
    sheets = {}
    for path in [given] if given else inventory.tables:
        if identity(path.stem) in pictures:  # One picture's own annotations.
            continue
        try:
            found = inventory.sheets(path)
        except InputError:
            if given or path.suffix.lower() not in OFTEN_PROSE or split_word(path.stem):
                raise
            continue
        for sheet, table in found.items():
            sheets[inventory.relative(path) + (f" ({sheet})" if len(found) > 1 else "")] = table
    return sheets


def _is_our_output(table: Table) -> bool:
    """What `predict` writes, which people save beside their pictures."""
    first, *others = table.headers or [""]
    are_scores = all(re.fullmatch(r"[01]\.\d{8}", cell) for cell in table.frame.iloc[0, 1:])
    return first == "lesion_id" and ("call" in others or are_scores)


def _image_column(table: Table, request: Request, find: Finder) -> str | None:
    named = (*(request.image or ()), *((request.hints and request.hints.image) or ()))
    return table.find(*named) or next(iter(column_rules.image_columns(table, find) or table.packed), None)


def _tells(table: Table, request: Request) -> bool:
    has_labels = table.find(request.label or "label", *column_rules.LABELS) and len(table.frame) > 10
    return bool(has_labels or column_rules.id_columns(table, request))


def _qualified(names: pd.Series, table: str, shared: set[str], find: Finder) -> pd.Series:
    """A name that fits several files, or stands in several tables, means the picture in its table's own folder."""
    folder, _, file = table.rpartition("/")
    root = find.inventory.root
    own = [part for part in sorted(find.exact.folders) if split_word(file) and split_word(part) == split_word(file)]
    scope = "/".join([*filter(None, [folder]), *own[:1]])
    holds_pictures = any(part in find.exact.folders for part in scope.casefold().split("/")[-1:])

    def qualified(name: str) -> str:
        if ".." in name and (root / folder / name).is_file():
            return f"{folder}/{name}"
        is_doubtful = identity(name) in shared or len(find.exact.candidates(name)) > 1
        return f"{scope}/{name}" if name and is_doubtful and holds_pictures and not name.startswith(scope) else name

    return names.map(qualified).astype("str")


def renamed(table: Table, headers: dict[str, str]) -> Table:
    return replace(table, frame=table.frame.rename(columns=headers))


def marked(table: Table, word: str) -> Table:
    """With the part of the data that the table's name gives to all its rows."""
    return replace(table, part=pd.Series("test" if word in TEST_WORDS else word and "training", table.frame.index))


def _flat(table: Table, like: Table) -> pd.DataFrame:
    """With the headers spelt as in `like`, and each row's place and part as columns."""
    frame = table.frame.rename(columns=lambda header: like.find(header) or header)
    part = "" if table.part is None else table.part
    return frame.loc[:, ~frame.columns.duplicated()].assign(**{PLACE: table.row_places(), SPLIT: part})


def _rebuilt(frame: pd.DataFrame, first: Table, second: Table) -> Table:
    frame = frame.reset_index(drop=True).fillna("").astype("str")
    places, part = frame.pop(PLACE), frame.pop(SPLIT)
    return replace(first, frame=frame, places=places, part=part, origins=first.origins + second.origins)


def stacked(first: Table, second: Table) -> Table:
    return _rebuilt(pd.concat([_flat(first, first), _flat(second, first)]), first, second)


def joined(first: Table, second: Table, ours: pd.Series, theirs: pd.Series, agreeing: list[str] | None = None) -> Table:
    """`first`, with its blanks filled from the row of `second` that has the same key. Where both have a value in one of
    the `agreeing` columns, it must be the same."""
    frame, other = _flat(first, first), _flat(second, first)
    other = other.set_index(theirs)[~theirs.duplicated().to_numpy()].reindex(ours).set_axis(frame.index).fillna("")
    for column in other.columns.intersection(frame.columns).intersection(agreeing or ()):
        both = pd.concat([frame[column], other[column]], ignore_index=True).astype("str")
        meanings = parse.plain(parse.whole_numbers(both).mask(parse.blank(both))).to_numpy(object).reshape(2, -1)
        differ = pd.Series(pd.notna(meanings).all(axis=0) & (meanings[0] != meanings[1]), frame.index)
        if differ.any():
            row, what = differ.idxmax(), "training or test" if column == SPLIT else f"'{column}'"
            raise InputError(
                f"{frame[PLACE][row]} and {other[PLACE][row]} disagree on {what}: '{frame[column][row]}' and "
                f"'{other[column][row]}'. Correct one, pass only the table to use, or hide the other sheet."
            )
    places = frame[PLACE] + (" with " + other[PLACE]).where(other[PLACE] != "", "")
    filled = frame.mask(frame == "").combine_first(other)[frame.columns.union(other.columns, sort=False)]
    return _rebuilt(filled.assign(**{PLACE: places}), first, second)


def _merged(first: Table, second: Table, image: str, adds_rows: bool, request: Request, find: Finder) -> Table:
    def keys(table: Table) -> pd.Series:
        names = table[image].mask(table[image] == "")
        return find(names).fillna(names.str.casefold()).fillna(table.row_places().astype("str"))

    ours, theirs = keys(first), keys(second)
    label = column_rules.label_column(first, request) or column_rules.NONE
    named = [*column_rules.label_parts(first, label), *filter(None, map(first.find, request.metadata or ()))]
    agreeing = [SPLIT, *named, *column_rules.id_columns(first, request)]
    table = joined(first, second, ours, theirs, [column for column in agreeing if column != image])
    new = second.where(~theirs.isin(ours) & adds_rows)
    return stacked(table, replace(new, origins=()))


def _joined_by_id(table: Table, other: Table, request: Request) -> Table | None:
    """A table of patients or of lesions joins by their ids, if it has a column that is needed."""
    needed = [*filter(None, map(other.find, column_rules.expected(request))), *column_rules.id_columns(other, request)]
    if all(map(table.find, needed)):
        return None
    for column in filter(table.find, column_rules.id_columns(other, request)):
        ours, theirs = (parse.folded(parse.ids(own, column)) for own in (table, other))
        if theirs.dropna().is_unique:
            return joined(table, other.where(theirs.notna()), ours, theirs.dropna())
    return None
