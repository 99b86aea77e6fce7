"""Classification metrics for all resamples at once.

A metric is NaN in a resample where it is undefined. A class that a resample lacks is left out of that resample's
macro averages.
"""

import numpy as np
from scipy.sparse import csr_array

# Log loss counts a probability below this as this, so that one class unseen in training cannot make it infinite.
LOWEST_PROBABILITY = 1e-6


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.broadcast(above, below).shape, np.nan), where=below != 0)


def total(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each resample's sum of `values`, which is (lesions) or (lesions, classes)."""
    return (values.T.astype(counts.dtype) @ counts).astype(float)


def mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    sums = total(np.column_stack([values, np.ones(len(values))]), counts)
    return ratio(sums[0], sums[1])


def macro(per_class: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(per_class, axis=0), np.isfinite(per_class).sum(axis=0))


def decision_metrics(y_true: np.ndarray, called: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """From yes/no arrays (lesions, classes) to arrays (classes, resamples)."""
    sums = total(np.column_stack([y_true & called, y_true, called, np.ones(len(y_true))]), counts)
    (hits, actual, calls), size = np.split(sums[:-1], 3), sums[-1]
    cleared = size - actual - calls + hits
    return {
        "f1": np.where(actual > 0, ratio(2 * hits, actual + calls), np.nan),
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(cleared, size - actual),
        "ppv": ratio(hits, calls),
        "npv": ratio(cleared, size - calls),
    }


def ranking_metrics(y_true: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AUROC and average precision for one class.

    Both depend only on where the other lesions fall among the positives' distinct scores, so each resample is
    reduced to three counts for each such score: positives at it, negatives at it, and negatives just above it."""
    levels = np.unique(-scores[y_true])
    if not len(levels):
        return np.full(counts.shape[1], np.nan), np.full(counts.shape[1], np.nan)
    place = np.searchsorted(levels, -scores)
    tied = levels[np.minimum(place, len(levels) - 1)] == -scores
    bins = np.where(y_true, 0, np.where(tied, 1, 2)) * len(levels) + place
    shape = (3 * len(levels) + 1, len(scores))
    sums = csr_array((np.ones(len(scores), counts.dtype), (bins, np.arange(len(scores)))), shape=shape) @ counts
    positives, at, above = np.split(sums[:-1], 3)
    above += at
    found, false_alarms = _running_sum(positives.copy()), _running_sum(above)
    all_positives, all_negatives = found[-1].astype(float), (false_alarms[-1] + sums[-1]).astype(float)
    outranked = np.einsum("lr,lr->r", positives, false_alarms - at / 2, dtype=float)
    precision = found / np.maximum(found + false_alarms, 1)
    summed_precision = np.einsum("lr,lr->r", positives, precision, dtype=float)
    return 1 - ratio(outranked, all_positives * all_negatives), ratio(summed_precision, all_positives)


def placements(y_true: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The share of its own fold's negatives that each lesion outscores, with ties as half; NaN if the fold has none.

    Each fold's model has its own scale, and a fold with more positives was trained on fewer. Pooled scores would
    rank the folds as well as the lesions, and put guessing below 0.5. Placements share one scale."""
    placed = np.full(len(scores), np.nan)
    for fold in np.unique(folds[~y_true]):
        rows = folds == fold
        negatives = np.sort(scores[rows & ~y_true])
        below, up_to = (np.searchsorted(negatives, scores[rows], side) for side in ("left", "right"))
        placed[rows] = (below + up_to) / (2 * len(negatives))
    return placed


def relative_risks(risks: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each risk over its fold's mean. Placements would flatter precision, which turns on the few highest negatives."""
    means = ratio(np.bincount(folds, risks), np.bincount(folds))[folds]
    return np.nan_to_num(ratio(risks, means), nan=1).round(10)  # Rounding keeps ties tied.


def _running_sum(rows: np.ndarray) -> np.ndarray:
    """In place. Adding whole rows is several times as fast as `cumsum` down the columns."""
    for row in range(1, len(rows)):
        rows[row] += rows[row - 1]
    return rows


def log_loss(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return mean(-np.log(probabilities[np.arange(len(labels)), labels].clip(LOWEST_PROBABILITY)), counts)
