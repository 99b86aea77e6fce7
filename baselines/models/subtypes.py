"""Classes that are made of finer diagnoses. A head scores each subtype, and then merges the scores by class.

A class such as "other benign" is several unlike things. A lesion that is much like one of them speaks for the class
more than one that is a little like each."""

from dataclasses import dataclass

import numpy as np

FEWEST_LESIONS = 3
SHARPNESS = 15.0


def subtype_codes(labels: np.ndarray, subtypes: np.ndarray | None) -> np.ndarray:
    """Counted from 0, in the classes' order. The rare subtypes of a class are one."""
    if subtypes is None:
        return labels
    codes = _numbered(labels, np.unique(subtypes, return_inverse=True)[1])
    return _numbered(labels, np.where(np.bincount(codes)[codes] >= FEWEST_LESIONS, codes, -1))


def _numbered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack([first, second]), axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class Merging:
    """Halfway between the sum of a class's scores and a soft maximum of them.

    `members` is (subtypes, classes). `means` were taken from the targets, and so from the scores."""

    members: np.ndarray
    means: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return (scores @ self.members + _lowered(self._raised(scores) @ self.members)) / 2

    def _raised(self, scores: np.ndarray) -> np.ndarray:
        return np.expm1(SHARPNESS * np.clip(scores + self.means, 0, 2))

    def explain(self, values: np.ndarray, base: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the subtypes' Shapley values (rows, feature groups, subtypes) to the classes'. Each curve passes them on
        at its mean slope from the base to the row (Shrikumar et al. 2017), so they still add up."""
        values = values.astype(float)
        change = values.sum(axis=1, keepdims=True)
        before, after = self._raised(base), self._raised(base + change)
        raised = (values * _slope(after - before, change)) @ self.members
        before, after = before @ self.members, after @ self.members
        softened = raised * _slope(_lowered(after) - _lowered(before), after - before)
        return (values @ self.members + softened) / 2, self(base)


def _lowered(sums: np.ndarray) -> np.ndarray:
    return np.log1p(sums) / SHARPNESS


def _slope(rise: np.ndarray, run: np.ndarray) -> np.ndarray:
    return np.divide(rise, run, out=np.zeros_like(rise), where=run != 0)
