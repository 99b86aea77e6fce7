"""A DataFrame as a table, so that it is read by the same rules as a file."""

from pathlib import Path

import pandas as pd

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.tables.formats import text_of
from dermprobe.features.data.tables.table import Table, tidy


def table_of_frame(frame: pd.DataFrame, name: str = "DataFrame") -> Table:
    """A named index is a column. Messages call a row by its index."""
    if frame.empty:
        raise InputError(f"The {name} is empty.")
    places = pd.Series([f"{name}, index {label}" for label in frame.index], dtype="str")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    values = frame.astype(object).where(frame.notna(), None)
    cells = values.map(lambda value: tidy(text_of(value))).astype("str")
    headers = [tidy(str(header)) for header in frame.columns]
    return Table(Path(name), cells.set_axis(headers, axis=1), origins=(name,), places=places)
