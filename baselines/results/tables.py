"""Metrics with intervals, for the whole cohort and its subgroups, and each model's difference from the lead."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from baselines.outcomes import Scored
from baselines.results.scoring import Values, headline, score, score_in_depth, support
from baselines.stats import comparisons
from baselines.stats.intervals import FEWEST_GROUPS
from baselines.sweep.plan import PREVALENCE
from baselines.truth import Truth

ALL, TEST = "all", "test"
FEWEST_IN_SUBGROUP = 30
# DeLong's normal approximation needs the smaller class to hold this many lesions' worth of wrongly ordered pairs.
FEWEST_FOR_DELONG = 20
SUBGROUP_METRICS = ("macro_f1", "balanced_accuracy", "accuracy", "auroc", "sensitivity", "specificity")
COLUMNS = ["model", "subgroup", "metric", "value", "low", "high", "n"]


@dataclass(frozen=True)
class Measured:
    """`comparisons` has, for each model but the first, the first's headline metric less its own."""

    metrics: pd.DataFrame
    comparisons: pd.DataFrame


def rows_of(model: str, subgroup: str, values: Values, size: int) -> list[tuple[object, ...]]:
    return [(model, subgroup, name, *own.interval(), size) for name, own in values.items()]


def measure(
    models: list[Scored],
    featured: Collection[str],
    truth: Truth,
    subgroups: pd.DataFrame,
    counts: np.ndarray,
    sensitivity: float,
) -> Measured:
    """The first model is the lead. The `featured` ones are also measured in depth and by subgroup."""
    lead, rows, differences = models[0], [], []
    lead_values = score(lead, truth, lead.answered, counts)
    for model in models:
        keep = model.answered
        values = lead_values if model is lead else score(model, truth, keep, counts)
        rows += rows_of(model.name, ALL, values, keep.sum())
        if model.name in featured:
            rows += _featured_rows(model, truth, subgroups, counts, sensitivity)
        both = keep & lead.answered
        if model is not lead and both.any():
            ours = lead_values if (both == lead.answered).all() else score(lead, truth, both, counts)
            theirs = values if (both == keep).all() else score(model, truth, both, counts)
            metric = _compared_on(model, truth)
            gap = ours[metric] - theirs[metric]
            z = np.nan
            if suits_delong(lead, truth, both) and suits_delong(model, truth, both):
                z = comparisons.delong_z(
                    truth.labels[both] == 1, lead.probabilities[both, 1], model.probabilities[both, 1]
                )
            differences.append((model.name, metric, *gap.interval(), gap.p_value(), z, both.sum()))
    compared = pd.DataFrame(differences, columns=["model", "metric", "difference", "low", "high", "p", "delong_z", "n"])
    compared.insert(6, "p_holm", comparisons.holm(compared["p"].to_numpy(float)))
    return Measured(pd.DataFrame(rows, columns=COLUMNS), compared)


def _compared_on(model: Scored, truth: Truth) -> str:
    if model.name == PREVALENCE:
        return "auroc"  # Calls made at random can have a higher F1 than one answer for all, but no higher AUROC.
    return "balanced_accuracy" if truth.binary and model.kind == "calls" else headline(truth)


def suits_delong(model: Scored, truth: Truth, keep: np.ndarray) -> bool:
    """DeLong's method is for fixed scores of independent lesions, away from the edges."""
    independent = len(np.unique(truth.groups[keep])) == keep.sum()
    smaller = support(truth, keep)
    if not truth.binary or model.kind == "calls" or model.refitted or not independent or not smaller:
        return False
    auroc = roc_auc_score(truth.labels[keep], model.probabilities[keep, 1])
    return smaller * min(auroc, 1 - auroc) >= FEWEST_FOR_DELONG


def _featured_rows(
    model: Scored, truth: Truth, subgroups: pd.DataFrame, counts: np.ndarray, sensitivity: float
) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    keep = model.answered
    if suits_delong(model, truth, keep):
        delong = comparisons.delong_interval(truth.labels[keep] == 1, model.probabilities[keep, 1])
        rows.append((model.name, ALL, "auroc_delong", *delong, keep.sum()))
    if truth.binary and model.kind != "calls" and support(truth, keep) >= FEWEST_GROUPS:
        rows += rows_of(model.name, ALL, score_in_depth(model, truth, counts, sensitivity), keep.sum())
    for name, column in subgroups.fillna("missing").items():
        for level in sorted(column.unique()):
            members, subgroup = keep & (column == level).to_numpy(), f"{name}={level}"
            if members.sum() < FEWEST_IN_SUBGROUP or support(truth, members) < FEWEST_GROUPS:
                rows.append((model.name, subgroup, headline(truth), np.nan, np.nan, np.nan, members.sum()))
                continue
            values = score(model, truth, members, counts)
            shown = {metric: values[metric] for metric in SUBGROUP_METRICS if metric in values}
            rows += rows_of(model.name, subgroup, shown, members.sum())
    return rows
