"""The kernel head: RBF kernel ridge regression on one-hot labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss
from sklearn.utils import gen_batches

from dermprobe.baselines.models import ridge
from dermprobe.baselines.models.calibration import calibrate
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.models.head import Head, Training
from dermprobe.baselines.models.quantised import CorrectedRows, Quantised, inner_products
from dermprobe.baselines.models.subtypes import Merging
from dermprobe.baselines.models.tuning import line_search, log_loss
from dermprobe.features.cache.store import Arrays
from dermprobe.features.matrix.blocks import EMBEDDING, Block, feature_groups, group_spans
from dermprobe.features.matrix.features import BATCH_CELLS, Features

PENALTIES = (0.003, 0.03, 0.15, 0.6, 2.5, 10, 50)
# The loss is all but flat at small penalties, where a smaller gain than this is not worth another step.
ENOUGH = 0.002
EXACT_ROWS = 10_000
LANDMARKS = 3072
# A few columns, such as metadata, span a small space, which fewer landmarks cover.
LANDMARKS_PER_COLUMN = 32
FEWEST_LANDMARKS = 1024
# A shared matrix is a file of rows² numbers, which is quicker to read than to compute only for wide blocks.
MOST_SHARED_ROWS, FEWEST_SHARED_COLUMNS = 6000, 2048
BACKGROUND_ROWS = 128
QUADRATURE_NODES = 4


class KernelHead(Head):
    """The kernel is exp(−sharpness · d² / mean d²). With `penalty` None, it is tuned inside the training rows. Past
    `exact_rows` training rows, the head uses `landmarks` of them, and its cost grows linearly."""

    saved_as = "KernelHead"
    # An array, until `compact`.
    support_: Any
    merging_: Merging | None = None

    def __init__(
        self,
        blocks: Sequence[Block] | None = None,
        random_state: int = 0,
        exact_rows: int = EXACT_ROWS,
        landmarks: int = LANDMARKS,
        penalty: float | None = None,
        sharpness: float = 1.3,
    ) -> None:
        super().__init__(blocks, random_state)
        self.exact_rows = exact_rows
        self.landmarks = landmarks
        self.penalty = penalty
        self.sharpness = sharpness

    def _fit(self, training: Training) -> np.ndarray:
        features, labels, count = training.features, training.labels, len(training.labels)
        weights = np.bincount(labels)[labels] ** -0.5
        weights /= weights.mean()
        one_hot = np.eye(training.subtypes.max() + 1)[training.subtypes]
        means = np.average(one_hot, axis=0, weights=weights)
        centred = one_hot - means
        members = np.minimum(one_hot.T @ np.eye(len(self.classes_))[labels], 1)
        self.merging_ = Merging(members, means) if len(members) > len(self.classes_) else None
        # The mean that centres the labels includes a left-out group's own, which would show in its scores. A column of
        # ones is fitted too: it tells how far those scores move when the mean is taken without the group.
        targets = np.column_stack([centred, np.ones(count)])
        mean_shift = _mean_shift(centred, weights, training.groups)
        self.gamma_ = float(self.sharpness / (2 * self.scaler_.variance_.sum() or 1))

        is_exact = count <= max(self.exact_rows, self.landmarks)
        order = np.random.default_rng(self.random_state).permutation(count)
        landmarks = min(self.landmarks, max(FEWEST_LANDMARKS, LANDMARKS_PER_COLUMN * features.width))
        rows = np.arange(count) if is_exact else _landmarks(order, labels, landmarks)
        self.support_rows_ = rows
        self.support_, self.support_norms_ = self._points(features[rows])
        self.background_ = order[order < len(rows)][:BACKGROUND_ROWS]
        norms = self.support_norms_.sum(axis=0)
        among = self._rbf_of(self._gram(features[rows]), norms, norms)
        np.fill_diagonal(among, 1)
        if is_exact:
            fit = ridge.exact(among, targets, weights, training.groups)
        else:
            across = np.concatenate(list(self._kernels(features)))
            across[rows] = among
            fit = ridge.low_rank(across, rows, targets, weights, training.groups)

        def solve(penalty: float, judged: np.ndarray) -> ridge.Fit:
            coefficients, held_out = fit(penalty, judged)
            return coefficients[:, :-1].copy(), self._merged(held_out[:, :-1] + held_out[:, -1:] * mean_shift[judged])

        def trial(penalty: float) -> tuple[float, ridge.Fit]:
            coefficients, scores = solve(penalty, training.sample)
            y_true = labels[training.sample]
            return log_loss(calibrate(scores, y_true)(scores), y_true), (coefficients, scores)

        has_pictures = any(block.kind == EMBEDDING for block in features.blocks)
        tuned = line_search(PENALTIES, 0.15 if has_pictures else 2.5, trial, ENOUGH, self.penalty)
        self._note("penalty", tuned.value, tuned.at_edge)
        self.coefficients_, held_out = (
            tuned.result if training.sample.all() else solve(tuned.value, np.ones(count, bool))
        )
        return held_out

    def compact(self, features: Features) -> None:
        """Each feature group is rounded before it is scaled, so all of a run's heads get the same codes, saved once.

        To first order a score depends on the support only through one weighted sum of its rows. Those sums are kept
        exact, which leaves a seventh of the error."""
        support, parts = features[self.support_rows_], []
        for feature_group, span in feature_groups(support.blocks).items():
            centred = support.where(feature_group=feature_group).matrix()
            centred -= self.scaler_.mean_[span].astype(centred.dtype)
            part = Quantised.of(np.nan_to_num(centred, copy=False))
            parts.append(replace(part, steps=part.steps * self.scaler_.factor_[span].astype(np.float32)))
        weights = np.exp(-self.gamma_ * self.support_norms_.sum(axis=0))[:, None] * self.coefficients_
        self.support_ = CorrectedRows.of(parts, self.support_, weights)

    def _points(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The scaled rows, and their squared lengths (feature groups, rows). A missing value adds the length that it
        would have on average; otherwise a lesion that lacks a view would lie at the centre, near to every other."""
        scaled, lacking = self.scaler_.scale(features)
        norms = [
            np.einsum("ij,ij->i", scaled[:, span], scaled[:, span]) + lacking[feature_group]
            for feature_group, span in feature_groups(features.blocks).items()
        ]
        return scaled, np.array(norms, scaled.dtype)

    def _gram(self, support: Features) -> np.ndarray:
        """The support's inner products. One encoder's in one view are the same in every model of a fold, but for a
        factor, so the models share them."""
        if len(support) > MOST_SHARED_ROWS or support.width < FEWEST_SHARED_COLUMNS:
            return self.support_ @ self.support_.T
        owners = np.array([f"{block.kind} {block.view} {block.source}" for block in support.blocks])
        widths = [block.width for block in support.blocks]
        is_wide = pd.Series(widths).groupby(owners).transform("sum").to_numpy() >= FEWEST_SHARED_COLUMNS
        is_shared = is_wide & np.array([block.kind == EMBEDDING for block in support.blocks])
        rest = self.support_[:, ~is_shared.repeat(widths)]
        gram = rest @ rest.T
        for owner in dict.fromkeys(owners[is_shared]):
            own = support.only([block for block, name in zip(support.blocks, owners, strict=True) if name == owner])
            alone = BlockScaler().fit(own)
            share = self.scaler_.variance_[(owners == owner).repeat(widths)].sum() / (alone.variance_.sum() or 1)
            gram += float(share) * own.remembered("gram", partial(_inner_products, own, alone))["gram"]
        return gram

    def _rbf(
        self, first: np.ndarray, first_norms: np.ndarray, second: np.ndarray, second_norms: np.ndarray
    ) -> np.ndarray:
        return self._rbf_of(first @ second.T, first_norms, second_norms)

    def _rbf_of(self, exponent: np.ndarray, first_norms: np.ndarray, second_norms: np.ndarray) -> np.ndarray:
        """From the rows' inner products, which it overwrites."""
        exponent *= 2
        exponent -= first_norms[:, None]
        exponent -= second_norms
        exponent *= self.gamma_
        return np.exp(exponent, out=exponent)

    def _kernels(self, features: Features) -> Iterator[np.ndarray]:
        """Between each batch of rows and the support."""
        for scaled, norms in map(self._points, features.batches()):
            yield self._rbf_of(
                inner_products(scaled, self.support_), norms.sum(axis=0), self.support_norms_.sum(axis=0)
            )

    def _scores(self, features: Features) -> np.ndarray:
        return self._merged(np.concatenate([kernel @ self.coefficients_ for kernel in self._kernels(features)]))

    def _merged(self, scores: np.ndarray) -> np.ndarray:
        return self.merging_(scores) if self.merging_ else scores

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The kernel is a product of one factor per feature group. An absent feature group's factor is its mean over
        training rows.
        Shapley values are then the integral of a polynomial along the line from all absent to all present (Owen's
        multilinear extension), which Gauss-Legendre quadrature gives with no sampling."""
        support = np.asarray(self.support_, self.support_norms_.dtype)

        def factors(rows: np.ndarray, norms: np.ndarray) -> np.ndarray:
            by_group = zip(group_spans(features.blocks), norms, self.support_norms_, strict=True)
            return np.stack(
                [self._rbf(rows[:, span], own, support[:, span], theirs) for span, own, theirs in by_group], axis=1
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
        explained = np.array(values), absent.prod(axis=0) @ self.coefficients_
        return self.merging_.explain(*explained) if self.merging_ else explained


def _inner_products(features: Features, scaler: BlockScaler) -> Arrays:
    scaled = scaler.scale(features).values
    return {"gram": scaled @ scaled.T}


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
