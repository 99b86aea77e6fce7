"""ModelDerm's output: no header, and a row for each diagnosis of each box that it finds."""

import re
from pathlib import Path

import pandas as pd

from dermprobe.baselines.external.answers import Answers, Reading, one_score
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.tables.numbers import unit_scores
from dermprobe.features.data.tables.table import Rows, Table

COLUMNS = ["file", "box", "x0", "y0", "x1", "y1", "score", "diagnosis"]
BOX = re.compile(r"([\d.,]+\|){4}[\d.,e-]+\|[^\d|]")
MALIGNANT = r"malignan|melanoma|carcinoma|keratoacanthoma|bowen|lymphoma|sarcoma|\b(?:bcc|scc)\b"
PREMALIGNANT = r"pre-?malignan|actinic keratosis|dysplastic"
PREMALIGNANT_SHARE = 0.2


def recognises(rows: Rows) -> bool:
    return any(len(cells) == len(COLUMNS) and BOX.match("|".join(cells[2:])) for _, cells in rows)


def read(path: Path, rows: Rows, cohort: Cohort) -> Answers:
    """An image's score is its most suspicious box's. An image with no box has no answer."""
    padded = {number: (cells + [""] * len(COLUMNS))[: len(COLUMNS)] for number, cells in rows}
    table = Table(path, pd.DataFrame(list(padded.values()), list(padded), COLUMNS, dtype="str"))
    malignant, premalignant = (
        table["diagnosis"].str.contains(words, case=False) for words in (MALIGNANT, PREMALIGNANT)
    )
    weighted = unit_scores(table, "score") * malignant.astype(float).mask(premalignant, PREMALIGNANT_SHARE)
    images = weighted.groupby([table.filled("file"), table["box"]]).sum(min_count=1).groupby(level=0).max()
    reading = Reading(one_score("score", cohort, path), "ModelDerm's format and rules", views="clinical")
    return Answers(path.stem, pd.Series(images.index), pd.DataFrame({"score": images.clip(upper=1).array}), reading)
