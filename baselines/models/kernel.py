"""The kernel head: RBF kernel ridge regression on one-hot labels."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.polynomial.legendre import leggauss
from sklearn.utils import gen_batches

from baselines.models import ridge
from baselines.models.calibration import calibrate
from baselines.models.head import Head, Training
from baselines.models.tuning import climb, log_loss
from features.blocks import EMBEDDING, Block, player_spans, players
from features.matrix import BATCH_CELLS, Features

PENALTIES = (0.003, 0.03, 0.15, 0.6, 2.5, 10, 50)
# The kernel is exp(−SHARPNESS · d² / mean d²).
SHARPNESS = 1.3
# The loss is all but flat at small penalties, where a smaller gain than this is not worth another step.
ENOUGH = 0.002
EXACT_ROWS = 10_000
LANDMARKS = 3072
# A few columns, such as metadata, span a small space, which fewer landmarks cover.
LANDMARKS_PER_COLUMN = 32
FEWEST_LANDMARKS = 1024
BACKGROUND_ROWS = 128
QUADRATURE_NODES = 4


class KernelHead(Head):
    """Past `exact_rows` training rows, it uses `landmarks` of them, and its cost grows linearly."""

    def __init__(
        self,
        blocks: Sequence[Block] | None = None,
        random_state: int = 0,
        exact_rows: int = EXACT_ROWS,
        landmarks: int = LANDMARKS,
    ) -> None:
        super().__init__(blocks, random_state)
        self.exact_rows = exact_rows
        self.landmarks = landmarks

    def _fit(self, training: Training) -> np.ndarray:
        features, labels, count = training.features, training.labels, len(training.labels)
        weights = np.bincount(labels)[labels] ** -0.5
        weights /= weights.mean()
        one_hot = np.eye(len(self.classes_))[labels]
        centred = one_hot - np.average(one_hot, axis=0, weights=weights)
        # The mean that centres the labels includes a left-out group's own, which would show in its scores. A column of
        # ones is fitted too: it tells how far those scores move when the mean is taken without the group.
        targets = np.column_stack([centred, np.ones(count)])
        mean_shift = _mean_shift(centred, weights, training.groups)
        self.gamma_ = float(SHARPNESS / (2 * self.scaler_.variance_.sum() or 1))

        is_exact = count <= max(self.exact_rows, self.landmarks)
        order = np.random.default_rng(self.random_state).permutation(count)
        landmarks = min(self.landmarks, max(FEWEST_LANDMARKS, LANDMARKS_PER_COLUMN * features.width))
        rows = np.arange(count) if is_exact else _landmarks(order, labels, landmarks)
        self.support_, self.support_norms_ = self._points(features[rows])
        self.background_ = order[order < len(rows)][:BACKGROUND_ROWS]
        norms = self.support_norms_.sum(axis=0)
        among = self._rbf(self.support_, norms, self.support_, norms)
        np.fill_diagonal(among, 1)
        if is_exact:
            fit = ridge.exact(among, targets, weights, training.groups)
        else:
            across = np.concatenate(list(self._kernels(features)))
            across[rows] = among
            fit = ridge.low_rank(across, rows, targets, weights, training.groups)

        def solve(penalty: float, judged: np.ndarray) -> ridge.Fit:
            coefficients, held_out = fit(penalty, judged)
            return coefficients[:, :-1].copy(), held_out[:, :-1] + held_out[:, -1:] * mean_shift[judged]

        def trial(penalty: float) -> tuple[float, ridge.Fit]:
            coefficients, scores = solve(penalty, training.sample)
            truth = labels[training.sample]
            return log_loss(calibrate(scores, truth)(scores), truth), (coefficients, scores)

        tuned = climb(PENALTIES, 0.15 if features.blocks[0].kind == EMBEDDING else 2.5, trial, ENOUGH)
        self._note("penalty", tuned.value, tuned.at_edge)
        self.coefficients_, held_out = (
            tuned.result if training.sample.all() else solve(tuned.value, np.ones(count, bool))
        )
        return held_out

    def compact(self) -> None:
        self.support_ = self.support_.astype(np.float16)  # Half the size, for 1e-5 in the kernel.

    def _points(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The scaled rows, and their squared lengths (players, rows). A missing value adds the length that it would
        have on average; otherwise a lesion that lacks a view would lie at the centre, near to every other."""
        scaled, lacking = self.scaler_.scale(features)
        norms = [
            np.einsum("ij,ij->i", scaled[:, span], scaled[:, span]) + lacking[player]
            for player, span in players(features.blocks).items()
        ]
        return scaled, np.array(norms, scaled.dtype)

    def _rbf(
        self, first: np.ndarray, first_norms: np.ndarray, second: np.ndarray, second_norms: np.ndarray
    ) -> np.ndarray:
        exponent = first @ second.T
        exponent *= 2
        exponent -= first_norms[:, None]
        exponent -= second_norms
        exponent *= self.gamma_
        return np.exp(exponent, out=exponent)

    def _kernels(self, features: Features) -> Iterator[np.ndarray]:
        """Between each batch of rows and the support."""
        support = self.support_.astype(self.support_norms_.dtype, copy=False)
        for scaled, norms in map(self._points, features.batches()):
            yield self._rbf(scaled, norms.sum(axis=0), support, self.support_norms_.sum(axis=0))

    def _scores(self, features: Features) -> np.ndarray:
        return np.concatenate([kernel @ self.coefficients_ for kernel in self._kernels(features)])

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The kernel is a product of one factor per player. An absent player's factor is its mean over training rows.
        Shapley values are then the integral of a polynomial along the line from all absent to all present (Owen's
        multilinear extension), which Gauss-Legendre quadrature gives with no sampling."""
        support = self.support_.astype(self.support_norms_.dtype, copy=False)

        def factors(rows: np.ndarray, norms: np.ndarray) -> np.ndarray:
            by_player = zip(player_spans(features.blocks), norms, self.support_norms_, strict=True)
            return np.stack(
                [self._rbf(rows[:, span], own, support[:, span], theirs) for span, own, theirs in by_player], axis=1
            )

        absent = factors(support[self.background_], self.support_norms_[:, self.background_]).mean(axis=0) + 1e-20
        nodes, node_weights = leggauss(min(QUADRATURE_NODES, (len(absent) + 1) // 2))
        values = []
        for rows in gen_batches(len(features), max(1, BATCH_CELLS // max(absent.size, features.width))):
            for change in factors(*self._points(features[rows])):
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
