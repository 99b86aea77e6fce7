"""Decisions and ensembles for other models' predictions. Whatever is learned is learned without the lesion judged."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from baselines.config import Settings
from baselines.models.decisions import shifted
from baselines.models.ensembles import Stack, WeightedMean
from baselines.models.tuning import centred
from baselines.outcomes import Rule, Scored, decide
from baselines.rivals.matching import Rival
from baselines.splits import splits_of
from baselines.sweep.plan import PAPER_VIEWS, Blend, paper_ensembles, user_mix
from baselines.truth import Truth
from features.errors import unknown

# A plain mean must keep tiny scores apart. A regression must not be ruled by a score of exactly 0 or 1.
MEAN_FLOOR, REGRESSION_FLOOR = 1e-12, 1e-4


def as_logits(scores: np.ndarray, floor: float = REGRESSION_FLOOR) -> np.ndarray:
    return centred(np.log(np.maximum(scores, floor)))


def score_rivals(rivals: list[Rival], truth: Truth, settings: Settings) -> list[Scored]:
    """Each model, followed by its views if it has several."""
    for name in settings.threshold.keys() - {""} - {rival.name for rival in rivals}:
        raise unknown("model in --threshold", name, [rival.name for rival in rivals])
    scored = []
    for rival in rivals:
        scored.append(_decided(rival.name, rival.about, rival.scores, rival, truth, settings))
        for view, scores in rival.by_view.items() if len(rival.by_view) > 1 else ():
            alone = replace(rival, top=np.nan_to_num(scores).argmax(axis=1))
            scored.append(
                _decided(f"{rival.name}-{view}", f"{rival.name} on the {view} picture", scores, alone, truth, settings)
            )
    return [model for model in scored if model.answered.any()]


def _decided(name: str, about: str, scores: np.ndarray, rival: Rival, truth: Truth, settings: Settings) -> Scored:
    scores = scores[truth.rows]
    answered = ~np.isnan(scores[:, 0])
    rule = settings.threshold.get(rival.name, settings.threshold.get("", rival.rule))
    aim = "sensitivity" if rule == "sensitivity" else settings.rule
    trained = (train[answered[train]] for train, _ in splits_of(truth.folds))
    model = decide(
        name,
        about,
        scores,
        truth.folds,
        [Rule.learn(scores[rows], truth.labels[rows], aim, settings.sensitivity, calibrated=False) for rows in trained],
    )
    decisions, how = model.decisions, "threshold by cross-validation"
    if rule in ("top", "top column"):
        decisions, how = (rival.top[truth.rows, None] == np.arange(scores.shape[1])).astype(float), "its top class"
    elif rule == "half":
        decisions, how = scores, "yes above 0.5"
    elif isinstance(rule, float):
        decisions, how = shifted(scores, np.full(scores.shape[1], rule)), f"threshold {rule:g}"
    sums_to_one = np.allclose(scores[answered].sum(axis=1), 1, atol=0.01)
    return replace(
        model,
        about=f"{about}; {how}",
        decisions=np.where(answered[:, None], decisions, np.nan),
        kind="probabilities" if sums_to_one else "scores",
    )


def ensemble_rivals(rivals: list[Rival], truth: Truth, settings: Settings) -> list[Scored]:
    """Over the three MIDAS views if the models cover them, as the paper does; otherwise over the models."""
    members = {rival.name: rival.scores for rival in rivals}
    blends = [user_mix(settings.mix, list(members), settings.seed)] if settings.mix else []
    views = {view: [rival.by_view[view] for rival in rivals if view in rival.by_view] for view in PAPER_VIEWS}
    if all(views.values()):
        members |= {
            f"view {view}": np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan) for view, scores in views.items()
        }
        blends += paper_ensembles(tuple(f"view {view}" for view in views), settings.seed)
    elif len(members) > 1:
        blends.append(
            Blend("ensemble-a", "equal mean of the models", WeightedMean(None, settings.seed), tuple(members))
        )
        blends.append(Blend("ensemble-c", "logistic regression on the models", Stack(settings.seed), tuple(members)))
    return [
        _blended(blend, np.stack([members[name][truth.rows] for name in blend.members], axis=1), truth, settings)
        for blend in blends
    ]


def _blended(blend: Blend, scores: np.ndarray, truth: Truth, settings: Settings) -> Scored:
    logits = as_logits(scores, MEAN_FLOOR if isinstance(blend.ensemble, WeightedMean) else REGRESSION_FLOOR)
    answered = ~np.isnan(scores[:, :, 0]).all(axis=1)
    probabilities, rules = np.full(scores[:, 0].shape, np.nan), []
    for train, rest in splits_of(truth.folds):
        train = train[answered[train]]
        fitted = clone(blend.ensemble).fit(logits[train], truth.labels[train], truth.groups[train])
        probabilities[rest] = softmax(fitted.logits(logits[rest]), axis=1).round(10)  # Rounding keeps ties tied.
        inner, calibrated = softmax(fitted.held_out_, axis=1).round(10), isinstance(fitted, Stack)
        rules.append(Rule.learn(inner, truth.labels[train], settings.rule, settings.sensitivity, calibrated))
    probabilities[~answered] = np.nan
    return decide(blend.name, blend.about, probabilities, truth.folds, rules, isinstance(blend.ensemble, Stack))
