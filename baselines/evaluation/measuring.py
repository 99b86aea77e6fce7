"""Metrics with intervals, for the whole cohort and its subgroups, and each model's difference from the lead."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from dermprobe.baselines.evaluation.breakdowns import ALL, COLUMNS, HOSPITAL, Row, hospital_rows, rows_of, subgroup_rows
from dermprobe.baselines.evaluation.scoring import calibration_fit, headline, hindsight, score, support
from dermprobe.baselines.evaluation.statistics import comparisons
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS, Estimate
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.plan import PREVALENCE
from dermprobe.baselines.training.predictions import Predictions

# DeLong's normal approximation needs the smaller class to hold this many lesions' worth of wrongly ordered pairs.
FEWEST_FOR_DELONG = 20


@dataclass(frozen=True)
class Measured:
    """`comparisons` has, for each other model, the lead's headline metric less its own. `headlines` are by model."""

    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    headlines: dict[str, Estimate]


def measure(
    lead: Predictions,
    models: list[Predictions],
    featured: Collection[str],
    labelled: LabelledLesions,
    subgroups: pd.DataFrame,
    hospitals: pd.Series,
    counts: np.ndarray,
    sensitivity: float,
) -> Measured:
    """The `featured` models are also measured in depth and by subgroup."""
    rows, differences, headlines = [], [], {}
    lead_values = score(lead, labelled, lead.answered, counts)
    for model in models:
        keep = model.answered
        values = lead_values if model is lead else score(model, labelled, keep, counts)
        rows += rows_of(model.name, ALL, "", values, keep.sum())
        if headline(labelled) in values:
            headlines[model.name] = values[headline(labelled)]
        if model.name in featured:
            rows += _featured_rows(model, labelled, counts, sensitivity)
            rows += subgroup_rows(model, labelled, subgroups, counts)
            rows += hospital_rows(model, labelled, hospitals, HOSPITAL, counts)
        both = keep & lead.answered
        if model is not lead and both.any():
            ours = lead_values if (both == lead.answered).all() else score(lead, labelled, both, counts)
            theirs = values if (both == keep).all() else score(model, labelled, both, counts)
            metric = _compared_on(model, labelled)
            gap = ours[metric] - theirs[metric]
            z = np.nan
            if suits_delong(lead, labelled, both) and suits_delong(model, labelled, both):
                z = comparisons.delong_z(
                    labelled.labels[both] == 1, lead.probabilities[both, 1], model.probabilities[both, 1]
                )
            differences.append((model.name, metric, *gap.interval(), gap.p_value(), z, both.sum()))
    compared = pd.DataFrame(differences, columns=["model", "metric", "difference", "low", "high", "p", "delong_z", "n"])
    compared.insert(6, "p_holm", comparisons.holm(compared["p"].to_numpy(float)))
    return Measured(pd.DataFrame(rows, columns=COLUMNS), compared, headlines)


def _compared_on(model: Predictions, labelled: LabelledLesions) -> str:
    if model.name == PREVALENCE:
        return "auroc"  # Calls made at random can have a higher F1 than one answer for all, but no higher AUROC.
    return "balanced_accuracy" if labelled.binary and model.kind == "calls" else headline(labelled)


def suits_delong(model: Predictions, labelled: LabelledLesions, keep: np.ndarray) -> bool:
    """DeLong's method is for fixed scores of independent lesions, away from the edges."""
    independent = len(np.unique(labelled.groups[keep])) == keep.sum()
    smaller = support(labelled, keep)
    if not labelled.binary or model.kind == "calls" or model.refitted or not independent or not smaller:
        return False
    auroc = roc_auc_score(labelled.labels[keep], model.probabilities[keep, 1])
    return smaller * min(auroc, 1 - auroc) >= FEWEST_FOR_DELONG


def _featured_rows(model: Predictions, labelled: LabelledLesions, counts: np.ndarray, sensitivity: float) -> list[Row]:
    rows: list[Row] = []
    keep = model.answered
    if suits_delong(model, labelled, keep):
        delong = comparisons.delong_interval(labelled.labels[keep] == 1, model.probabilities[keep, 1])
        rows.append((model.name, ALL, "", "auroc_delong", *delong, keep.sum(), np.nan, np.nan))
    values = calibration_fit(model, labelled, keep, counts)
    if labelled.binary and model.kind != "calls" and support(labelled, keep) >= FEWEST_GROUPS:
        values = hindsight(model, labelled, sensitivity) | values
    return rows + rows_of(model.name, ALL, "", values, keep.sum())
