"""The kernel head: RBF kernel ridge regression on one-hot labels."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import leggauss
from sklearn.utils import gen_batches

from baselines.models import ridge
from baselines.models.calibration import calibrate
from baselines.models.head import Head, Training
from baselines.models.tuning import climb, log_loss
from features.blocks import EMBEDDING, Block

PENALTIES = (0.003, 0.03, 0.15, 0.6, 2.5, 10, 50)
# The kernel is exp(−SHARPNESS · d² / mean d²).
SHARPNESS = 1.3
# The loss is all but flat at small penalties, where a smaller gain than this is not worth another step.
ENOUGH = 0.002
ROWS_AT_ONCE = 2048
BACKGROUND_ROWS = 128
QUADRATURE_NODES = 4


class KernelHead(Head):
    """Past `exact_rows` training rows, it uses `landmarks` of them, and its cost grows linearly."""

    def __init__(
        self,
        blocks: Sequence[Block] | None = None,
        random_state: int = 0,
        exact_rows: int = 10_000,
        landmarks: int = 4096,
    ) -> None:
        super().__init__(blocks, random_state)
        self.exact_rows = exact_rows
        self.landmarks = landmarks

    def _fit(self, training: Training) -> np.ndarray:
        labels, scaled, count = training.labels, training.scaled, len(training.labels)
        weights = np.bincount(labels)[labels] ** -0.5
        weights /= weights.mean()
        one_hot = np.eye(len(self.classes_))[labels]
        centred = one_hot - np.average(one_hot, axis=0, weights=weights)
        # The mean that centres the labels includes a left-out group's own, which would show in its scores. A column of
        # ones is fitted too: it tells how far those scores move when the mean is taken without the group.
        targets = np.column_stack([centred, np.ones(count)])
        mean_shift = _mean_shift(centred, weights, training.groups)
        self.gamma_ = float(SHARPNESS / (2 * self.scaler_.variance_.sum() or 1))

        is_exact = count <= self.exact_rows
        order = np.random.default_rng(self.random_state).permutation(count)
        rows = slice(None) if is_exact else _landmarks(order, labels, self.landmarks)
        self.support_ = scaled[rows].astype(np.float16)  # Half the size of a saved model, for 1e-5 in the kernel.
        self.support_norms_ = self._norms(training.raw[rows], scaled[rows])
        self.background_ = order[order < len(self.support_)][:BACKGROUND_ROWS]
        norms = self.support_norms_.sum(axis=0)
        among = self._rbf(scaled[rows], norms, scaled[rows], norms)
        np.fill_diagonal(among, 1)
        if is_exact:
            fit = ridge.exact(among, targets, weights, training.groups)
        else:
            across = self._rbf(scaled, self._norms(training.raw, scaled).sum(axis=0), scaled[rows], norms)
            fit = ridge.low_rank(across, among, targets, weights, training.groups)

        def trial(penalty: float) -> tuple[float, ridge.Fit]:
            coefficients, held_out = fit(penalty)
            scores = held_out[:, :-1] + held_out[:, -1:] * mean_shift
            return log_loss(calibrate(scores, labels)(scores), labels), (coefficients[:, :-1].copy(), scores)

        tuned = climb(PENALTIES, 0.15 if self._blocks()[0].kind == EMBEDDING else 2.5, trial, ENOUGH)
        self._note("penalty", tuned.value, tuned.at_edge)
        self.coefficients_, held_out = tuned.result
        return held_out

    def _norms(self, raw: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        """Squared lengths (players, rows). A missing value adds the length that it would have on average; otherwise a
        lesion that lacks a view would lie at the centre, near to every other."""
        norms = []
        for span in self._players():
            gaps = np.isnan(raw[:, span])
            lacking = gaps @ self.scaler_.variance_[span] if gaps.any() else 0
            norms.append(np.einsum("ij,ij->i", scaled[:, span], scaled[:, span]) + lacking)
        return np.array(norms, scaled.dtype)

    def _rbf(
        self, first: np.ndarray, first_norms: np.ndarray, second: np.ndarray, second_norms: np.ndarray
    ) -> np.ndarray:
        exponent = first @ second.T
        exponent *= 2
        exponent -= first_norms[:, None]
        exponent -= second_norms
        exponent *= self.gamma_
        return np.exp(exponent, out=exponent)

    def _scores(self, raw: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        support, support_norms = self.support_.astype(scaled.dtype), self.support_norms_.sum(axis=0)
        norms = self._norms(raw, scaled).sum(axis=0)
        batches = gen_batches(len(raw), ROWS_AT_ONCE)
        return np.concatenate(
            [self._rbf(scaled[rows], norms[rows], support, support_norms) @ self.coefficients_ for rows in batches]
        )

    def _explain(self, raw: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel is a product of one factor per player. An absent player's factor is its mean over training rows.
        Shapley values are then the integral of a polynomial along the line from all absent to all present (Owen's
        multilinear extension), which Gauss-Legendre quadrature gives with no sampling."""
        support = self.support_.astype(scaled.dtype)

        def factors(rows: np.ndarray, norms: np.ndarray) -> np.ndarray:
            by_player = zip(self._players(), norms, self.support_norms_, strict=True)
            return np.stack(
                [self._rbf(rows[:, span], own, support[:, span], theirs) for span, own, theirs in by_player], axis=1
            )

        absent = factors(support[self.background_], self.support_norms_[:, self.background_]).mean(axis=0) + 1e-20
        nodes, node_weights = leggauss(min(QUADRATURE_NODES, (len(absent) + 1) // 2))
        norms, values = self._norms(raw, scaled), []
        for rows in gen_batches(len(raw), max(1, 2**25 // absent.size)):
            for change in factors(scaled[rows], norms[:, rows]):
                change -= absent
                others = np.zeros_like(change)
                for node, weight in zip((nodes + 1) / 2, node_weights / 2, strict=True):
                    mixed = float(node) * change + absent
                    others += np.divide(float(weight) * mixed.prod(axis=0), mixed, out=mixed)
                values.append((others * change) @ self.coefficients_)
        return np.array(values), absent.prod(axis=0) @ self.coefficients_


def _mean_shift(centred: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, how far the weighted mean falls when its group is left out."""
    sums = np.zeros((groups.max() + 1, centred.shape[1]))
    np.add.at(sums, groups, weights[:, None] * centred)
    return (sums / (weights.sum() - np.bincount(groups, weights))[:, None])[groups]


def _landmarks(order: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The classes take turns, so that a rare class keeps all its lesions."""
    turn = np.empty(len(order), int)
    for label in np.unique(labels):
        turn[labels[order] == label] = np.arange((labels == label).sum())
    return np.sort(order[np.argsort(turn, kind="stable")[:count]])
