"""Held-out SHAP values, gathered over the folds.

Values are on the scale of a class's log-odds against the geometric mean of the other classes. With two classes
that is the usual log-odds.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from baselines.stats.privacy import FEWEST_SHARING, RARE, pool_rare
from baselines.sweep.plan import BOTTLENECK, FINAL
from baselines.sweep.runner import Sweep
from features.blocks import CONCEPT, EMBEDDING, players
from features.matrix import Features

MOST_BINS = 10


@dataclass(frozen=True)
class Shap:
    """`values` is (lesions, players, classes) and `base` is (lesions, classes)."""

    players: list[str]
    values: np.ndarray
    base: np.ndarray

    def importance(self) -> np.ndarray:
        """(players, classes): the mean size of a player's effect."""
        return np.abs(self.values).mean(axis=0)


@dataclass(frozen=True)
class Explanations:
    """`inputs` has each lesion's value of every player that a person can read. `by_class` is for `final`."""

    shap: dict[str, Shap]
    inputs: pd.DataFrame
    by_model: pd.DataFrame
    by_class: pd.DataFrame


def held_out_shap(sweep: Sweep, name: str) -> Shap:
    values, bases = [], []
    for number in sweep.numbers:
        arrays, classes = sweep.fits[name, number].arrays, len(sweep.folds[number].classes)
        to_log_odds = classes / (classes - 1)
        values.append(sweep.widened(arrays["shap"] * to_log_odds, number))
        bases.append(np.tile(sweep.widened(arrays["base"] * to_log_odds, number), (len(arrays["shap"]), 1)))
    names = list(players(sweep.plan.models[name].blocks)) if name in sweep.plan.models else sweep.players
    return Shap(names, sweep.in_row_order(values), sweep.in_row_order(bases))


def explain(sweep: Sweep, features: Features) -> Explanations:
    names = [entry.name for entry in sweep.plan.entries if entry.name in sweep.plan.explained]
    shap = {name: held_out_shap(sweep, name) for name in names}
    present = np.unique(sweep.truth.labels)
    by_model = pd.DataFrame(
        {name: pd.Series(own.importance()[:, present].mean(axis=1), own.players) for name, own in shap.items()}
    )
    by_model = by_model.sort_values(FINAL, ascending=False, kind="stable")
    by_class = pd.DataFrame(shap[FINAL].importance(), sweep.players, sweep.truth.classes).iloc[:, present]
    return Explanations(shap, _inputs(features, sweep.truth.rows), by_model, by_class.loc[by_model.index])


def _inputs(features: Features, rows: np.ndarray) -> pd.DataFrame:
    inputs = {}
    for block in features.blocks:
        if block.kind != EMBEDDING:
            values = features.only([block])[rows].matrix()
            if block.levels:
                inputs[block.player] = pd.Series(np.array(block.levels)[values.argmax(axis=1)]).mask(
                    np.isnan(values[:, 0])
                )
            else:
                inputs[block.player] = pd.Series(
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


def shap_table(shap: Shap, sweep: Sweep) -> pd.DataFrame:
    """One row for each lesion and class."""
    lesions, _, classes = shap.values.shape
    index = pd.MultiIndex.from_product([sweep.truth.ids, sweep.truth.classes], names=["lesion_id", "explained_class"])
    values = np.column_stack([shap.base.ravel(), shap.values.transpose(0, 2, 1).reshape(lesions * classes, -1)])
    return pd.DataFrame(values.astype(np.float32), index, ["base_value", *shap.players]).reset_index()


def bottleneck_weights(sweep: Sweep, features: Features) -> pd.DataFrame:
    """The change in each class's logit for one standard deviation of a concept's logit: the median over the folds."""
    if BOTTLENECK not in sweep.plan.models:
        return pd.DataFrame()
    blocks = sweep.plan.models[BOTTLENECK].blocks
    slopes = np.median(
        [sweep.widened(sweep.fits[BOTTLENECK, number].arrays["slopes"], number) for number in sweep.numbers], axis=0
    )
    spread = pd.DataFrame(features.only(blocks)[sweep.truth.rows].matrix()).std().fillna(0).to_numpy()
    weights = pd.DataFrame(slopes * spread[:, None], [block.player for block in blocks], sweep.truth.classes)
    return weights.iloc[:, 1:] * 2 if sweep.truth.binary else weights.iloc[:, np.unique(sweep.truth.labels)]
