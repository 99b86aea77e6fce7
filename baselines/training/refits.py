"""The same models fitted again: without each hospital, on fewer lesions, and with other seeds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dermprobe.baselines.training.fits import Fold
from dermprobe.baselines.training.labels import LabelledLesions, can_train
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import FINAL, Plan
from dermprobe.baselines.training.predictions import Predictions, decide
from dermprobe.baselines.training.sweep import Sweep, fold_of, folds_of

FEWEST_IN_HOSPITAL = 10
MOST_HOSPITALS = 20
SHARES = (1 / 8, 1 / 4, 1 / 2)
FEWEST_ON_CURVE = 10

# Fits a plan on these folds of these lesions.
Fitting = Callable[[Plan, LabelledLesions, dict[int, Fold]], Sweep]


@dataclass(frozen=True)
class Refits:
    """All have a row for each training lesion.

    held_out: `final`, trained without the lesion's own hospital. trained_on: the lesions left for that, by hospital.
    smaller: the lead head, by the mean number of lesions that it was trained on.
    repeats: every model with its folds, by seed.
    """

    held_out: Predictions | None
    trained_on: dict[str, int]
    smaller: dict[int, Predictions]
    repeats: dict[int, tuple[LabelledLesions, list[Predictions]]]


def hospital_folds(labelled: LabelledLesions, hospitals: pd.Series) -> dict[str, Fold]:
    """Each hospital is held out in turn. A patient who was also seen there is left out of training, and so is a lesion
    whose hospital is unknown, as it may be that one."""
    sizes, folds = hospitals.value_counts().sort_index(), {}
    for name in sizes[sizes >= FEWEST_IN_HOSPITAL].nlargest(MOST_HOSPITALS).sort_index().index:
        own = (hospitals == name).to_numpy()
        train = np.flatnonzero(hospitals.notna() & ~np.isin(labelled.groups, labelled.groups[own]))
        if can_train(labelled, train):
            folds[name] = fold_of(labelled, train, labelled.rows[own])
    return folds


def held_out_hospitals(
    plan: Plan, labelled: LabelledLesions, hospitals: pd.Series, fit: Fitting, options: Options
) -> tuple[Predictions | None, dict[str, int]]:
    folds = hospital_folds(labelled, hospitals)
    if not folds:
        return None, {}
    sweep = fit(plan.only(plan.final.members, plan.final), labelled, dict(enumerate(folds.values())))
    numbers = pd.Index(folds).get_indexer(hospitals)
    probabilities = np.full((len(numbers), len(labelled.classes)), np.nan)
    for number in sweep.numbers:
        probabilities[numbers == number] = sweep.probabilities(FINAL, number)
    rules = [sweep.rule(FINAL, number, options) for number in sweep.numbers]
    return decide(FINAL, "", probabilities, numbers, rules), {name: len(own.training) for name, own in folds.items()}


def learning_curve(plan: Plan, labelled: LabelledLesions, fit: Fitting, options: Options) -> dict[int, Predictions]:
    """Each fold's training groups are thinned, and its held-out lesions stay the same."""
    draws = np.random.default_rng(options.seed).permutation(labelled.groups.max() + 1)[labelled.groups]
    curve = {}
    for share in SHARES:
        kept = draws < share * (labelled.groups.max() + 1)
        training = {number: np.flatnonzero(kept & (labelled.folds != number)) for number in np.unique(labelled.folds)}
        if all(len(rows) >= FEWEST_ON_CURVE and can_train(labelled, rows) for rows in training.values()):
            folds = {
                int(number): fold_of(labelled, rows, labelled.rows[labelled.folds == number])
                for number, rows in training.items()
            }
            (model,) = fit(plan.only([plan.lead.name]), labelled, folds).predictions(options)
            curve[round(np.mean([len(rows) for rows in training.values()]))] = model
    return curve


def repeated(plan: Plan, labelled: LabelledLesions, fit: Fitting, options: Options) -> list[Predictions]:
    return fit(replace(plan, explained=frozenset()), labelled, folds_of(labelled)).predictions(options)
