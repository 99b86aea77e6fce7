"""Fits a plan on every fold, and `final` on all the training lesions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from dermprobe.baselines.models.custom import CustomHead
from dermprobe.baselines.models.splits import in_row_order, splits_of
from dermprobe.baselines.models.subtypes import subtype_codes
from dermprobe.baselines.training.fits import Fit, Fold, fit_ensemble, fit_head
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import FINAL, Plan
from dermprobe.baselines.training.predictions import Predictions, Rule, decide
from dermprobe.baselines.training.scheduler import Fitter, Job
from dermprobe.features.common.checksums import digest_of
from dermprobe.features.matrix.blocks import feature_groups
from dermprobe.features.matrix.features import Features

# The number of the fit that trains on every training lesion and predicts the test lesions.
WHOLE = -1

# The fits to make, by model and fold, and whether each is saved.
Wanted = dict[tuple[str, int], bool]


@dataclass(frozen=True)
class Sweep:
    """`fits` are by model name and fold number; `computed` lists those that were not in the cache."""

    plan: Plan
    labelled: LabelledLesions
    feature_groups: list[str]
    folds: dict[int, Fold]
    fits: dict[tuple[str, int], Fit]
    computed: list[tuple[str, int]]

    @property
    def numbers(self) -> list[int]:
        return [number for number in self.folds if number != WHOLE]

    def pad_classes(self, values: np.ndarray, number: int) -> np.ndarray:
        """With a column for every class: zero for those that the fold's training rows lack."""
        wide = np.zeros((*values.shape[:-1], len(self.labelled.classes)), values.dtype)
        wide[..., self.folds[number].classes] = values
        return wide

    def probabilities(self, name: str, number: int, part: str = "logits") -> np.ndarray:
        return self.pad_classes(softmax(self.fits[name, number].arrays[part], axis=1), number)

    def rule(self, name: str, number: int, options: Options) -> Rule:
        fold = self.folds[number]
        return Rule.learn(
            self.probabilities(name, number, "inner"), fold.classes[fold.labels], options.rule, options.sensitivity
        )

    def in_row_order(self, by_fold: list[np.ndarray]) -> np.ndarray:
        return in_row_order(splits_of(self.labelled.folds), by_fold)

    def predictions(self, options: Options) -> list[Predictions]:
        """Out-of-fold answers of every model."""
        return [
            decide(
                entry.name,
                entry.about,
                self.in_row_order([self.probabilities(entry.name, number) for number in self.numbers]),
                self.labelled.folds,
                [self.rule(entry.name, number, options) for number in self.numbers],
                refitted=True,
            )
            for entry in self.plan.entries
        ]

    def test_predictions(self, options: Options) -> list[Predictions]:
        """Every model's answers for the test lesions, at thresholds that were fixed in training."""
        one_fold = np.zeros(len(self.folds[WHOLE].held_out), int)
        return [
            decide(
                entry.name,
                entry.about,
                self.probabilities(entry.name, WHOLE),
                one_fold,
                [self.rule(entry.name, WHOLE, options)],
            )
            for entry in self.plan.entries
        ]


def folds_of(labelled: LabelledLesions) -> dict[int, Fold]:
    return {
        number: fold_of(labelled, train, labelled.rows[rest])
        for number, (train, rest) in enumerate(splits_of(labelled.folds))
    }


def whole_fold(labelled: LabelledLesions, lesions: int) -> dict[int, Fold]:
    return {WHOLE: fold_of(labelled, slice(None), np.setdiff1d(np.arange(lesions), labelled.rows))}


def fold_of(labelled: LabelledLesions, train: np.ndarray | slice, held_out: np.ndarray) -> Fold:
    classes, labels = np.unique(labelled.labels[train], return_inverse=True)
    subtypes = subtype_codes(labels, None if labelled.subtypes is None else labelled.subtypes[train])
    return Fold(labelled.rows[train], held_out, labels, labelled.groups[train], classes, subtypes)


def run_sweep(
    plan: Plan,
    features: Features,
    labelled: LabelledLesions,
    folds: dict[int, Fold],
    fitter: Fitter,
    externals: Mapping[str, np.ndarray] | None = None,
    every_model: bool = False,
) -> Sweep:
    """`externals` has other models' logits for every row of `features`. On the fold `WHOLE`, only `final` is fitted,
    unless the test lesions are to score `every_model`."""
    saved = {*plan.final.members, FINAL} if WHOLE in folds else set()
    wanted = {
        (entry.name, number): number == WHOLE and entry.name in saved
        for entry in plan.entries
        for number in folds
        if number != WHOLE or every_model or entry.name in saved
    }
    fits, computed = fitter.run(_head_jobs(plan, features, folds, wanted), "Fitting")
    sweep = Sweep(plan, labelled, list(feature_groups(features.blocks)), folds, fits, computed)
    ensembled, newly_ensembled = fitter.run(_ensemble_jobs(sweep, externals or {}, wanted), "Ensembling")
    return replace(sweep, fits=fits | ensembled, computed=computed + newly_ensembled)


def _head_jobs(plan: Plan, features: Features, folds: dict[int, Fold], wanted: Wanted) -> dict[tuple[str, int], Job]:
    jobs = {}
    for name, model in plan.models.items():
        own = features.only(model.blocks)
        for number, fold in folds.items():
            if (name, number) in wanted:
                wishes = {"explain": name in plan.explained and number != WHOLE, "save": wanted[name, number]}
                # The code of a user's own estimator can change without any sign here, so its fits are not cached.
                cached = not isinstance(model.head, CustomHead)
                inputs = [_described(model.head, fold), own.digests(), wishes] if cached else None
                jobs[name, number] = Job(inputs, partial(fit_head, model.head, own, fold, **wishes))
    return jobs


def _ensemble_jobs(sweep: Sweep, externals: Mapping[str, np.ndarray], wanted: Wanted) -> dict[tuple[str, int], Job]:
    @cache  # Several ensembles have the same members.
    def gathered(names: tuple[str, ...], number: int, explain: bool) -> tuple[dict[str, np.ndarray], str]:
        members = _members(sweep, names, number, explain, externals)
        return members, digest_of(*members.values())

    jobs = {}
    for planned in sweep.plan.ensembles:
        for number, fold in sweep.folds.items():
            if (planned.name, number) in wanted:
                explain, save = planned.name in sweep.plan.explained and number != WHOLE, wanted[planned.name, number]
                members, digest = gathered(planned.members, number, explain)
                inputs = [_described(planned.ensemble, fold), digest, save]
                jobs[planned.name, number] = Job(inputs, partial(fit_ensemble, planned.ensemble, members, fold, save))
    return jobs


def _given_logits(logits: np.ndarray, fold: Fold) -> dict[str, np.ndarray]:
    """Another model's answers as a member's arrays. It learned nothing here, so all of them count as held out."""
    return {"inner": logits[fold.training][:, fold.classes], "logits": logits[fold.held_out][:, fold.classes]}


def _members(
    sweep: Sweep, names: tuple[str, ...], number: int, explain: bool, externals: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    fold = sweep.folds[number]
    arrays = [
        _given_logits(externals[name], fold) if name in externals else sweep.fits[name, number].arrays for name in names
    ]
    members = {part: np.stack([own[part] for own in arrays], axis=1) for part in ("inner", "logits")}
    if explain:
        members["base"] = np.stack([own["base"] for own in arrays])
        members["shap"] = np.zeros(
            (len(fold.held_out), len(sweep.feature_groups), len(arrays), len(fold.classes)), np.float32
        )
        for member, (name, own) in enumerate(zip(names, arrays, strict=True)):
            places = [
                sweep.feature_groups.index(feature_group)
                for feature_group in feature_groups(sweep.plan.models[name].blocks)
            ]
            members["shap"][:, places, member] = own["shap"]
    return members


def _described(estimator: BaseEstimator, fold: Fold) -> list[str]:
    settings = repr(estimator.get_params(deep=False))
    return [
        type(estimator).__name__,
        settings,
        digest_of(fold.training, fold.held_out, fold.labels, fold.groups, fold.subtypes),
    ]
