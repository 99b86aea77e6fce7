"""The report's tables, as text ready for a page or a paper."""

from typing import Any

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.breakdowns import ALL, GAP, HELD_OUT, HOSPITAL, SEED, SUBGROUP
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.explain.explanations import Explanations
from dermprobe.baselines.report.text import NOTHING, estimate, metric_name, p_value, with_counts, with_interval
from dermprobe.baselines.report.tripod import tripod_table

PER_CLASS = ("f1", "sensitivity", "specificity", "ppv", "npv", "auroc", "average_precision")
# Past this many columns, a table is headed by the user's classes or hospitals, or by models' names.
OWN_HEADINGS = {"bottleneck": 1, "importance": 1, "by-class": 2, "by-hospital": 2}
DIGITS = {"thresholds": 4, "importance": 3}


def _text(row: Any, digits: int) -> str:
    if row.metric == "hindsight_threshold":
        return f"{row.value:.6g}"
    if row.metric.startswith("hindsight"):
        return estimate(row.value)
    return with_counts(with_interval(row.value, row.low, row.high, digits), row.hits, row.total)


def _texts(rows: pd.DataFrame, index: str, columns: str, digits: int = 3) -> pd.DataFrame:
    texts = [_text(row, digits) for row in rows.itertuples()]
    table = rows.assign(text=texts).pivot(index=index, columns=columns, values="text")
    return table.reindex(index=rows[index].unique(), columns=rows[columns].unique()).fillna(NOTHING)


def _overall(results: Results) -> pd.DataFrame:
    rows = results.overall
    return rows[~rows["metric"].str.contains(":")]


def _of_lead(results: Results, *scopes: str) -> pd.DataFrame:
    rows = results.metrics
    return rows[(rows["model"] == results.lead.name) & rows["scope"].isin(scopes)]


def ranked_models(results: Results) -> pd.DataFrame:
    """Each model's headline metric: the lead first, then from best to worst."""
    rows = _overall(results)
    rows = (
        rows[rows["metric"] == headline(results.labelled)]
        .set_index("model")
        .reindex([model.name for model in results.models])
    )
    return pd.concat(
        [
            rows.loc[[results.lead.name]],
            rows.drop(results.lead.name).sort_values("value", ascending=False, kind="stable"),
        ]
    )


def models_table(results: Results) -> pd.DataFrame:
    shown = (
        ["auroc", "sensitivity", "specificity"]
        if results.labelled.binary
        else ["macro_f1", "balanced_accuracy", "auroc"]
    )
    rows = _overall(results)
    table = _texts(rows[rows["metric"].isin(shown)], "model", "metric").reindex(
        ranked_models(results).index, columns=shown
    )
    table.insert(0, "Description", pd.Series({model.name: model.about for model in results.models}))
    if rows["n"].nunique() > 1:
        table["Lesions"] = rows.groupby("model")["n"].first()
    return table.rename(columns=metric_name).rename_axis("Model").reset_index()


def comparisons_table(results: Results) -> pd.DataFrame:
    compared = results.comparisons.set_index("model")
    compared = compared.loc[[name for name in ranked_models(results).index if name in compared.index]]
    table = pd.DataFrame(
        {
            "Model": compared.index,
            "Metric": compared["metric"].map(metric_name).array,
            f"Lead of {results.lead.name}": [
                with_interval(*row) for row in compared[["difference", "low", "high"]].to_numpy(float)
            ],
            "p (Holm)": compared["p_holm"].map(p_value).array,
        }
    )
    if compared["delong_z"].notna().any():
        table["DeLong z"] = compared["delong_z"].map(estimate).array
    return table


def parts_table(results: Results) -> pd.DataFrame:
    rows = [
        (inputs, model, with_interval(*value), with_interval(*loss) if place else NOTHING)
        for place, (model, inputs, value, loss) in enumerate(results.parts.to_numpy())
    ]
    return pd.DataFrame(
        rows if rows[1:] else [], columns=["Inputs", "Model", metric_name(headline(results.labelled)), "Drop"]
    )


def details_table(results: Results) -> pd.DataFrame:
    """Every overall metric of the featured models."""
    rows = _overall(results)
    table = _texts(rows[rows["model"].isin(results.featured)], "metric", "model")
    return table.rename(index=metric_name).rename_axis("Metric").reset_index()


def classes_table(results: Results) -> pd.DataFrame:
    rows = _of_lead(results, ALL)
    rows = rows[rows["metric"].str.contains(":")]
    if rows.empty:
        return pd.DataFrame()
    parts = rows["metric"].str.split(":", n=1, expand=True)
    table = _texts(rows.assign(metric=parts[0], Class=parts[1]), "Class", "metric", digits=2)
    table = table[[name for name in PER_CLASS if name in table]]
    table.insert(0, "Lesions", results.curves.confusion.sum(axis=1))
    return table.rename(columns=metric_name).reset_index()


def subgroups_table(results: Results) -> pd.DataFrame:
    rows, metric = _of_lead(results, SUBGROUP), headline(results.labelled)
    if rows.empty:
        return pd.DataFrame()
    shown = [
        metric,
        metric + GAP,
        *(["sensitivity", "specificity"] if results.labelled.binary else ["accuracy", "auroc"]),
    ]
    table = _texts(rows, "level", "metric", digits=2).reindex(columns=shown, fill_value=NOTHING)
    table[metric] = table[metric].replace(NOTHING, "too small to judge")
    table.insert(0, "Lesions", rows.groupby("level")["n"].first())
    table = table.rename(columns=metric_name, index=lambda name: name.replace("_", " ").replace("=", ": ", 1))
    return table.rename_axis("Subgroup").reset_index()


def hospitals_table(results: Results) -> pd.DataFrame:
    rows = _of_lead(results, HOSPITAL, HELD_OUT)
    if rows.empty:
        return pd.DataFrame()
    rows = rows.sort_values("level", kind="stable")
    rows = rows.assign(line=rows.groupby(["level", "scope"], sort=False).ngroup())
    rates = ["sensitivity", "specificity"] if results.labelled.binary else ["macro_f1", "average_precision", "accuracy"]
    shown = ["auroc", *rates, "calibration_slope", "calibration_intercept"]
    table = _texts(rows, "line", "metric", digits=2).reindex(columns=shown, fill_value=NOTHING)
    lines = rows.groupby("line").first()
    trained = [results.trained_without.get(name) for name in lines["level"]]
    held_out = [f"held out (trained on {count:,})" if count else "held out" for count in trained]
    start = {
        "Hospital": lines["level"].replace("", "each hospital"),
        "Scored": np.where(lines["scope"] == HELD_OUT, held_out, "within"),
        "Lesions": lines["n"],
    }
    return pd.concat([pd.DataFrame(start), table.rename(columns=metric_name)], axis=1).reset_index(drop=True)


def shortcuts_table(results: Results) -> pd.DataFrame:
    rows = [
        (
            own.name.capitalize(),
            *(with_interval(*figure.interval()) for figure in (own.alone, own.pooled, own.within)),
            "the score may rest on it" if own.inflates else "no alarm",
        )
        for own in results.shortcuts
    ]
    lead = results.lead.name
    return pd.DataFrame(
        rows, columns=["Shortcut", "AUROC alone", f"{lead}, overall", f"{lead}, alike in it", "Verdict"]
    )


def learning_curve_table(results: Results) -> pd.DataFrame:
    rows = [
        (
            size,
            with_interval(*own[:3]),
            with_interval(*own[3:]) if size < results.learning_curve["lesions"].max() else NOTHING,
        )
        for size, *own in results.learning_curve.itertuples(index=False)
    ]
    columns = ["Training lesions", metric_name(headline(results.labelled)), "Gain with all"]
    return pd.DataFrame(rows if rows[1:] else [], columns=columns)


def seeds_table(results: Results) -> pd.DataFrame:
    rows = results.metrics[results.metrics["metric"] == headline(results.labelled)]
    if SEED not in set(rows["scope"]):
        return pd.DataFrame()
    rows = rows[rows["scope"].isin([ALL, SEED])].dropna(subset="low")
    rows = rows.assign(seed="Seed " + rows["level"].replace("", str(results.options.seed)))
    table = rows.pivot(index="model", columns="seed", values="value")[rows["seed"].unique()]
    table = table.reindex(ranked_models(results).index).dropna()
    table = table.assign(Mean=table.mean(axis=1), Range=table.max(axis=1) - table.min(axis=1))
    return _rounded(table.rename_axis("Model").reset_index(), 3)


def _rounded(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    return table.map(lambda cell: estimate(cell, digits=digits) if isinstance(cell, float) else cell)


def _performance_tables(results: Results) -> dict[str, pd.DataFrame]:
    return {
        "models": models_table(results),
        "comparisons": comparisons_table(results),
        "details": details_table(results),
        "classes": classes_table(results),
        "subgroups": subgroups_table(results),
        "hospitals": hospitals_table(results),
        "confusion": results.curves.confusion.rename_axis("True class").reset_index(),
    }


def paper_tables(results: Results, explanations: Explanations | None) -> dict[str, pd.DataFrame]:
    tables = _performance_tables(results) | {
        "parts": parts_table(results),
        "shortcuts": shortcuts_table(results),
        "learning-curve": learning_curve_table(results),
        "seeds": seeds_table(results),
        "tripod": tripod_table(results, explanations is not None),
    }
    if results.test:
        tables |= {f"test-{name}": table for name, table in _performance_tables(results.test).items()}
    plain = results.tables | {"thresholds": results.thresholds}
    if explanations:
        plain |= explanations.tables | {"importance": explanations.summary.by_model.rename_axis("Input").reset_index()}
    for name, table in plain.items():
        ours = table.columns[: OWN_HEADINGS.get(name)]
        headed = table.rename(columns={column: metric_name(column) for column in ours})
        tables[name] = _rounded(headed, DIGITS.get(name, 2))
    return {name: table for name, table in tables.items() if len(table)}
