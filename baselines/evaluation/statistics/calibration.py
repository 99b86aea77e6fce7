"""How far risks for a yes/no outcome can be taken at face value, and what acting on them is worth."""

import numpy as np
from scipy.special import expit, logit

from dermprobe.baselines.evaluation.statistics.intervals import Estimate, effective_groups, proportion
from dermprobe.baselines.evaluation.statistics.metrics import mean, ratio, total

NEWTON_STEPS = 30
RESAMPLES_AT_ONCE = 64


def brier(y_true: np.ndarray, risks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return mean((risks - y_true) ** 2, counts)


def observed_over_expected(y_true: np.ndarray, risks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return ratio(total(y_true, counts), total(risks, counts))


def slope(y_true: np.ndarray, risks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The coefficient of the risks' logit in an unpenalised logistic regression. 1 is ideal."""
    logits = logit(risks.clip(1e-12, 1 - 1e-12))
    return _regress(y_true, np.column_stack([logits, np.ones(len(risks))]), np.zeros(len(risks)), counts)[0]


def intercept(y_true: np.ndarray, risks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The same regression's intercept with the slope held at 1. 0 is ideal."""
    return _regress(y_true, np.ones((len(risks), 1)), logit(risks.clip(1e-12, 1 - 1e-12)), counts)[0]


def _regress(y_true: np.ndarray, design: np.ndarray, offset: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Coefficients (terms, resamples) by Newton's method; NaN where there is no finite best fit."""
    terms = design.shape[1]
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)

    def solve(weights: np.ndarray, start: np.ndarray) -> np.ndarray:
        fit = np.tile(start, (weights.shape[1], 1))
        for _ in range(NEWTON_STEPS):
            fitted = expit(design @ fit.T + offset[:, None])
            gradient = (weights * (y_true[:, None] - fitted)).T @ design
            hessian = ((weights * fitted * (1 - fitted)).T @ products).reshape(-1, terms, terms)
            step = np.linalg.solve(hessian + 1e-12 * np.eye(terms), gradient[..., None])[..., 0]
            size = np.abs(step).max(axis=1, keepdims=True)
            fit += step / np.maximum(size, 1)
            if size.max() < 1e-5:
                break
        return np.where(size < 1e-5, fit, np.nan)

    if np.linalg.matrix_rank(design) < terms:
        return np.full((terms, counts.shape[1]), np.nan)
    start = np.nan_to_num(solve(counts[:, :1], np.zeros(terms))[0])
    firsts = range(0, counts.shape[1], RESAMPLES_AT_ONCE)
    return np.vstack([solve(counts[:, first : first + RESAMPLES_AT_ONCE], start) for first in firsts]).T


def net_benefit(y_true: np.ndarray, risks: np.ndarray, thresholds: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(thresholds, resamples): true positives per lesion, less false positives weighed by the threshold's odds."""
    worth = np.where(y_true[:, None], 1, -thresholds / (1 - thresholds))
    return ratio(total((risks[:, None] >= thresholds) * worth, counts), total(np.ones(len(risks)), counts))


def reliability(
    y_true: np.ndarray, risks: np.ndarray, groups: np.ndarray, counts: np.ndarray, bins: int
) -> list[tuple[float, Estimate]]:
    """For bins of equal size: the mean risk, and the observed rate."""
    place = np.searchsorted(np.quantile(risks, np.linspace(0, 1, bins + 1)[1:-1]), risks)
    return [
        (float(risks[rows].mean()), proportion(mean(y_true[rows], counts[rows]), effective_groups(groups[rows])))
        for rows in np.unique(place)[:, None] == place
    ]
