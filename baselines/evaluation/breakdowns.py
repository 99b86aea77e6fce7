"""A model's metrics within subgroups and hospitals, and at each hospital when it is left out of training."""

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.scoring import Values, auroc_within, calibration_fit, headline, score, support
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS, Estimate
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.baselines.training.refits import FEWEST_IN_HOSPITAL

FEWEST_IN_SUBGROUP = 30
SUBGROUP_METRICS = ("macro_f1", "balanced_accuracy", "accuracy", "auroc", "sensitivity", "specificity")
GAP = "_minus_rest"
# What a row of metrics is about.
ALL, SUBGROUP, HOSPITAL, HELD_OUT, SEED = "all", "subgroup", "hospital", "held-out hospital", "seed"
EVERY = "each"
COLUMNS = ["model", "scope", "level", "metric", "value", "low", "high", "n", "hits", "total"]

Row = tuple[object, ...]


def rows_of(model: str, scope: str, level: str, values: Values, size: int) -> list[Row]:
    return [(model, scope, level, name, *own.interval(), size, *own.counted) for name, own in values.items()]


def subgroup_rows(
    model: Predictions, labelled: LabelledLesions, subgroups: pd.DataFrame, counts: np.ndarray
) -> list[Row]:
    """With each subgroup's difference, in the headline metric, from the other lesions that have a value."""

    def judged(members: np.ndarray) -> Values:
        if members.sum() < FEWEST_IN_SUBGROUP or support(labelled, members) < FEWEST_GROUPS:
            return {}
        values = score(model, labelled, members, counts)
        return {metric: values[metric] for metric in SUBGROUP_METRICS if metric in values}

    rows, metric = [], headline(labelled)
    for name, column in subgroups.items():
        levels = column.fillna("missing")
        for level in sorted(levels.unique()):
            members = model.answered & (levels == level).to_numpy()
            values = judged(members)
            rest = judged(model.answered & column.notna().to_numpy() & ~members) if metric in values else {}
            if rest:
                values[metric + GAP] = values[metric] - rest[metric]
            values = values or {metric: Estimate(np.array([np.nan]), 0)}
            rows += rows_of(model.name, SUBGROUP, f"{name}={level}", values, members.sum())
    return rows


def hospital_rows(
    model: Predictions, labelled: LabelledLesions, hospitals: pd.Series, scope: str, counts: np.ndarray
) -> list[Row]:
    """Each hospital's metrics, as far as its classes define them, and the AUROC over pairs from one hospital."""
    sizes = hospitals[model.answered].value_counts().sort_index()
    if hospitals.nunique() < 2:
        return []
    rows = []
    for name in sizes.index[sizes >= FEWEST_IN_HOSPITAL]:
        members = model.answered & (hospitals == name).to_numpy()
        values = score(model, labelled, members, counts) | calibration_fit(model, labelled, members, counts)
        if len(np.unique(labelled.labels[members])) < 2:  # A mean over the classes is not defined by one.
            values = {metric: own for metric, own in values.items() if own.groups}
        rows += rows_of(model.name, scope, name, values, members.sum())
    if model.kind != "calls":
        strata = np.tile(pd.factorize(hospitals)[0][:, None], len(labelled.classes))
        within = auroc_within(model, labelled, strata, counts)
        rows += rows_of(model.name, scope, "", {"auroc": within}, sizes.sum())
    return rows


def subgroup_names(metrics: pd.DataFrame) -> pd.Series:
    """As `metrics.csv` has them."""
    scope, level = metrics["scope"], metrics["level"]
    names = (scope + "=" + level).mask(level == "", f"{EVERY} " + scope)
    return names.mask(scope == SUBGROUP, level).mask(scope == ALL, ALL)
