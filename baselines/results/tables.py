"""Metrics with intervals, for the whole cohort and its subgroups, and each model's difference from the lead."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from baselines.outcomes import Scored
from baselines.results.scoring import Values, headline, score, score_in_depth
from baselines.stats import comparisons
from baselines.stats.bootstrap import interval
from baselines.truth import Truth

ALL, TEST = "all", "test"
FEWEST_IN_SUBGROUP = 30
FEWEST_IN_CLASS = 5
SUBGROUP_METRICS = ("macro_f1", "balanced_accuracy", "accuracy", "auroc", "sensitivity", "specificity")
COLUMNS = ["model", "subgroup", "metric", "value", "low", "high", "n"]


@dataclass(frozen=True)
class Measured:
    """`comparisons` has, for each model but the first, the first's headline metric less its own."""

    metrics: pd.DataFrame
    comparisons: pd.DataFrame


def rows_of(model: str, subgroup: str, values: Values, size: int) -> list[tuple[object, ...]]:
    return [(model, subgroup, name, *interval(resampled), size) for name, resampled in values.items()]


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
            metric = headline(truth) if headline(truth) in theirs else "balanced_accuracy"
            gap = ours[metric] - theirs[metric]
            z = np.nan
            if metric == "auroc" and _has_both_outcomes(truth, both):
                z = comparisons.delong_z(
                    truth.labels[both] == 1, lead.probabilities[both, 1], model.probabilities[both, 1]
                )
            differences.append((model.name, metric, *interval(gap), comparisons.paired_p(gap), z, both.sum()))
    compared = pd.DataFrame(differences, columns=["model", "metric", "difference", "low", "high", "p", "delong_z", "n"])
    compared.insert(6, "p_holm", comparisons.holm(compared["p"].to_numpy(float)))
    return Measured(pd.DataFrame(rows, columns=COLUMNS), compared)


def _has_both_outcomes(truth: Truth, keep: np.ndarray) -> bool:
    return len(np.unique(truth.labels[keep])) == 2


def _featured_rows(
    model: Scored, truth: Truth, subgroups: pd.DataFrame, counts: np.ndarray, sensitivity: float
) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    keep = model.answered
    if truth.binary and model.kind != "calls" and _has_both_outcomes(truth, keep):
        delong = comparisons.delong_interval(truth.labels[keep] == 1, model.probabilities[keep, 1])
        rows.append((model.name, ALL, "auroc_delong", *delong, keep.sum()))
        rows += rows_of(model.name, ALL, score_in_depth(model, truth, counts, sensitivity), keep.sum())
    for name, column in subgroups.fillna("missing").items():
        for level in sorted(column.unique()):
            members = keep & (column == level).to_numpy()
            judged = (
                members.sum() >= FEWEST_IN_SUBGROUP
                and (np.bincount(truth.labels[members]) >= FEWEST_IN_CLASS).sum() >= 2
            )
            values = score(model, truth, members, counts) if judged else {headline(truth): np.array([np.nan])}
            shown = {metric: values[metric] for metric in SUBGROUP_METRICS if metric in values}
            rows += rows_of(model.name, f"{name}={level}", shown, members.sum())
    return rows
