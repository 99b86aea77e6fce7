"""Shapley values for models with no exact method."""

from collections.abc import Callable

import numpy as np


def sampled_shapley(
    value: Callable[[np.ndarray, int], np.ndarray], players: int, pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Averages what each player adds over random orders, each also walked backwards.

    `value(present, pair)` gives the output (rows, classes) with only the present players known. The values
    (rows, players, classes) add up exactly from the base to the full output, however few the orders."""
    random = np.random.default_rng(seed)
    bases, gains = [], [0.0] * players
    for pair in range(pairs):
        order = random.permutation(players)
        bases.append(value(np.zeros(players, bool), pair))
        for walk in (order, order[::-1]):
            present, before = np.zeros(players, bool), bases[-1]
            for player in walk:
                present[player] = True
                after = value(present, pair)
                gains[player], before = gains[player] + after - before, after
    return np.stack(gains, axis=1) / (2 * pairs), np.mean(bases, axis=0)[0]
