"""Figures of `final`'s SHAP values."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from baselines.explain.summary import Explanations, dependence
from baselines.report.canvas import BLUE, GREY, LONGEST_CLASS, Drawing, canvas, heatmap, short
from baselines.sweep.plan import FINAL
from baselines.truth import Truth

MOST_PLAYERS = 20
SWARM_PLAYERS = 12
SWARM_LESIONS = 800


def shap_drawings(explanations: Explanations, truth: Truth) -> dict[str, Drawing]:
    shap, by_class = explanations.shap[FINAL], explanations.by_class.head(MOST_PLAYERS)
    # Melanoma is what most readers ask about; failing that, the positive or the commonest class.
    melanoma = [k for k in np.unique(truth.labels) if truth.classes[k].casefold() in ("mel", "melanoma")]
    shown = 1 if truth.binary else melanoma[0] if melanoma else int(np.bincount(truth.labels).argmax())
    every = -(-len(truth.labels) // SWARM_LESIONS)
    effects = pd.DataFrame(shap.values[::every, :, shown], columns=shap.players)
    inputs = explanations.inputs.iloc[::every].reset_index(drop=True)
    drawings: dict[str, Drawing] = {
        "shap-importance": partial(_importance, explanations.by_model[FINAL].head(MOST_PLAYERS)),
        "shap-beeswarm": partial(_beeswarm, effects, inputs, truth.classes[shown]),
    }
    if not truth.binary:
        drawings["shap-by-class"] = partial(_by_class, by_class)
    if inputs.shape[1]:
        drawings["shap-dependence"] = partial(_dependence, explanations, truth)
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
    order = effects.abs().mean().sort_values(ascending=False, kind="stable").index[:SWARM_PLAYERS]
    figure, axes = canvas(1.2 + 0.3 * len(order), 6.8)
    axes.axvline(0, color=GREY, linewidth=0.5)
    dots = None
    for place, player in enumerate(order):
        bins = (effects[player] / (effects[order].abs().max(axis=None) or 1) * 60).round()
        turn = bins.groupby(bins).cumcount()
        height = place + 0.4 * (-1) ** turn * turn / max(turn.max(), 1)
        ranks = (
            inputs[player].rank(pct=True)
            if player in inputs and inputs[player].dtype == float
            else pd.Series(np.nan, effects.index)
        )
        known = ranks.notna()
        axes.scatter(effects[player][~known], height[~known], color="#999999", s=5, linewidths=0, rasterized=True)
        if known.any():
            dots = axes.scatter(
                effects[player][known],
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


def _dependence(explanations: Explanations, truth: Truth) -> Figure:
    """The four strongest readable inputs, each for the class that it moves most."""
    shap, inputs = explanations.shap[FINAL], explanations.inputs
    players = [player for player in explanations.by_class.index if player in inputs][:4]
    figure = Figure(figsize=(6.8, 2.5 * -(-len(players) // 2)), layout="constrained")
    for place, player in enumerate(players, start=1):
        axes = figure.add_subplot(-(-len(players) // 2), min(len(players), 2), place)
        name = truth.classes[1] if truth.binary else explanations.by_class.loc[player].idxmax()
        effects = shap.values[:, shap.players.index(player), truth.classes.index(name)]
        table = dependence(inputs[player], effects, truth.groups)
        places = table.index.to_numpy()
        if inputs[player].dtype != float:
            places = np.arange(len(table))
            axes.set_xticks(places, short(table.index, LONGEST_CLASS), rotation=30, ha="right", size=7.5)
        if table.empty:
            axes.set_title("Too few share a value", size=8)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.vlines(places, table["low"], table["high"], color=BLUE, linewidth=1)
        axes.scatter(places, table["mean"], s=16, color=BLUE)
        axes.set(xlabel=short([player])[0], ylabel=f"Effect on {short([name])[0]}")
    return figure
