"""report.html: one page that works offline and holds no lesion's id or image."""

import base64
from functools import cache

import jinja2
import pandas as pd

from baselines.report.tables import estimate, metric_name, ranked_models
from baselines.results.findings import Findings
from baselines.results.scoring import headline
from baselines.results.tables import FEWEST_IN_CLASS, FEWEST_IN_SUBGROUP, TEST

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
        "thousands": "{:,}".format,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    return environment


def report_page(findings: Findings, tables: dict[str, pd.DataFrame], figures: dict[str, bytes]) -> str:
    metric, compared, rows = headline(findings.truth), findings.comparisons, findings.metrics
    clear = compared["p_holm"] < LEVEL
    ranked = ranked_models(findings)
    on_test = rows[(rows["subgroup"] == TEST) & (rows["metric"] == metric)]
    best_first = compared.sort_values("difference", kind="stable")["model"]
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
            behind=list(best_first[clear & (compared["difference"] > 0)]),
            ahead=list(best_first[clear & (compared["difference"] < 0)]),
            level=list(best_first[~clear]),
            worries=[check for check in findings.checks if not check.passed],
            tables=tables,
            figures=figures,
            fewest=(FEWEST_IN_SUBGROUP, FEWEST_IN_CLASS),
        )
    )
