"""The tables, the figure and the page of runs side by side."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from dermprobe.baselines.evaluation.breakdowns import ALL
from dermprobe.baselines.evaluation.run_comparison import SHARED, RunComparison
from dermprobe.baselines.report.canvas import BLUE, GREY, canvas, render, short
from dermprobe.baselines.report.page import templates
from dermprobe.baselines.report.summary import LEVEL
from dermprobe.baselines.report.text import metric_name, p_value, with_interval


def comparison_tables(comparison: RunComparison, settings: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`settings` has a row for each setting that differs, and a column for each run."""
    tables = {
        "runs": _figures_table(comparison, ALL),
        "shared": _figures_table(comparison, SHARED),
        "comparisons": _differences_table(comparison),
        "settings": settings.rename_axis("Setting").reset_index(allow_duplicates=True),
    }
    return {name: table for name, table in tables.items() if len(table)}


def comparison_figures(comparison: RunComparison, synthetic: bool) -> dict[str, bytes]:
    rows = comparison.comparisons.dropna(subset="low")
    return render("differences", partial(_forest, rows, _first(comparison)), synthetic) if len(rows) else {}


def comparison_page(
    comparison: RunComparison, tables: dict[str, pd.DataFrame], figures: dict[str, bytes], synthetic: bool
) -> str:
    page = templates().get_template("comparison.html")
    return page.render(
        comparison=comparison,
        names=list(comparison.metrics["model"].unique()),
        verdicts=_verdicts(comparison),
        tables=tables,
        figures=figures,
        cohort={"synthetic": synthetic, "credit": ""},
    )


def _first(comparison: RunComparison) -> str:
    return comparison.metrics["model"].iloc[0]


def _figures_table(comparison: RunComparison, subgroup: str) -> pd.DataFrame:
    rows = comparison.metrics[comparison.metrics["subgroup"] == subgroup]
    table = []
    for name, own in rows.groupby("model", sort=False):
        figures = own.set_index("metric").reindex(comparison.compared_on)[["value", "low", "high"]]
        texts = {metric_name(str(metric)): with_interval(*row) for metric, row in figures.iterrows()}
        table.append({"Run": name, **texts, "Lesions": int(own["n"].iloc[0])})
    return pd.DataFrame(table)


def _differences_table(comparison: RunComparison) -> pd.DataFrame:
    rows = comparison.comparisons
    gaps = [with_interval(*row) for row in rows[["difference", "low", "high"]].to_numpy(float)]
    return pd.DataFrame(
        {
            "Run": rows["model"],
            "Metric": rows["metric"].map(metric_name),
            f"Lead of {_first(comparison)}": gaps,
            "p (Holm)": rows["p_holm"].map(p_value),
        }
    )


def _verdicts(comparison: RunComparison) -> dict[str, dict[str, list[str]]]:
    """For each other run, the names of the metrics under each verdict on it."""
    verdicts: dict[str, dict[str, list[str]]] = {}
    for row in comparison.comparisons.itertuples():
        if pd.isna(row.low):
            verdict = "too few lesions to compare"
        elif row.p_holm < LEVEL:
            verdict = "clearly worse" if row.difference > 0 else "clearly better"
        else:
            verdict = "not clearly different"
        verdicts.setdefault(row.model, {}).setdefault(verdict, []).append(metric_name(row.metric))
    return verdicts


def _forest(rows: pd.DataFrame, first: str) -> Figure:
    figure, axes = canvas(0.9 + 0.25 * len(rows), 6)
    places = range(len(rows))
    axes.axvline(0, color=GREY, linewidth=0.6, linestyle=":")
    axes.hlines(places, rows["low"], rows["high"], color=BLUE, linewidth=1.2)
    axes.scatter(rows["difference"], places, color=BLUE, s=16)
    labels = zip(short(rows["model"], 24), rows["metric"].map(metric_name), strict=True)
    axes.set_yticks(places, [f"{name}: {metric}" for name, metric in labels])
    axes.set(xlabel=f"Lead of {short([first], 24)[0]}, with 95% interval", ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="x", linewidth=0.3)
    return figure
