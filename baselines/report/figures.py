"""Figures of performance."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dermprobe.baselines.evaluation.curves import Curves, Line
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.explain.explanations import Explanations
from dermprobe.baselines.report.canvas import BLUE, GREY, LONGEST_CLASS, ORANGE, Drawing, canvas, heatmap, render, short
from dermprobe.baselines.report.shap_figures import shap_drawings
from dermprobe.baselines.report.study_figures import flow_figure, learning_curve_figure, summary_figure
from dermprobe.baselines.report.summary import summary_rows
from dermprobe.baselines.report.tables import ranked_models
from dermprobe.baselines.report.text import metric_name


def draw_figures(results: Results, explanations: Explanations | None) -> dict[str, bytes]:
    curves, metric = results.curves, metric_name(headline(results.labelled))
    drawings = _performance_drawings(results) | {
        "confusion-by-row": partial(_confusion, curves.confusion, by_row=True),
        "flow": partial(flow_figure, results.flow),
    }
    summary_metric, rows = summary_rows(results)
    if len(rows):
        drawings["summary"] = partial(summary_figure, rows, metric_name(summary_metric))
    if results.figure(headline(results.labelled)):
        drawings["models"] = partial(_forest, ranked_models(results).dropna(subset="low"), metric)
    if curves.roc:
        drawings["precision-recall"] = partial(_precision_recall, curves)
    if len(curves.risks):
        drawings["risk"] = partial(_risks, curves.risks)
    if len(results.learning_curve) > 1:
        drawings["learning-curve"] = partial(learning_curve_figure, results.learning_curve, metric)
    if results.test:
        drawings |= {f"test-{name}": drawing for name, drawing in _performance_drawings(results.test).items()}
    if explanations:
        drawings |= shap_drawings(explanations.summary, results.labelled)
    return {
        file: content
        for name, drawing in drawings.items()
        for file, content in render(name, drawing, results.cohort.synthetic).items()
    }


def _performance_drawings(results: Results) -> dict[str, Drawing]:
    curves = results.curves
    drawings: dict[str, Drawing] = {"confusion-counts": partial(_confusion, curves.confusion, by_row=False)}
    if curves.roc:
        drawings["roc"] = partial(_roc, curves)
    if len(curves.reliability):
        drawings["calibration"] = partial(_calibration, curves.reliability, results.labelled.binary)
    if curves.benefit:
        drawings["decision-curve"] = partial(_decision_curve, curves.benefit)
    return drawings


def _forest(ranked: pd.DataFrame, metric: str) -> Figure:
    figure, axes = canvas(0.9 + 0.19 * len(ranked), 6)
    places, colours = np.arange(len(ranked)), [ORANGE] + [BLUE] * (len(ranked) - 1)
    axes.axvline(ranked["value"].iloc[0], color=ORANGE, linewidth=0.6, linestyle=":")
    axes.hlines(places, ranked["low"], ranked["high"], colors=colours, linewidth=1.2)
    axes.scatter(ranked["value"], places, c=colours, s=16)
    axes.set_yticks(places, short(ranked.index))
    axes.set(xlabel=f"{metric}, with 95% interval", ylim=(len(ranked) - 0.4, -0.6))
    axes.grid(axis="x", linewidth=0.3)
    return figure


def _confusion(counts: pd.DataFrame, by_row: bool) -> Figure:
    figure, axes = canvas()
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    texts = shares.map("{:.0%}".format).replace("0%", "<1%") if by_row else counts.map(str)
    heatmap(axes, shares, texts.where(counts > 0, ""))
    axes.set(xlabel="Called", ylabel="True class")
    return figure


def _lines(lines: dict[str, Line], xlabel: str, ylabel: str, points: dict[str, tuple[float, float]]) -> Figure:
    figure, axes = canvas()
    handles = [axes.plot(*line, linewidth=1.2)[0] for line in lines.values()]
    handles += [
        axes.plot(*point, marker, color="black")[0] for point, marker in zip(points.values(), "o^", strict=False)
    ]
    figure.legend(handles, short([*lines, *points], LONGEST_CLASS), loc="outside right upper")
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return figure


def _roc(curves: Curves) -> Figure:
    figure = _lines(curves.roc, "1 − specificity", "Sensitivity", curves.clinicians)
    figure.axes[0].plot([0, 1], [0, 1], color=GREY, linewidth=0.5, linestyle=":")
    return figure


def _precision_recall(curves: Curves) -> Figure:
    figure = _lines(curves.precision_recall, "Sensitivity (recall)", "PPV (precision)", {})
    figure.axes[0].set_ylim(0, 1.02)
    return figure


def _decision_curve(benefit: dict[str, Line]) -> Figure:
    thresholds = next(iter(benefit.values()))[0]
    figure = _lines(benefit | {"treat none": (thresholds, 0 * thresholds)}, "Threshold probability", "Net benefit", {})
    top = max(max(line[1].max() for line in benefit.values()), 0.01)
    figure.axes[0].set_ylim(-0.15 * top, 1.1 * top)
    return figure


def _calibration(bins: pd.DataFrame, binary: bool) -> Figure:
    figure, axes = canvas()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5, linestyle=":")
    axes.vlines(bins["predicted"], bins["low"], bins["high"], color=BLUE, linewidth=1)
    axes.plot(bins["predicted"], bins["observed"], "o-", color=BLUE, markersize=4, linewidth=1)
    top = min(1.02, max(1.1 * bins[["predicted", "high"]].max(axis=None), 0.05))
    xlabel, ylabel = (
        ("Predicted risk", "Observed rate")
        if binary
        else ("Probability of the most probable class", "Share that are that class")
    )
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, top), ylim=(0, top))
    return figure


def _risks(shares: pd.DataFrame) -> Figure:
    figure, axes = canvas()
    bars = [
        axes.bar(
            shares.index + 0.0125 + 0.022 * side,
            shares[name],
            0.022,
            color=colour,
            hatch=hatch,
            edgecolor="white",
            linewidth=0,
        )
        for side, (name, colour, hatch) in enumerate(zip(shares, (BLUE, ORANGE), (None, "////"), strict=True))
    ]
    axes.legend(bars, short(shares.columns))
    axes.set(xlabel="Predicted risk", ylabel="Share of the outcome's lesions")
    return figure
