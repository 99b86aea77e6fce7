"""Folds that never divide a group."""

import numpy as np

Split = tuple[np.ndarray, np.ndarray]


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold number for each row, with every class spread as evenly as whole groups allow.

    Groups that hold the rarest classes are placed first, each where its classes are scarcest. scikit-learn's
    StratifiedGroupKFold takes a second for each 5,000 groups, and a sweep asks for hundreds of inner splits."""
    group_of = np.unique(groups, return_inverse=True)[1]
    class_of = np.unique(labels, return_inverse=True)[1]
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    shares = counts / counts.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    filled, sizes = np.zeros((folds, counts.shape[1])), np.zeros(folds)
    fold_of = np.empty(len(counts), int)
    for group in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold = fold_of[group] = np.argmin(filled @ shares[group] + 1e-12 * sizes)
        filled[fold] += shares[group]
        sizes[fold] += 1
    return fold_of[group_of]


def splits_of(folds: np.ndarray) -> list[Split]:
    """The training rows and the held-out rows of each fold."""
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def in_row_order(splits: list[Split], by_split: list[np.ndarray]) -> np.ndarray:
    """Joins each split's results for its held-out rows."""
    return np.concatenate(by_split)[np.argsort(np.concatenate([held_out for _, held_out in splits]))]
