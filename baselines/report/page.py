"""report.html: one page that works offline and holds no id, no image and no value that points to one person."""

import base64
from functools import cache

import jinja2
import pandas as pd

from dermprobe.baselines.evaluation.description import patients_known
from dermprobe.baselines.evaluation.measuring import ALL, FEWEST_IN_SUBGROUP, TEST
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS
from dermprobe.baselines.explain.explanations import Explanations
from dermprobe.baselines.report.tables import estimate, metric_name, ranked_models, with_interval

LEVEL = 0.05


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dermprobe.baselines.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "estimate": estimate,
        "with_interval": with_interval,
        "thousands": "{:,}".format,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    return environment


def report_page(
    results: Results, explanations: Explanations | None, tables: dict[str, pd.DataFrame], figures: dict[str, bytes]
) -> str:
    metric, rows = headline(results.labelled), results.metrics
    ranked = ranked_models(results)
    on_test = rows[(rows["subgroup"] == TEST) & (rows["metric"] == metric)]
    return (
        templates()
        .get_template("report.html")
        .render(
            results=results,
            explanations=explanations,
            cohort=results.cohort,
            labelled=results.labelled,
            lead=results.lead,
            metric=metric_name(metric),
            ranked=ranked.to_dict("index"),
            on_test=on_test.to_dict("records"),
            verdicts=_verdicts(results),
            worries=[check for check in results.checks if not check.passed],
            tables=tables,
            figures=figures,
            judged=pd.notna(ranked["low"][results.lead.name]),
            patients_known=patients_known(results.cohort),
            fewest_groups=FEWEST_GROUPS,
            fewest_lesions=FEWEST_IN_SUBGROUP,
        )
    )


def _verdicts(results: Results) -> dict[str, list[str]]:
    """The lead against the reference models, closest first."""
    verdicts: dict[str, list[str]] = {
        "Clearly worse than": [],
        "Clearly better than": [],
        "Not clearly different from": [],
        f"Too few {results.cohort.grouped_by}s to compare it with": [],
    }
    worse, better, level, unknown = verdicts.values()
    overall = results.metrics[results.metrics["subgroup"] == ALL].set_index(["model", "metric"])["value"].to_dict()
    for row in results.comparisons.sort_values("difference", kind="stable").itertuples():
        if row.model in results.references and pd.isna(row.low):
            unknown.append(results.references[row.model])
        elif row.model in results.references:
            metric = "" if row.metric == headline(results.labelled) else f"{metric_name(row.metric)} "
            named = f"{results.references[row.model]} ({metric}{estimate(overall[row.model, row.metric])})"
            (level if not row.p_holm < LEVEL else better if row.difference > 0 else worse).append(named)
    return verdicts
