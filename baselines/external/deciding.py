"""Decisions and ensembles for other models' predictions. Whatever is learned is learned without the lesion judged."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from dermprobe.baselines.external.matching import ExternalModel
from dermprobe.baselines.models.decisions import shifted
from dermprobe.baselines.models.ensembles import Stack, WeightedMean
from dermprobe.baselines.models.splits import splits_of
from dermprobe.baselines.models.tuning import centred
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import PAPER_VIEWS, PlannedEnsemble, paper_ensembles, user_mix
from dermprobe.baselines.training.predictions import Predictions, Rule, decide
from dermprobe.features.common.errors import unknown

# A plain mean must keep tiny scores apart. A regression must not be ruled by a score of exactly 0 or 1.
MEAN_FLOOR, REGRESSION_FLOOR = 1e-12, 1e-4


def as_logits(scores: np.ndarray, floor: float = REGRESSION_FLOOR) -> np.ndarray:
    return centred(np.log(np.maximum(scores, floor)))


def external_predictions(
    externals: list[ExternalModel], labelled: LabelledLesions, options: Options, thresholds: Mapping[str, float | str]
) -> list[Predictions]:
    """Each model, followed by its views if it has several."""
    for name in thresholds.keys() - {""} - {external.name for external in externals}:
        raise unknown("model in --threshold", name, [external.name for external in externals])
    scored = []
    for external in externals:
        usual = "top" if options.rule == "top" and external.rule != "top column" else external.rule
        external = replace(external, rule=thresholds.get(external.name, thresholds.get("", usual)))
        scored.append(_decided(external.name, external.about, external.scores, external, labelled, options))
        for view, scores in external.by_view.items() if len(external.by_view) > 1 else ():
            alone = replace(external, top=np.nan_to_num(scores).argmax(axis=1))
            about = f"{external.name} on the {view} picture"
            decided = _decided(f"{external.name}-{view}", about, scores, alone, labelled, options)
            scored.append(replace(decided, one_view=True))
    return [model for model in scored if model.answered.any()]


def _decided(
    name: str, about: str, scores: np.ndarray, external: ExternalModel, labelled: LabelledLesions, options: Options
) -> Predictions:
    scores = scores[labelled.rows]
    answered = ~np.isnan(scores[:, 0])
    rule = external.rule
    aim = "sensitivity" if rule == "sensitivity" else options.rule
    trained = (train[answered[train]] for train, _ in splits_of(labelled.folds))
    model = decide(
        name,
        about,
        scores,
        labelled.folds,
        [
            Rule.learn(scores[rows], labelled.labels[rows], aim, options.sensitivity, calibrated=False)
            for rows in trained
        ],
    )
    decisions, how = model.decisions, "threshold by cross-validation"
    if rule in ("top", "top column"):
        decisions, how = (
            (external.top[labelled.rows, None] == np.arange(scores.shape[1])).astype(float),
            "its top class",
        )
    elif rule == "half":
        decisions, how = scores, "yes above 0.5"
    elif isinstance(rule, float):
        decisions, how = shifted(scores, np.full(scores.shape[1], rule)), f"threshold {rule:g}"
    sums_to_one = np.allclose(scores[answered].sum(axis=1), 1, atol=0.01)
    return replace(
        model,
        about=f"{about}; {how}",
        decisions=np.where(answered[:, None], decisions, np.nan),
        kind="probabilities" if sums_to_one and not external.only_calls else "scores",
    )


def external_ensembles(
    externals: list[ExternalModel], labelled: LabelledLesions, options: Options, mix: dict[str, float]
) -> list[Predictions]:
    """Over the three MIDAS views if the models cover them, as the paper does; otherwise over the models."""
    members = {external.name: external.scores for external in externals}
    ensembles = [user_mix(mix, list(members), options.seed)] if mix else []
    views = {
        view: [external.by_view[view] for external in externals if view in external.by_view] for view in PAPER_VIEWS
    }
    if all(views.values()):
        members |= {
            f"view {view}": np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan) for view, scores in views.items()
        }
        ensembles += paper_ensembles(tuple(f"view {view}" for view in views), options.seed)
    elif len(members) > 1:
        ensembles.append(
            PlannedEnsemble("ensemble-a", "equal mean of the models", WeightedMean(None, options.seed), tuple(members))
        )
        ensembles.append(
            PlannedEnsemble("ensemble-c", "logistic regression on the models", Stack(options.seed), tuple(members))
        )
    return [
        _ensembled(
            planned, np.stack([members[name][labelled.rows] for name in planned.members], axis=1), labelled, options
        )
        for planned in ensembles
    ]


def _ensembled(
    planned: PlannedEnsemble, scores: np.ndarray, labelled: LabelledLesions, options: Options
) -> Predictions:
    logits = as_logits(scores, MEAN_FLOOR if isinstance(planned.ensemble, WeightedMean) else REGRESSION_FLOOR)
    answered = ~np.isnan(scores[:, :, 0]).all(axis=1)
    probabilities, rules = np.full(scores[:, 0].shape, np.nan), []
    for train, rest in splits_of(labelled.folds):
        train = train[answered[train]]
        fitted = clone(planned.ensemble).fit(logits[train], labelled.labels[train], labelled.groups[train])
        probabilities[rest] = softmax(fitted.logits(logits[rest]), axis=1).round(10)  # Rounding keeps ties tied.
        inner, calibrated = softmax(fitted.held_out_, axis=1).round(10), isinstance(fitted, Stack)
        rules.append(Rule.learn(inner, labelled.labels[train], options.rule, options.sensitivity, calibrated))
    probabilities[~answered] = np.nan
    return decide(
        planned.name, planned.about, probabilities, labelled.folds, rules, isinstance(planned.ensemble, Stack)
    )
