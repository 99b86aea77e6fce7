"""What the kernel head regresses on, and how its held-out predictions become class scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dermprobe.baselines.models import ridge
from dermprobe.baselines.models.head import Training
from dermprobe.baselines.models.subtypes import Merging


@dataclass(frozen=True)
class Targets:
    """`columns` are the centred one-hot subtypes, then ones.

    The mean that centres them includes a left-out group's own labels, which would show in its scores. The column of
    ones tells how far those scores move when the mean falls by `mean_shift`, as it does without the group."""

    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    columns: np.ndarray
    mean_shift: np.ndarray
    merging: Merging | None

    @classmethod
    def of(cls, training: Training, rows: np.ndarray | slice) -> Self:
        members = np.zeros((training.subtypes.max() + 1, training.labels.max() + 1))
        members[training.subtypes, training.labels] = 1
        labels, groups = training.labels[rows], np.unique(training.groups[rows], return_inverse=True)[1]
        weights = np.bincount(labels)[labels] ** -0.5
        weights /= weights.mean()
        one_hot = np.eye(len(members))[training.subtypes[rows]]
        means = np.average(one_hot, axis=0, weights=weights)
        centred = one_hot - means
        sums = np.zeros((groups.max() + 1, len(members)))
        np.add.at(sums, groups, weights[:, None] * centred)
        mean_shift = (sums / (weights.sum() - np.bincount(groups, weights))[:, None])[groups]
        merging = Merging(members, means) if len(members) > members.shape[1] else None
        return cls(labels, groups, weights, np.column_stack([centred, np.ones(len(labels))]), mean_shift, merging)

    def solve(self, fit: ridge.Solver, penalty: float, judged: np.ndarray) -> ridge.Fit:
        coefficients, held_out = fit(penalty, judged)
        scores = held_out[:, :-1] + held_out[:, -1:] * self.mean_shift[judged]
        return coefficients[:, :-1].copy(), self.merging(scores) if self.merging else scores
