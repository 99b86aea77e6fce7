"""report.html: one page that works offline and holds no id, no image and no value that points to one person."""

import base64
from functools import cache

import jinja2
import pandas as pd

from baselines.report.tables import estimate, metric_name, ranked_models, with_interval
from baselines.results.description import patients_known
from baselines.results.findings import Findings
from baselines.results.scoring import headline
from baselines.results.tables import ALL, FEWEST_IN_SUBGROUP, TEST
from baselines.stats.intervals import FEWEST_GROUPS

LEVEL = 0.05


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("baselines.report"),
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


def report_page(findings: Findings, tables: dict[str, pd.DataFrame], figures: dict[str, bytes]) -> str:
    metric, rows = headline(findings.truth), findings.metrics
    ranked = ranked_models(findings)
    on_test = rows[(rows["subgroup"] == TEST) & (rows["metric"] == metric)]
    return (
        templates()
        .get_template("report.html")
        .render(
            findings=findings,
            cohort=findings.cohort,
            truth=findings.truth,
            lead=findings.models[0],
            metric=metric_name(metric),
            ranked=ranked.to_dict("index"),
            on_test=on_test.to_dict("records"),
            verdicts=_verdicts(findings),
            worries=[check for check in findings.checks if not check.passed],
            tables=tables,
            figures=figures,
            judged=pd.notna(ranked["low"].iloc[0]),
            patients_known=patients_known(findings.cohort),
            fewest_groups=FEWEST_GROUPS,
            fewest_lesions=FEWEST_IN_SUBGROUP,
        )
    )


def _verdicts(findings: Findings) -> dict[str, list[str]]:
    """The lead against the yardsticks, closest first."""
    verdicts: dict[str, list[str]] = {
        "Clearly worse than": [],
        "Clearly better than": [],
        "Not clearly different from": [],
        f"Too few {findings.cohort.grouped_by}s to compare it with": [],
    }
    worse, better, level, unknown = verdicts.values()
    overall = findings.metrics[findings.metrics["subgroup"] == ALL].set_index(["model", "metric"])["value"].to_dict()
    for row in findings.comparisons.sort_values("difference", kind="stable").itertuples():
        if row.model in findings.yardsticks and pd.isna(row.low):
            unknown.append(findings.yardsticks[row.model])
        elif row.model in findings.yardsticks:
            metric = "" if row.metric == headline(findings.truth) else f"{metric_name(row.metric)} "
            named = f"{findings.yardsticks[row.model]} ({metric}{estimate(overall[row.model, row.metric])})"
            (level if not row.p_holm < LEVEL else better if row.difference > 0 else worse).append(named)
    return verdicts
