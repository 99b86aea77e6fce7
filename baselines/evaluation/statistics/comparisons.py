"""Is one model better than another on the same lesions?"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction, which bounds the chance of any false finding. NaNs stay, and do not count."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * (np.isfinite(p_values).sum() - np.arange(len(order))))
    return np.minimum(adjusted, 1)


def _placements(y_true: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of negatives that each positive beats, and the share of positives that beat each negative."""
    ranks, positives, negatives = rankdata(scores), y_true, ~y_true
    negatives_below = ranks[positives] - rankdata(scores[positives])
    positives_below = ranks[negatives] - rankdata(scores[negatives])
    return negatives_below / negatives.sum(), 1 - positives_below / positives.sum()


def _error(positives: np.ndarray, negatives: np.ndarray) -> float:
    if min(len(positives), len(negatives)) < 2:
        return np.nan
    return float(np.sqrt(positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives)))


def delong_interval(y_true: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
    """AUROC with DeLong's 95% interval. It takes lesions to be independent."""
    positives, negatives = _placements(y_true, scores)
    auroc, margin = float(positives.mean()), ndtri(0.975) * _error(positives, negatives)
    return auroc, max(auroc - margin, 0), min(auroc + margin, 1)


def delong_z(y_true: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Positive where `first` has the higher AUROC."""
    positives, negatives = (
        ours - theirs for ours, theirs in zip(_placements(y_true, first), _placements(y_true, second), strict=True)
    )
    error = _error(positives, negatives)
    return float(positives.mean() / error) if error else np.nan
