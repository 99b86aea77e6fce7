"""Tables as CSV, Markdown and LaTeX, in which a user's text stays text."""

import io
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from dermprobe.features.data.tables.table import FORMULA_STARTS, GUARDED

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "–": "--",
}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}
# Windows takes these for devices, whatever follows a dot. No other name holds the mark, so names stay distinct.
RESERVED = re.compile(r"^(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?=\.|$)", re.IGNORECASE)
RESERVED_MARK = "+"


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """A cell that a spreadsheet would run as a formula gets an apostrophe, which dermprobe's reader removes."""
    guarded = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_guard))
    return guarded.rename(columns=_guard).to_csv(index=False, lineterminator="\n", float_format="%.8g").encode()


def read_sheet(content: bytes, text: Collection[int] | None = None) -> pd.DataFrame:
    """What `spreadsheet_csv` wrote. The columns at the `text` positions (by default, all) stay text."""
    cells = pd.read_csv(io.BytesIO(content), header=None, dtype="str", na_filter=False)
    cells = cells.apply(lambda column: column.mask(column.str.startswith(GUARDED), column.str[1:]))
    body = cells.iloc[1:].reset_index(drop=True)
    body = body.apply(lambda column: column if text is None or column.name in text else pd.to_numeric(column))
    return body.set_axis(list(cells.iloc[0]), axis=1)


def challenge_csv(ids: pd.Index, scores: np.ndarray, classes: tuple[str, ...]) -> bytes:
    """Ids stay exact, and every score has a decimal point, because the challenge's scorer refuses whole numbers."""
    table = pd.DataFrame(scores, ids.rename("lesion_id"), classes)
    return table.to_csv(lineterminator="\n", float_format="%.8f").encode()


def markdown(table: pd.DataFrame) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", str(cell)) for cell in cells) + " |\n"

    return line(list(table.columns)) + "|---" * table.shape[1] + "|\n" + "".join(map(line, table.to_numpy().tolist()))


def latex(table: pd.DataFrame) -> str:
    """For the booktabs package."""

    def line(cells: list[str]) -> str:
        # The braces keep a leading `[` or `*` from being read as part of the line break before it.
        return "{}" + " & ".join(str(cell).translate(str.maketrans(LATEX)) for cell in cells) + " \\\\\n"

    body = "".join(map(line, table.to_numpy().tolist()))
    head = f"\\begin{{tabular}}{{{'l' * table.shape[1]}}}\n\\toprule\n{line(list(table.columns))}"
    return f"{head}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def file_names(names: list[str]) -> dict[str, str]:
    """A distinct name that is safe on any file system, for each of a user's names."""
    taken: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w@.-]+", "-", name).strip(".-")[:80] or "unnamed"
        while stem.casefold() in map(str.casefold, taken.values()):
            stem += "_"
        taken[name] = stem
    return {name: RESERVED.sub(rf"\g<0>{RESERVED_MARK}", stem) for name, stem in taken.items()}
