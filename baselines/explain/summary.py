"""Held-out SHAP values, gathered over the folds.

Values are on the scale of a class's log-odds against the geometric mean of the other classes. With two classes
that is the usual log-odds.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from dermprobe.baselines.evaluation.statistics.privacy import FEWEST_SHARING, RARE, pool_rare
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.plan import BOTTLENECK, FINAL
from dermprobe.baselines.training.sweep import Sweep
from dermprobe.features.matrix.blocks import CONCEPT, METADATA, feature_groups
from dermprobe.features.matrix.features import Features

MOST_BINS = 10
MOST_DEPENDENCES = 4


@dataclass(frozen=True)
class Shap:
    """`values` is (lesions, feature groups, classes) and `base` is (lesions, classes)."""

    feature_groups: list[str]
    values: np.ndarray
    base: np.ndarray

    def importance(self) -> np.ndarray:
        """(feature groups, classes): the mean size of a feature group's effect."""
        return np.abs(self.values).mean(axis=0)


@dataclass(frozen=True)
class Summary:
    """`inputs` has each lesion's value of every feature group that a person can read. `by_class` is for `final`.
    `dependence` has, for the strongest of those inputs, the class that it moves most and its effect on that class."""

    shap: dict[str, Shap]
    inputs: pd.DataFrame
    by_model: pd.DataFrame
    by_class: pd.DataFrame
    dependence: dict[str, tuple[str, pd.DataFrame]]


def as_log_odds(centred: np.ndarray) -> np.ndarray:
    """From logits that are centred over the classes, which are the last axis."""
    classes = centred.shape[-1]
    return centred * (classes / (classes - 1))


def held_out_shap(sweep: Sweep, name: str) -> Shap:
    values, bases = [], []
    for number in sweep.numbers:
        arrays = sweep.fits[name, number].arrays
        values.append(sweep.pad_classes(as_log_odds(arrays["shap"]), number))
        bases.append(np.tile(sweep.pad_classes(as_log_odds(arrays["base"]), number), (len(arrays["shap"]), 1)))
    names = list(feature_groups(sweep.plan.models[name].blocks)) if name in sweep.plan.models else sweep.feature_groups
    return Shap(names, sweep.in_row_order(values), sweep.in_row_order(bases))


def summarise(sweep: Sweep, features: Features) -> Summary:
    names = [entry.name for entry in sweep.plan.entries if entry.name in sweep.plan.explained]
    shap = {name: held_out_shap(sweep, name) for name in names}
    present = np.unique(sweep.labelled.labels)
    by_model = pd.DataFrame(
        {name: pd.Series(own.importance()[:, present].mean(axis=1), own.feature_groups) for name, own in shap.items()}
    )
    by_model = by_model.sort_values(FINAL, ascending=False, kind="stable")
    by_class = pd.DataFrame(shap[FINAL].importance(), sweep.feature_groups, sweep.labelled.classes).iloc[:, present]
    by_class, labelled = by_class.loc[by_model.index], sweep.labelled
    inputs, effects = readable_inputs(features, labelled.rows), {}
    for name in [name for name in by_class.index if name in inputs][:MOST_DEPENDENCES]:
        moved = labelled.classes[1] if labelled.binary else by_class.loc[name].idxmax()
        values = shap[FINAL].values[:, sweep.feature_groups.index(name), labelled.classes.index(moved)]
        effects[name] = moved, dependence(inputs[name], values, labelled.groups)
    return Summary(shap, inputs, by_model, by_class, effects)


def readable_inputs(features: Features, rows: np.ndarray) -> pd.DataFrame:
    inputs = {}
    for block in features.blocks:
        if block.kind in (CONCEPT, METADATA):
            values = features.only([block])[rows].matrix()
            if block.levels:
                inputs[block.feature_group] = pd.Series(np.array(block.levels)[values.argmax(axis=1)]).mask(
                    np.isnan(values[:, 0])
                )
            else:
                inputs[block.feature_group] = pd.Series(
                    expit(values[:, 0]) if block.kind == CONCEPT else values[:, 0], dtype=float
                )
    return pd.DataFrame(inputs, index=range(len(rows)))


def dependence(values: pd.Series, effects: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """An input's effect at each of its commonest levels, or in bins of equal size, indexed by level or mean value.
    Several groups stand behind every row, since a dot for each lesion would give away its value."""
    if values.dtype == float:
        count = np.clip(len(np.unique(groups)) // (2 * FEWEST_SHARING), 2, MOST_BINS)
        values = values.groupby(np.ceil(count * values.rank(pct=True))).transform("mean")
    else:
        values = pool_rare(values, groups).replace(RARE, np.nan)
    by_value = pd.Series(effects).groupby(values)
    table = pd.DataFrame({"mean": by_value.mean(), "low": by_value.quantile(0.25), "high": by_value.quantile(0.75)})
    sharing = pd.Series(groups).groupby(values).nunique()
    return table.loc[sharing[sharing >= FEWEST_SHARING].nlargest(MOST_BINS).index].sort_index()


def shap_table(shap: Shap, labelled: LabelledLesions) -> pd.DataFrame:
    """One row for each lesion and class."""
    lesions, _, classes = shap.values.shape
    index = pd.MultiIndex.from_product([labelled.ids, labelled.classes], names=["lesion_id", "explained_class"])
    values = np.column_stack([shap.base.ravel(), shap.values.transpose(0, 2, 1).reshape(lesions * classes, -1)])
    return pd.DataFrame(values.astype(np.float32), index, ["base_value", *shap.feature_groups]).reset_index()


def bottleneck_weights(sweep: Sweep, features: Features) -> pd.DataFrame:
    """The change in each class's logit for one standard deviation of a concept's logit: the median over the folds."""
    if BOTTLENECK not in sweep.plan.models:
        return pd.DataFrame()
    blocks = sweep.plan.models[BOTTLENECK].blocks
    slopes = np.median(
        [sweep.pad_classes(sweep.fits[BOTTLENECK, number].arrays["slopes"], number) for number in sweep.numbers], axis=0
    )
    spread = pd.DataFrame(features.only(blocks)[sweep.labelled.rows].matrix()).std().fillna(0).to_numpy()
    weights = pd.DataFrame(slopes * spread[:, None], [block.feature_group for block in blocks], sweep.labelled.classes)
    return weights.iloc[:, 1:] * 2 if sweep.labelled.binary else weights.iloc[:, np.unique(sweep.labelled.labels)]
