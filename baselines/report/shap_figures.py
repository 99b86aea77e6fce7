"""Figures of `final`'s SHAP values."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dermprobe.baselines.explain.summary import Summary
from dermprobe.baselines.report.canvas import BLUE, GREY, LONGEST_CLASS, Drawing, canvas, heatmap, short
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.plan import FINAL

MOST_INPUTS = 20
SWARM_INPUTS = 12
SWARM_LESIONS = 800


def shap_drawings(summary: Summary, labelled: LabelledLesions) -> dict[str, Drawing]:
    shap, by_class = summary.shap[FINAL], summary.by_class.head(MOST_INPUTS)
    # Melanoma is what most readers ask about; failing that, the positive or the commonest class.
    melanoma = [k for k in np.unique(labelled.labels) if labelled.classes[k].casefold() in ("mel", "melanoma")]
    shown = 1 if labelled.binary else melanoma[0] if melanoma else int(np.bincount(labelled.labels).argmax())
    every = -(-len(labelled.labels) // SWARM_LESIONS)
    effects = pd.DataFrame(shap.values[::every, :, shown], columns=shap.feature_groups)
    inputs = summary.inputs.iloc[::every].reset_index(drop=True)
    drawings: dict[str, Drawing] = {
        "shap-importance": partial(_importance, summary.by_model[FINAL].head(MOST_INPUTS)),
        "shap-beeswarm": partial(_beeswarm, effects, inputs, labelled.classes[shown]),
    }
    if not labelled.binary:
        drawings["shap-by-class"] = partial(_by_class, by_class)
    if inputs.shape[1]:
        drawings["shap-dependence"] = partial(_dependence, summary)
    return drawings


def _importance(sizes: pd.Series) -> Figure:
    figure, axes = canvas(1 + 0.21 * len(sizes), 6)
    bars = axes.barh(np.arange(len(sizes)), sizes, color=BLUE)
    axes.bar_label(bars, fmt="%.2f", padding=2, size=7.5)
    axes.set_yticks(np.arange(len(sizes)), short(sizes.index))
    axes.set(xlabel="Mean size of effect on the log-odds", ylim=(len(sizes) - 0.4, -0.6))
    return figure


def _by_class(sizes: pd.DataFrame) -> Figure:
    figure, axes = canvas(1.6 + 0.21 * len(sizes), 6.8)
    heatmap(axes, np.sqrt(sizes / (sizes.max(axis=None) or 1)), sizes.map("{:.2f}".format))
    return figure


def _beeswarm(effects: pd.DataFrame, inputs: pd.DataFrame, name: str) -> Figure:
    """Each dot is a lesion, spread upward and downward as far as its neighbours are dense."""
    order = effects.abs().mean().sort_values(ascending=False, kind="stable").index[:SWARM_INPUTS]
    figure, axes = canvas(1.2 + 0.3 * len(order), 6.8)
    axes.axvline(0, color=GREY, linewidth=0.5)
    dots = None
    for place, feature_group in enumerate(order):
        bins = (effects[feature_group] / (effects[order].abs().max(axis=None) or 1) * 60).round()
        turn = bins.groupby(bins).cumcount()
        height = place + 0.4 * (-1) ** turn * turn / max(turn.max(), 1)
        ranks = (
            inputs[feature_group].rank(pct=True)
            if feature_group in inputs and inputs[feature_group].dtype == float
            else pd.Series(np.nan, effects.index)
        )
        known = ranks.notna()
        axes.scatter(
            effects[feature_group][~known], height[~known], color="#999999", s=5, linewidths=0, rasterized=True
        )
        if known.any():
            dots = axes.scatter(
                effects[feature_group][known],
                height[known],
                c=ranks[known],
                cmap="plasma",
                vmin=0,
                vmax=1.1,
                s=5,
                linewidths=0,
                rasterized=True,
            )
    if dots:
        figure.colorbar(dots, aspect=40, label="The input's value").set_ticks([0, 1.1], labels=["low", "high"])
    axes.set_yticks(np.arange(len(order)), short(order))
    axes.set(xlabel=f"Effect on the log-odds of {short([name])[0]}", ylim=(len(order) - 0.4, -0.6))
    return figure


def _dependence(summary: Summary) -> Figure:
    """The strongest readable inputs, each for the class that it moves most."""
    inputs, rows = summary.inputs, -(-len(summary.dependence) // 2)
    figure = Figure(figsize=(6.8, 2.5 * rows), layout="constrained")
    for place, (feature_group, (name, table)) in enumerate(summary.dependence.items(), start=1):
        axes = figure.add_subplot(rows, min(len(summary.dependence), 2), place)
        places = table.index.to_numpy()
        if inputs[feature_group].dtype != float:
            places = np.arange(len(table))
            axes.set_xticks(places, short(table.index, LONGEST_CLASS), rotation=30, ha="right", size=7.5)
        if table.empty:
            axes.set_title("Too few share a value", size=8)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.vlines(places, table["low"], table["high"], color=BLUE, linewidth=1)
        axes.scatter(places, table["mean"], s=16, color=BLUE)
        axes.set(xlabel=short([feature_group])[0], ylabel=f"Effect on {short([name])[0]}")
    return figure
