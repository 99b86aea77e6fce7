"""One look for every figure, and saving it. Figures are made without pyplot, so a user's own plots are untouched."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart; dashes extend them.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"
COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#000000"]
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dermprobe",
    "pdf.fonttype": 42,
}
FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
LONGEST_LABEL, LONGEST_CLASS = 44, 24

Drawing = Callable[[], Figure]


def canvas(height: float = 4.2, width: float = 5.2) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def short(labels: Iterable[object], longest: int = LONGEST_LABEL) -> list[str]:
    """Long labels lose their middle, since names that differ often do so at the end."""
    half = longest // 2
    return [text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}" for text in map(str, labels)]


def heatmap(axes: Axes, shades: pd.DataFrame, texts: pd.DataFrame) -> None:
    """`shades` run from 0 to 1. Past 15 columns there is no room for the texts."""
    axes.pcolormesh(shades.to_numpy(), cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    axes.set_xticks(
        [place + 0.5 for place in range(shades.shape[1])],
        short(shades.columns, LONGEST_CLASS),
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks([place + 0.5 for place in range(len(shades))], short(shades.index))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if shades.shape[1] > 15:
        return
    for (row, column), shade in np.ndenumerate(shades.to_numpy()):
        colour, text = "white" if shade > 0.6 else "black", texts.iat[row, column]
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7.5, color=colour, in_layout=False)


def render(name: str, drawing: Drawing, synthetic: bool) -> dict[str, bytes]:
    """The figure's files, by name."""
    files = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG keeps its text, and a browser finds the font.
        figure = drawing()
        if synthetic:
            figure.suptitle("Synthetic data", x=0.99, ha="right", size=8, color=ORANGE)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # One layout serves both formats.
        for suffix, metadata in FORMATS.items():
            file = io.BytesIO()
            figure.savefig(file, format=suffix, metadata=metadata, dpi=200)
            files[f"{name}.{suffix}"] = file.getvalue()
    return files
