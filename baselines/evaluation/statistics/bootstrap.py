"""The group bootstrap."""

import numpy as np


def resample_counts(groups: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """Column 0 is the sample itself. Each other column draws as many groups as there are, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    random = np.random.default_rng(seed)
    counts = np.ones((resamples + 1, len(names)), np.float32)
    for row in counts[1:]:
        row[:] = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
    return np.ascontiguousarray(counts.T)[group_of]
