"""The kernel head: RBF kernel ridge regression on one-hot labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from sklearn.utils import gen_batches

from dermprobe.baselines.models import ridge
from dermprobe.baselines.models.calibration import calibrate
from dermprobe.baselines.models.distances import SharedDistances, squared_distances
from dermprobe.baselines.models.head import Head, Training
from dermprobe.baselines.models.quantised import CorrectedRows, Quantised, inner_products
from dermprobe.baselines.models.subtypes import Merging
from dermprobe.baselines.models.targets import Targets
from dermprobe.baselines.models.tuning import Tuned, line_search, log_loss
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
# The exact head's cost grows as the cube of its rows, so with twice as many as this it tries penalties on this many.
TRIAL_ROWS = 1500
BACKGROUND_ROWS = 128
QUADRATURE_NODES = 4


class KernelHead(Head):
    """The kernel is exp(−sharpness · d² / mean d²). With `penalty` None, it is tuned inside the training rows. Past
    `exact_rows` training rows, the head uses `landmarks` of them, and its cost grows linearly."""

    saved_as = "KernelHead"
    # An array, until `compact`.
    support_: Any
    merging_: Merging | None = None
    shared_: SharedDistances | None = None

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
        self.gamma_ = float(self.sharpness / (2 * self.scaler_.variance_.sum() or 1))
        is_exact = count <= max(self.exact_rows, self.landmarks)
        order = np.random.default_rng(self.random_state).permutation(count)
        landmarks = min(self.landmarks, max(FEWEST_LANDMARKS, LANDMARKS_PER_COLUMN * features.width))
        rows = np.arange(count) if is_exact else _landmarks(order, labels, landmarks)
        self.support_rows_ = rows
        self.background_ = order[order < len(rows)][:BACKGROUND_ROWS]
        self.shared_ = SharedDistances.of(features, self.scaler_) if is_exact else None
        if self.shared_:
            among = self._rbf(self.shared_(features))
        else:
            self.support_, self.support_norms_ = self._points(features[rows])
            norms = self.support_norms_.sum(axis=0)
            among = self._rbf(squared_distances(self.support_ @ self.support_.T, norms, norms))
        np.fill_diagonal(among, 1)
        self.usual_kernel_ = among[self.background_].mean(axis=0)

        targets = Targets.of(training, slice(None))
        self.merging_ = targets.merging
        if is_exact:
            fit = ridge.exact(among, targets.columns, targets.weights, training.groups)
        else:
            across = np.concatenate(list(self._kernels(features)))
            across[rows] = among
            fit = ridge.low_rank(across, rows, targets.columns, targets.weights, training.groups)

        tried = training.sample
        if is_exact and count >= 2 * TRIAL_ROWS:
            tried = training.whole_groups(TRIAL_ROWS, self.random_state)
            few = Targets.of(training, tried)
            trial_fit = ridge.exact(among[np.ix_(tried, tried)], few.columns, few.weights, few.groups)
            # The loss is a sum over rows, so a penalty of the same strength is smaller for fewer of them.
            tuned = self._tuned(
                lambda penalty, judged: trial_fit(penalty * tried.mean(), judged), few, tried[tried], features
            )
        else:
            tuned = self._tuned(fit, targets, tried, features)
        self._note("penalty", tuned.value, tuned.at_edge)
        every = np.ones(count, bool)
        self.coefficients_, held_out = tuned.result if tried.all() else targets.solve(fit, tuned.value, every)
        return held_out

    def _tuned(self, fit: ridge.Solver, targets: Targets, judged: np.ndarray, features: Features) -> Tuned[ridge.Fit]:
        def trial(penalty: float) -> tuple[float, ridge.Fit]:
            coefficients, scores = targets.solve(fit, penalty, judged)
            y_true = targets.labels[judged]
            return log_loss(calibrate(scores, y_true)(scores), y_true), (coefficients, scores)

        has_pictures = any(block.kind == EMBEDDING for block in features.blocks)
        return line_search(PENALTIES, 0.15 if has_pictures else 2.5, trial, ENOUGH, self.penalty)

    def _load_support(self) -> None:
        """A model that shares its fold's distances needs the support itself only to be explained or saved."""
        if self.shared_:
            self.support_, self.support_norms_ = self._points(self.shared_.support)
        self.shared_ = None

    def compact(self, features: Features) -> None:
        """Each feature group is rounded before it is scaled, so all of a run's heads get the same codes, saved once.

        To first order a score depends on the support only through one weighted sum of its rows. Those sums are kept
        exact, which leaves a seventh of the error."""
        self._load_support()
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

    def _rbf(self, squares: np.ndarray) -> np.ndarray:
        """From squared distances, which it overwrites."""
        squares *= -self.gamma_
        return np.exp(squares, out=squares)

    def _kernels(self, features: Features) -> Iterator[np.ndarray]:
        """Between each batch of rows and the support."""
        for batch in features.batches():
            if self.shared_:
                yield self._rbf(self.shared_(batch))
            else:
                scaled, norms = self._points(batch)
                products = inner_products(scaled, self.support_)
                yield self._rbf(squared_distances(products, norms.sum(axis=0), self.support_norms_.sum(axis=0)))

    def _scores(self, features: Features) -> np.ndarray:
        scores = np.concatenate([kernel @ self.coefficients_ for kernel in self._kernels(features)])
        return self.merging_(scores) if self.merging_ else scores

    def _explain(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The kernel is a product of one factor per feature group. An absent feature group's factor is its mean over
        training rows.
        Shapley values are then the integral of a polynomial along the line from all absent to all present (Owen's
        multilinear extension), which Gauss-Legendre quadrature gives with no sampling."""
        if self.shared_ and len(feature_groups(features.blocks)) == 1:  # It gets all that the scores differ by.
            changes = np.concatenate(list(self._kernels(features))) - self.usual_kernel_
            return self._by_class((changes @ self.coefficients_)[:, None], self.usual_kernel_ @ self.coefficients_)
        self._load_support()
        support = np.asarray(self.support_, self.support_norms_.dtype)

        def factors(rows: np.ndarray, norms: np.ndarray) -> np.ndarray:
            by_group = zip(group_spans(features.blocks), norms, self.support_norms_, strict=True)
            return np.stack(
                [
                    self._rbf(squared_distances(rows[:, span] @ support[:, span].T, own, theirs))
                    for span, own, theirs in by_group
                ],
                axis=1,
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
        return self._by_class(np.array(values), absent.prod(axis=0) @ self.coefficients_)

    def _by_class(self, values: np.ndarray, base: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.merging_.explain(values, base) if self.merging_ else (values, base)


def _landmarks(order: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The classes take turns, so that a rare class keeps all its lesions."""
    turn = np.empty(len(order), int)
    for label in np.unique(labels):
        turn[labels[order] == label] = np.arange((labels == label).sum())
    return np.sort(order[np.argsort(turn, kind="stable")[:count]])
