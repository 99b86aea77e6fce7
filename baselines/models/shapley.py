"""Shapley values for models with no exact method.

shap's PermutationExplainer does the same a row at a time, and importing it takes seconds in each worker. Here one call
of the model serves every row.
"""

from collections.abc import Callable

import numpy as np


def sampled_shapley(
    value: Callable[[np.ndarray, int], np.ndarray], feature_groups: int, pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Averages what each feature group adds over random orders, each also walked backwards.

    `value(present, pair)` gives the output (rows, classes) with only the present feature groups known. The values
    (rows, feature groups, classes) add up exactly from the base to the full output, however few the orders."""
    random = np.random.default_rng(seed)
    bases, gains = [], [0.0] * feature_groups
    for pair in range(pairs):
        order = random.permutation(feature_groups)
        bases.append(value(np.zeros(feature_groups, bool), pair))
        for walk in (order, order[::-1]):
            present, before = np.zeros(feature_groups, bool), bases[-1]
            for feature_group in walk:
                present[feature_group] = True
                after = value(present, pair)
                gains[feature_group], before = gains[feature_group] + after - before, after
    return np.stack(gains, axis=1) / (2 * pairs), np.mean(bases, axis=0)[0]
