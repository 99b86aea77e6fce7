"""Scores as numbers from 0 to 1, whether a file gives probabilities, percentages or logits."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from dermprobe.baselines.external import columns
from dermprobe.features.common.errors import InputError
from dermprobe.features.data.tables.numbers import floats
from dermprobe.features.data.tables.table import Table

ROUNDING = 1e-6
# Fewer values than this outside 0 to 1 may be typos or codes for "missing", and say nothing of the scale.
LEAST_SHARE_OUTSIDE = 0.1
# Scores that stay below this may be ratings, or logits that happen to be positive.
LOWEST_TOP_PERCENTAGE = 20


def probabilities(table: Table, headers: list[str]) -> tuple[pd.DataFrame, str]:
    """Also returns what they were read as, if not as they stand."""
    digits = {header: table[header].str.removesuffix("%").str.strip() for header in headers}
    values = pd.DataFrame({header: floats(table, header, digits[header]) for header in headers})
    for header in values.columns[values.isna().all()]:
        raise InputError(f"{table.path}: the column '{header}' is empty. Export the predictions again.")
    scale = _stated(table, headers) or _evident(values.dropna().to_numpy())
    if scale == "logits":
        values[:] = softmax(values, axis=1) if len(headers) > 1 else expit(values)
    elif scale == "percentages":
        values /= 100
    complaint = "is not a score between 0 and 1. Correct it or, for another scale, put logit or percent in the header"
    for header, column in values.items():
        wrong = (column < -ROUNDING) | (column > 1 + ROUNDING)
        table.refuse(table[str(header)], wrong, "is not a percentage between 0 and 100" if scale else complaint)
    return values.clip(0, 1), scale


def _stated(table: Table, headers: list[str]) -> str:
    if all(columns.says(header, columns.LOGITS) for header in headers):
        return "logits"
    named = all("%" in header or columns.says(header, columns.PERCENTAGES) for header in headers)
    marked = all(table[header].str.endswith("%").mean() > 0.5 for header in headers)
    return "percentages" if named or marked else ""


def _evident(values: np.ndarray) -> str:
    outside = values[(values < -ROUNDING) | (values > 1 + ROUNDING)]
    is_lone = values.shape[1] == 1
    if len(values) and not is_lone and np.allclose(values.sum(axis=1), 100, atol=values.shape[1] / 2):
        return "percentages"
    if len(np.unique(outside)) < 3 or len(outside) < LEAST_SHARE_OUTSIDE * values.size:
        return ""
    # A lone score that is never positive may be the logarithm of a probability.
    if len(np.unique(outside[outside < 0])) > 2 and (values.max() > 0 or not is_lone):
        return "logits"
    return "percentages" if is_lone and values.max() >= LOWEST_TOP_PERCENTAGE else ""
