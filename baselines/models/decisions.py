"""Decision rules: a threshold for each class, learned from held-out probabilities of training rows."""

import numpy as np

LOWEST_F1_THRESHOLD = 0.05
MARGIN = 1e-6
# In place of every class's threshold, where the most probable class is called. No probability can be mistaken for it.
TOP = -1.0


def learn_thresholds(
    probabilities: np.ndarray, labels: np.ndarray, rule: str, sensitivity: float, calibrated: bool = True
) -> np.ndarray:
    """A class is called when its probability reaches its threshold. One that the rows lack is never called.
    With two classes, the threshold is the positive one's, and the other is called whenever it is not.

    Scores that are not `calibrated`, as another model's may not be, get a plain search."""
    classes = probabilities.shape[1]
    if rule == "top":
        return np.full(classes, TOP)
    thresholds = np.full(classes, np.inf)
    for label in np.unique(labels):
        scores, y_true = probabilities[:, label], labels == label
        if rule == "sensitivity":
            thresholds[label] = threshold_at_sensitivity(scores, y_true, sensitivity)
        elif not calibrated:
            thresholds[label] = _searched(scores, y_true, rule, classes)
        elif rule == "balanced-accuracy":
            thresholds[label] = y_true.mean()
        else:
            thresholds[label] = (_binary_macro_f1 if classes == 2 else _f1)(scores, y_true)
    return thresholds


def threshold_at_sensitivity(scores: np.ndarray, y_true: np.ndarray, sensitivity: float) -> float:
    """The highest threshold that at least this share of the positives reach."""
    positives = np.sort(scores[y_true])[::-1]
    return float(positives[max(int(np.ceil(sensitivity * len(positives) - 1e-9)), 1) - 1])


def _cuts(scores: np.ndarray, y_true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct score as the threshold: the true positives, and all those called."""
    order = np.argsort(-scores)
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    return y_true[order].cumsum()[last_of_tie], np.flatnonzero(last_of_tie) + 1


def _searched(scores: np.ndarray, y_true: np.ndarray, rule: str, classes: int) -> float:
    found, called = _cuts(scores, y_true)
    positives, negatives = y_true.sum(), max((~y_true).sum(), 1)
    if rule == "balanced-accuracy":
        merit = found / positives - (called - found) / negatives
    else:
        merit = found / (called + positives)
        if classes == 2:
            merit += (negatives - called + found) / (len(y_true) - called + negatives)
    return float(np.unique(scores)[::-1][merit.argmax()])


def _f1(scores: np.ndarray, y_true: np.ndarray) -> float:
    """With calibrated probabilities the best threshold is half the best F1, which is steadier than a search."""
    found, called = _cuts(scores, y_true)
    return max(float((found / (called + y_true.sum())).max()), LOWEST_F1_THRESHOLD)


def _binary_macro_f1(scores: np.ndarray, y_true: np.ndarray) -> float:
    """The same argument for the mean of two F1s: the probability at which one more "yes" leaves it unchanged."""
    found, called = _cuts(scores, y_true)
    yes_size = called + y_true.sum()
    no_size = np.maximum(2 * len(y_true) - yes_size, 1)
    yes_f1, no_f1 = 2 * found / yes_size, 2 * (len(y_true) - yes_size + found) / no_size
    balance = (yes_size * (2 - no_f1) + no_size * yes_f1) / (2 * (yes_size + no_size))
    return float(balance[np.argmax(yes_f1 + no_f1)])


def shifted(probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Scores in the same order as the probabilities, with each threshold moved to 0.5. None is exactly 0.5, since the
    challenge's page and its scorer disagree on which side that falls."""
    if (thresholds == TOP).all():
        return _against_rival(probabilities)
    cut = thresholds.clip(1e-12, 1 - 1e-12)
    odds, against = probabilities * (1 - cut), (1 - probabilities) * cut
    scores = _on_its_side(odds / (odds + against), probabilities >= thresholds)
    if scores.shape[1] == 2:
        scores[:, 0] = 1 - scores[:, 1]
    return scores


def _against_rival(probabilities: np.ndarray) -> np.ndarray:
    """Each class's share against the most probable other one, so only the top class, or the first of a tie, passes."""
    is_top = probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])
    ordered = np.sort(probabilities, axis=1)
    rival = np.where(is_top, ordered[:, -2:-1], ordered[:, -1:])
    return _on_its_side(probabilities / np.maximum(probabilities + rival, 1e-12), is_top)


def _on_its_side(scores: np.ndarray, called: np.ndarray) -> np.ndarray:
    return np.where(called, np.maximum(scores, 0.5 + MARGIN), np.minimum(scores, 0.5 - MARGIN))
