"""What every estimator needs in order to tune itself inside its training rows."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import log_softmax

from dermprobe.baselines.models.splits import Split, assign_folds, in_row_order, splits_of

Result = TypeVar("Result")


class Tuned(NamedTuple, Generic[Result]):
    value: float
    at_edge: bool
    result: Result


def line_search(
    grid: Sequence[float],
    start: float,
    trial: Callable[[float], tuple[float, Result]],
    enough: float = 0,
    fixed: float | None = None,
) -> Tuned[Result]:
    """Walks the grid from `start` while the trial's loss falls, unless the user has `fixed` the value. These losses
    have one minimum, so that finds what GridSearchCV would, mostly in three trials where it needs seven to nine."""
    if fixed is not None:
        return Tuned(fixed, False, trial(fixed)[1])
    best = first = grid.index(start)
    lowest, result = trial(start)
    for step in (1, -1):
        while 0 <= best + step < len(grid):
            loss, candidate = trial(grid[best + step])
            if not loss < lowest - enough:
                break
            best, lowest, result = best + step, loss, candidate
        if best != first:
            break
    return Tuned(grid[best], best in (0, len(grid) - 1), result)


def inner_splits(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> list[Split]:
    if len(np.unique(groups)) < 2:
        raise ValueError("Fitting needs at least two groups, but all the rows form 1 sample.")
    return splits_of(assign_folds(labels, groups, folds, seed))


def cross_predict(splits: list[Split], predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Each row's result from `predict(training rows, held-out rows)`, in row order."""
    return in_row_order(splits, [predict(train, held_out) for train, held_out in splits])


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return -float(log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())


def centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(axis=-1, keepdims=True)


def log_prior(labels: np.ndarray, classes: int) -> np.ndarray:
    """Half a lesion is added to each class, so that one absent from these rows stays possible."""
    return centred(np.log(np.bincount(labels, minlength=classes) + 0.5))
