"""The group bootstrap."""

import warnings

import numpy as np


def resample_counts(groups: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """Column 0 is the sample itself. Each other column draws as many groups as there are, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    random = np.random.default_rng(seed)
    counts = np.ones((resamples + 1, len(names)), np.float32)
    for row in counts[1:]:
        row[:] = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
    return np.ascontiguousarray(counts.T)[group_of]


def interval(values: np.ndarray) -> tuple[float, float, float]:
    """The sample's own value, and the central 95% of the resamples in which the metric is defined."""
    drawn = values[1:][np.isfinite(values[1:])]
    if not len(drawn) or np.isnan(values[0]):
        return float(values[0]), np.nan, np.nan
    low, high = np.quantile(drawn, [0.025, 0.975])
    return float(values[0]), float(low), float(high)


def standard_error(values: np.ndarray) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(np.nanstd(values[1:], ddof=1))
