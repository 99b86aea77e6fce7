"""The report's tables, as text ready for a page or a paper."""

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.measuring import ALL, TEST
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.explain.explanations import Explanations

NAMES = {
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "auroc_delong": "AUROC, with DeLong's interval",
    "f1": "F1",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
    "screening_sensitivity": "Sensitivity at the screening threshold, set on training folds",
    "screening_specificity": "Specificity at the screening threshold, set on training folds",
    "hindsight_threshold": "Screening threshold chosen in hindsight, on all lesions",
    "hindsight_sensitivity": "Sensitivity at that threshold (optimistic)",
    "hindsight_specificity": "Specificity at that threshold (optimistic)",
}
PER_CLASS = ("f1", "sensitivity", "specificity", "ppv", "npv", "auroc", "average_precision")
NOTHING, TOO_FEW = "–", "too few"


def metric_name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " ").capitalize().replace("benefit 0", "benefit at 0"))


def estimate(value: float, low: float = np.nan, high: float = np.nan, digits: int = 3) -> str:
    if np.isnan(value):
        return NOTHING
    value_text, low_text, high_text = (f"{number:z.{digits}f}".replace("-", "−") for number in (value, low, high))
    return value_text if np.isnan(low) else f"{value_text} ({low_text} to {high_text})"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    """A figure whose groups are too few for an interval is not shown."""
    return TOO_FEW if np.isnan(low) and not np.isnan(value) else estimate(value, low, high, digits)


def _text(metric: str, value: float, low: float, high: float, digits: int) -> str:
    if metric == "hindsight_threshold":
        return f"{value:.6g}"
    return estimate(value) if metric.startswith("hindsight") else with_interval(value, low, high, digits)


def p_value(p: float) -> str:
    return NOTHING if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _texts(rows: pd.DataFrame, index: str, columns: str, digits: int = 3) -> pd.DataFrame:
    figures = rows[["metric", "value", "low", "high"]].to_numpy()
    texts = [_text(metric, value, low, high, digits) for metric, value, low, high in figures]
    table = rows.assign(text=texts).pivot(index=index, columns=columns, values="text")
    return table.reindex(index=rows[index].unique(), columns=rows[columns].unique()).fillna(NOTHING)


def _overall(results: Results) -> pd.DataFrame:
    rows = results.metrics
    return rows[(rows["subgroup"] == ALL) & ~rows["metric"].str.contains(":")]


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
    """Every overall metric of the featured models, and of the lead on any labelled test set."""
    rows = results.metrics[~results.metrics["metric"].str.contains(":")]
    rows = rows[rows["model"].isin(results.featured) & rows["subgroup"].isin([ALL, TEST])]
    rows = rows.assign(column=rows["model"].mask(rows["subgroup"] == TEST, rows["model"] + " on the test set"))
    return _texts(rows, "metric", "column").rename(index=metric_name).rename_axis("Metric").reset_index()


def classes_table(results: Results) -> pd.DataFrame:
    rows = results.metrics
    rows = rows[(rows["model"] == results.lead.name) & (rows["subgroup"] == ALL) & rows["metric"].str.contains(":")]
    if rows.empty:
        return pd.DataFrame()
    parts = rows["metric"].str.split(":", n=1, expand=True)
    table = _texts(rows.assign(metric=parts[0], Class=parts[1]), "Class", "metric", digits=2)[list(PER_CLASS)]
    table.insert(0, "Lesions", results.curves.confusion.sum(axis=1))
    return table.rename(columns=metric_name).reset_index()


def subgroups_table(results: Results) -> pd.DataFrame:
    rows = results.metrics
    rows = rows[(rows["model"] == results.lead.name) & ~rows["subgroup"].isin([ALL, TEST])]
    if rows.empty:
        return pd.DataFrame()
    shown = ["auroc", "sensitivity", "specificity"] if results.labelled.binary else ["macro_f1", "accuracy", "auroc"]
    table = _texts(rows, "subgroup", "metric", digits=2).reindex(columns=shown, fill_value=NOTHING)
    table[shown[0]] = table[shown[0]].replace(NOTHING, "too small to judge")
    table.insert(0, "Lesions", rows.groupby("subgroup")["n"].first())
    table = table.rename(columns=metric_name, index=lambda name: name.replace("_", " ").replace("=", ": ", 1))
    return table.rename_axis("Subgroup").reset_index()


def _rounded(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    return table.map(lambda cell: estimate(cell, digits=digits) if isinstance(cell, float) else cell)


def paper_tables(results: Results, explanations: Explanations | None) -> dict[str, pd.DataFrame]:
    tables = {
        "models": models_table(results),
        "comparisons": comparisons_table(results),
        "parts": parts_table(results),
        "details": details_table(results),
        "classes": classes_table(results),
        "subgroups": subgroups_table(results),
        "confusion": results.curves.confusion.rename_axis("True class").reset_index(),
    }
    for name, table in (results.tables | (explanations.tables if explanations else {})).items():
        headed = table if name == "bottleneck" else table.rename(columns=metric_name)
        tables[name] = _rounded(headed)
    if explanations:
        tables["importance"] = _rounded(explanations.summary.by_model.rename_axis("Input").reset_index(), digits=3)
    return {name: table for name, table in tables.items() if len(table)}
