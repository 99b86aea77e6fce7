"""A prediction file that holds the true labels too, and so can be the data."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dermprobe.baselines.external import columns
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.columns import NONE, id_columns
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import formats
from dermprobe.features.data.tables.frames import table_of_frame
from dermprobe.features.data.tables.table import Table, key, read_rows, read_table


@dataclass(frozen=True)
class LabelledFile:
    """`image` and `label` are headers of the table."""

    table: Table
    image: str
    label: str

    @property
    def predictions(self) -> Table:
        """With the headers by which any prediction file's ids and labels are known."""
        others = self.table.frame.drop(columns=[self.image, self.label])
        others = others.loc[:, [key(header) not in columns.NOT_SCORES for header in others]]
        return self.table.with_frame(others.assign(image=self.table[self.image], true_label=self.table[self.label]))

    def is_at(self, path: Path) -> bool:
        return path.resolve() == self.table.path.resolve()

    def is_like(self, path: Path) -> bool:
        """Whether some row of that file is this one's header."""
        headers = set(self.table.headers)
        return any(set(filter(None, cells)) == headers for rows in read_rows(path).values() for _, cells in rows)

    def with_its_classes(self, cohort: Cohort) -> Cohort:
        """A class that the model knows and no lesion has can still be called, and is then a mistake."""
        table, known = self.predictions, set(map(columns.word, cohort.classes))
        call = columns.calls(table, cohort.classes)
        family = columns.for_each_class(table, table.headers, cohort.classes, known)
        named = set(family) if known <= set(family) else set()
        if call and not family:
            named = set(columns.words(table[call]).dropna())
        # Where no word is a label, the file has other names for the same classes.
        return replace(cohort, classes=(*cohort.classes, *sorted(named - known))) if named & known else cohort


def labelled_file(data: object, request: Request) -> LabelledFile | None:
    """None unless `data` is one table with true labels, and with calls or scores."""
    if isinstance(data, pd.DataFrame):
        table = table_of_frame(data)
    elif isinstance(data, str | Path) and _is_table(Path(data).expanduser()):
        table = read_table(Path(data).expanduser(), columns.USUAL)
    else:
        return None
    label = table.find(request.label) if request.label else columns.labels(table)
    others = [header for header in table.headers if header != label]
    classes = set(columns.words(table[label]).dropna()) if label else set()
    has_predictions = columns.calls(table) or any(columns.is_output(table[name], classes) for name in others)
    if not (label and classes and has_predictions):
        return None
    image = _image_column(table, others, request)
    if image is None:
        table = table.with_column("image", "row " + table.frame.index.to_series().astype("str"))
    elif not (request.lesion or table.find("lesion_id")):
        complaint = f"is in several rows. If they are one lesion, pass --lesion '{image}'; if not, --image {NONE}"
        table.refuse(table[image], table.filled(image).duplicated(), complaint)
    return LabelledFile(table, image or str(table.find("image")), label)


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in formats.SUFFIXES


def _image_column(table: Table, headers: list[str], request: Request) -> str | None:
    """None where rows have only their numbers."""
    if request.image:
        return None if request.image == (NONE,) else str(table[request.image[0]].name)
    others = [header for header in headers if header not in id_columns(table, request)]
    distinct = (header for header in others if table[header].is_unique and not columns.is_measured(table[header]))
    return table.find(*columns.IMAGES, *columns.PATHS, "lesion_id") or next(distinct, None)
