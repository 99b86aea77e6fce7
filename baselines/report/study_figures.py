"""Figures of the study as a whole: the first screen's, the flow of lesions, and the learning curve."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dermprobe.baselines.evaluation.flow import Step
from dermprobe.baselines.report.canvas import BLUE, GREY, ORANGE, canvas, short

ROLES = {"lead": "black", "check": ORANGE, "detail": ORANGE, "reference": BLUE}
BOX = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": GREY}
MOST_REASONS, LINE_WIDTH, LINE_INCHES = 6, 62, 0.165


def summary_figure(rows: pd.DataFrame, metric: str) -> Figure:
    figure, axes = canvas(0.9 + 0.25 * len(rows), 5.4)
    places, colours = np.arange(len(rows)), list(rows["role"].map(ROLES))
    is_detail = (rows["role"] == "detail").to_numpy()
    axes.hlines(places, rows["low"], rows["high"], colors=colours, linewidths=np.where(is_detail, 0.8, 1.8))
    axes.scatter(rows["value"], places, c=colours, s=np.where(is_detail, 10, 30))
    axes.set_yticks(places, short(rows.index, 36))
    for label, is_small in zip(axes.get_yticklabels(), is_detail, strict=True):
        label.set(color=GREY if is_small else "black", size=8 if is_small else 9)
    values = axes.secondary_yaxis("right")
    values.set_yticks(places, rows["value"].map("{:.2f}".format))
    values.tick_params(length=0)
    values.spines[:].set_visible(False)
    axes.set(xlabel=f"{metric}, with 95% interval", ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="x", linewidth=0.3)
    return figure


def flow_figure(steps: list[Step]) -> Figure:
    """Laid out in lines of text, from the top."""
    boxes, arrows, line = [], [], 0.0
    for step in steps:
        counts = [f"{count:,} {name}" for name, count in step.counts.items()]
        boxes.append((0.02, line, counts))
        line += len(counts) + 0.8
        if step is not steps[-1]:
            reasons = _reasons(step.left_out)
            boxes += [(0.3, line + 1, reasons)] * bool(reasons)
            arrows.append((line, line + len(reasons) + 2.2, bool(reasons)))
            line += len(reasons) + 3
    figure, axes = canvas(LINE_INCHES * (line + 1), 6)
    axes.set(xlim=(0, 1), ylim=(line, -1))
    axes.set_axis_off()
    for left, top, lines in boxes:
        axes.text(left, top, "\n".join(lines), va="top", bbox=BOX, size=8.5, linespacing=1.3, in_layout=False)
    for start, end, branches in arrows:
        axes.annotate("", (0.14, end), (0.14, start - 0.3), arrowprops={"arrowstyle": "->", "color": GREY})
        if branches:
            axes.annotate("", (0.285, start + 1.5), (0.14, start + 1.5), arrowprops={"arrowstyle": "->", "color": GREY})
    return figure


def _reasons(left_out: dict[str, int]) -> list[str]:
    ranked = sorted(left_out.items(), key=lambda pair: -pair[1])
    if len(ranked) > MOST_REASONS:
        ranked[MOST_REASONS - 1 :] = [("for other reasons", sum(count for _, count in ranked[MOST_REASONS - 1 :]))]
    wrapped = (textwrap.wrap(f"{count:,} {reason}", LINE_WIDTH, subsequent_indent="   ") for reason, count in ranked)
    return ["Left out", *(line for lines in wrapped for line in lines)] if ranked else []


def learning_curve_figure(curve: pd.DataFrame, metric: str) -> Figure:
    figure, axes = canvas(3)
    axes.vlines(curve["lesions"], curve["low"], curve["high"], color=BLUE, linewidth=1)
    axes.plot(curve["lesions"], curve["value"], "o-", color=BLUE, markersize=4)
    axes.set(xscale="log", xlabel="Training lesions", ylabel=f"{metric}, with 95% interval")
    axes.set_xticks(curve["lesions"], curve["lesions"].map("{:,}".format))
    axes.minorticks_off()
    return figure
