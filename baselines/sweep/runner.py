"""Fits a plan on every fold, and `final` on all the training lesions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from baselines.models.custom import CustomHead
from baselines.outcomes import Rule, Scored, decide
from baselines.splits import in_row_order, splits_of
from baselines.sweep.fits import Fit, Fold, fit_blend, fit_head
from baselines.sweep.plan import FINAL, Plan
from baselines.sweep.scheduler import Fitter, Job
from baselines.truth import Truth
from features.blocks import players
from features.checksums import digest_of
from features.matrix import Features

# The number of the fit that trains on every training lesion and predicts the test lesions.
WHOLE = -1


@dataclass(frozen=True)
class Sweep:
    """`fits` are by model name and fold number; `computed` lists those that were not in the cache."""

    plan: Plan
    truth: Truth
    players: list[str]
    folds: dict[int, Fold]
    fits: dict[tuple[str, int], Fit]
    computed: list[tuple[str, int]]

    @property
    def numbers(self) -> list[int]:
        return [number for number in self.folds if number != WHOLE]

    def widened(self, values: np.ndarray, number: int) -> np.ndarray:
        """With a column for every class: zero for those that the fold's training rows lack."""
        wide = np.zeros((*values.shape[:-1], len(self.truth.classes)), values.dtype)
        wide[..., self.folds[number].classes] = values
        return wide

    def probabilities(self, name: str, number: int, part: str = "logits") -> np.ndarray:
        return self.widened(softmax(self.fits[name, number].arrays[part], axis=1), number)

    def rule(self, name: str, number: int, aim: str, sensitivity: float) -> Rule:
        fold = self.folds[number]
        return Rule.learn(self.probabilities(name, number, "inner"), fold.classes[fold.labels], aim, sensitivity)

    def in_row_order(self, by_fold: list[np.ndarray]) -> np.ndarray:
        return in_row_order(splits_of(self.truth.folds), by_fold)

    def scored(self, aim: str, sensitivity: float) -> list[Scored]:
        """Out-of-fold answers of every model, `final` first."""
        return [
            decide(
                entry.name,
                entry.about,
                self.in_row_order([self.probabilities(entry.name, number) for number in self.numbers]),
                self.truth.folds,
                [self.rule(entry.name, number, aim, sensitivity) for number in self.numbers],
                refitted=True,
            )
            for entry in self.plan.entries
        ]


def folds_of(truth: Truth) -> dict[int, Fold]:
    return {
        number: _fold(truth, train, truth.rows[rest]) for number, (train, rest) in enumerate(splits_of(truth.folds))
    }


def whole_fold(truth: Truth, lesions: int) -> dict[int, Fold]:
    return {WHOLE: _fold(truth, slice(None), np.setdiff1d(np.arange(lesions), truth.rows))}


def _fold(truth: Truth, train: np.ndarray | slice, held_out: np.ndarray) -> Fold:
    classes, labels = np.unique(truth.labels[train], return_inverse=True)
    return Fold(truth.rows[train], held_out, labels, truth.groups[train], classes)


def run_sweep(
    plan: Plan,
    features: Features,
    truth: Truth,
    folds: dict[int, Fold],
    fitter: Fitter,
    rivals: Mapping[str, np.ndarray] | None = None,
) -> Sweep:
    """`rivals` has other models' logits for every row of `features`."""
    with fitter:
        fits, computed = fitter.run(_head_jobs(plan, features, folds), "Fitting")
        sweep = Sweep(plan, truth, list(players(features.blocks)), folds, fits, computed)
        blended, newly_blended = fitter.run(_blend_jobs(sweep, rivals or {}), "Ensembling")
    return replace(sweep, fits=fits | blended, computed=computed + newly_blended)


def _head_jobs(plan: Plan, features: Features, folds: dict[int, Fold]) -> dict[tuple[str, int], Job]:
    jobs = {}
    for name, model in plan.models.items():
        own = features.only(model.blocks)
        for number, fold in folds.items():
            if number != WHOLE or name in plan.blends[0].members:
                wishes = {"explain": name in plan.explained and number != WHOLE, "save": number == WHOLE}
                # The code of a user's own estimator can change without any sign here, so its fits are not cached.
                cached = not isinstance(model.head, CustomHead)
                inputs = [_described(model.head, fold), own.digests(), wishes] if cached else None
                jobs[name, number] = Job(inputs, partial(fit_head, model.head, own, fold, **wishes))
    return jobs


def _blend_jobs(sweep: Sweep, rivals: Mapping[str, np.ndarray]) -> dict[tuple[str, int], Job]:
    @cache  # Several blends have the same members.
    def gathered(names: tuple[str, ...], number: int, explain: bool) -> tuple[dict[str, np.ndarray], str]:
        members = _members(sweep, names, number, explain, rivals)
        return members, digest_of(*members.values())

    jobs = {}
    for blend in sweep.plan.blends:
        for number, fold in sweep.folds.items():
            if number != WHOLE or blend.name == FINAL:
                members, digest = gathered(
                    blend.members, number, blend.name in sweep.plan.explained and number != WHOLE
                )
                inputs = [_described(blend.ensemble, fold), digest, number == WHOLE]
                jobs[blend.name, number] = Job(
                    inputs, partial(fit_blend, blend.ensemble, members, fold, number == WHOLE)
                )
    return jobs


def _given_logits(logits: np.ndarray, fold: Fold) -> dict[str, np.ndarray]:
    """Another model's answers as a member's arrays. It learned nothing here, so all of them count as held out."""
    return {"inner": logits[fold.training][:, fold.classes], "logits": logits[fold.held_out][:, fold.classes]}


def _members(
    sweep: Sweep, names: tuple[str, ...], number: int, explain: bool, rivals: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    fold = sweep.folds[number]
    arrays = [
        _given_logits(rivals[name], fold) if name in rivals else sweep.fits[name, number].arrays for name in names
    ]
    members = {part: np.stack([own[part] for own in arrays], axis=1) for part in ("inner", "logits")}
    if explain:
        members["base"] = np.stack([own["base"] for own in arrays])
        members["shap"] = np.zeros((len(fold.held_out), len(sweep.players), len(arrays), len(fold.classes)), np.float32)
        for member, (name, own) in enumerate(zip(names, arrays, strict=True)):
            places = [sweep.players.index(player) for player in players(sweep.plan.models[name].blocks)]
            members["shap"][:, places, member] = own["shap"]
    return members


def _described(estimator: BaseEstimator, fold: Fold) -> list[str]:
    settings = repr(estimator.get_params(deep=False))
    return [type(estimator).__name__, settings, digest_of(fold.training, fold.held_out, fold.labels, fold.groups)]
