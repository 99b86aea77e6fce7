"""Every metric of one model on one set of lesions, for each resample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dermprobe.baselines.evaluation.statistics import calibration, intervals, metrics
from dermprobe.baselines.evaluation.statistics.intervals import Estimate, effective_groups, macro_average, proportion
from dermprobe.baselines.models.decisions import threshold_at_sensitivity
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions

BENEFIT_THRESHOLDS = (0.05, 0.1, 0.2)
RATES = ("sensitivity", "specificity", "ppv", "npv")

Values = dict[str, Estimate]


def headline(labelled: LabelledLesions) -> str:
    return "auroc" if labelled.binary else "macro_f1"


def support(labelled: LabelledLesions, keep: np.ndarray) -> float:
    """The groups in the second largest class. Nothing can be said of a classifier without two classes."""
    return sorted(effective_groups(labelled.groups[keep & members]) for members in labelled.one_hot.T)[-2]


class Ranking(NamedTuple):
    """The lesions that can be ranked for one class, with scores that may be compared across folds."""

    rows: np.ndarray
    positive: np.ndarray
    for_roc: np.ndarray
    for_precision: np.ndarray
    groups: float


def ranking(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, label: int) -> Ranking:
    positive, folds = labelled.labels[keep] == label, labelled.folds[keep]
    for_roc = for_precision = model.probabilities[keep, label]
    if model.refitted:
        for_roc = metrics.placements(positive, for_roc, folds)
        for_precision = metrics.relative_risks(for_precision, folds)
    ranked = ~np.isnan(for_roc)
    rows, positive = np.flatnonzero(keep)[ranked], positive[ranked]
    groups = min(effective_groups(labelled.groups[rows[side]]) for side in (positive, ~positive))
    return Ranking(rows, positive, for_roc[ranked], for_precision[ranked], groups)


def score(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, counts: np.ndarray) -> Values:
    """Metrics over the lesions in `keep`. A class's own are named `metric:class`. With two classes, the plain names
    are the positive class's; with more, `auroc` and `average_precision` are macro averages."""
    values = _metrics(model, labelled, keep, counts)
    stretch = intervals.cross_validation_stretch(values["auroc"]) if model.refitted else 1
    return {name: replace(own, stretch=stretch) for name, own in values.items()}


def _metrics(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, counts: np.ndarray) -> Values:
    labels, one_hot = labelled.labels[keep], labelled.one_hot[keep]
    groups, decisions = labelled.groups[keep], model.decisions[keep]
    drawn, supported = _rows(counts, np.flatnonzero(keep)), support(labelled, keep)
    per_class = _decisions(one_hot, decisions > 0.5, groups, drawn)
    called = decisions.argmax(axis=1)
    top = _decisions(one_hot, called[:, None] == np.arange(len(labelled.classes)), groups, drawn)
    accuracy = proportion(metrics.mean(called == labels, drawn), effective_groups(groups))
    values = {
        "macro_f1": macro_average([own["f1"] for own in per_class], supported),
        "balanced_accuracy": macro_average([own["sensitivity"] for own in top], supported),
        "accuracy": replace(accuracy, counted=((called == labels).sum(), len(labels))),
    }
    if model.kind == "probabilities":
        values["log_loss"] = Estimate(metrics.log_loss(labels, model.probabilities[keep], drawn), supported)
    reported = [1] if labelled.binary else np.unique(labels).tolist()
    if model.kind != "calls":
        for label in reported:
            per_class[label] |= _ranks(model, labelled, keep, label, counts)
    if labelled.binary:
        return values | per_class[1] | _risk_metrics(model, labelled, keep, drawn)
    names = per_class[reported[0]]
    for name in ("auroc", "average_precision"):
        if name in names:
            values[name] = macro_average([per_class[label][name] for label in reported], supported)
    return values | {f"{name}:{labelled.classes[k]}": per_class[k][name] for name in names for k in reported}


def _rows(counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return counts if len(rows) == len(counts) else counts[rows]  # A copy would take longer than most metrics.


def _decisions(actual: np.ndarray, called: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> list[Values]:
    """For each class, from yes/no arrays (lesions, classes). A metric rests on the groups in its denominator."""
    resampled = metrics.decision_metrics(actual, called, counts)
    per_class = []
    for label, (positive, yes) in enumerate(zip(actual.T, called.T, strict=True)):
        among = {"f1": positive, "sensitivity": positive, "specificity": ~positive, "ppv": yes, "npv": ~yes}
        sizes = {name: effective_groups(groups[rows]) for name, rows in among.items()}
        values = {name: proportion(resampled[name][label], size) for name, size in sizes.items()}
        for name in RATES:
            values[name] = replace(values[name], counted=((positive == yes)[among[name]].sum(), among[name].sum()))
        per_class.append(values)
    return per_class


def _ranks(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, label: int, counts: np.ndarray) -> Values:
    ranked = ranking(model, labelled, keep, label)
    counts = _rows(counts, ranked.rows)
    auroc, precision = metrics.ranking_metrics(ranked.positive, ranked.for_roc, counts)
    if model.refitted:
        _, precision = metrics.ranking_metrics(ranked.positive, ranked.for_precision, counts)
    return {
        "auroc": intervals.area_under_roc(auroc, ranked.groups),
        "average_precision": proportion(precision, ranked.groups),
    }


def auroc_of(model: Predictions, labelled: LabelledLesions, counts: np.ndarray) -> Estimate:
    """What `score` calls `auroc`, without the other metrics."""
    return auroc_within(model, labelled, np.zeros(labelled.one_hot.shape, int), counts)


def auroc_within(model: Predictions, labelled: LabelledLesions, strata: np.ndarray, counts: np.ndarray) -> Estimate:
    """The AUROC over pairs of lesions from one stratum. `strata` has a column for each class, and -1 for none.

    A stratum weighs by how much it can tell, positives × negatives / lesions, as in van Elteren's test."""
    per_class = []
    for label in [1] if labelled.binary else np.unique(labelled.labels):
        parts, weights = [], []
        for stratum in np.setdiff1d(strata[:, label], -1):
            ranked = ranking(model, labelled, model.answered & (strata[:, label] == stratum), label)
            if ranked.groups:
                area, _ = metrics.ranking_metrics(ranked.positive, ranked.for_roc, _rows(counts, ranked.rows))
                parts.append(Estimate(area, ranked.groups))
                weights.append(ranked.positive.sum() * (~ranked.positive).mean())
        per_class += [intervals.weighted_mean(parts, weights)] if parts else []
    if not per_class:
        return Estimate(np.full(counts.shape[1], np.nan), 0)
    groups = sorted(own.groups for own in per_class)[-min(2, len(per_class))]
    auroc = per_class[0] if labelled.binary else macro_average(per_class, groups)
    return replace(auroc, stretch=intervals.cross_validation_stretch(auroc) if model.refitted else 1)


def calibration_fit(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, counts: np.ndarray) -> Values:
    """The slope and the intercept. With more than two classes, they are for the most probable class being right."""
    groups = support(labelled, keep)
    if model.kind != "probabilities" or groups < intervals.FEWEST_GROUPS:
        return {}
    probabilities = model.probabilities[keep]
    chosen = np.ones(len(probabilities), int) if labelled.binary else probabilities.argmax(axis=1)
    happened, risks = labelled.labels[keep] == chosen, probabilities[np.arange(len(chosen)), chosen]
    return {
        "calibration_slope": Estimate(calibration.slope(happened, risks, counts[keep]), groups),
        "calibration_intercept": Estimate(calibration.intercept(happened, risks, counts[keep]), groups),
    }


def _risk_metrics(model: Predictions, labelled: LabelledLesions, keep: np.ndarray, counts: np.ndarray) -> Values:
    values: Values = {}
    positive, risks = labelled.labels[keep] == 1, model.probabilities[keep, 1]
    if model.screened is not None:
        [screening] = _decisions(positive[:, None], model.screened[keep, None] == 1, labelled.groups[keep], counts)
        values |= {f"screening_{name}": screening[name] for name in ("sensitivity", "specificity")}
    if model.kind == "probabilities":
        groups = support(labelled, keep)
        values["brier"] = Estimate(calibration.brier(positive, risks, counts), groups)
        values["observed_over_expected"] = Estimate(calibration.observed_over_expected(positive, risks, counts), groups)
        benefits = calibration.net_benefit(positive, risks, np.array(BENEFIT_THRESHOLDS), counts)
        for threshold, benefit in zip(BENEFIT_THRESHOLDS, benefits, strict=True):
            values[f"net_benefit_{threshold:g}"] = Estimate(benefit, groups)
    return values


def hindsight(model: Predictions, labelled: LabelledLesions, sensitivity: float) -> Values:
    """For a yes/no task with both outcomes: the threshold that hindsight would choose, which has no interval."""
    keep = model.answered
    positive, risks = labelled.labels[keep] == 1, model.probabilities[keep, 1]
    threshold = threshold_at_sensitivity(risks, positive, sensitivity)
    resampled = {
        "hindsight_threshold": np.array([threshold]),
        "hindsight_sensitivity": np.array([(risks[positive] >= threshold).mean()]),
        "hindsight_specificity": np.array([(risks[~positive] < threshold).mean()]),
    }
    return {name: Estimate(own, support(labelled, keep)) for name, own in resampled.items()}
