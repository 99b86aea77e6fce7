"""report.html: one page that works offline and holds no id, no image and no value that points to one person."""

import base64
from functools import cache
from typing import NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from dermprobe.baselines.evaluation.breakdowns import FEWEST_IN_SUBGROUP
from dermprobe.baselines.evaluation.checks import Weight
from dermprobe.baselines.evaluation.description import patients_known
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS
from dermprobe.baselines.explain.explanations import Explanations
from dermprobe.baselines.report.summary import leading, verdicts
from dermprobe.baselines.report.text import estimate, metric_name, with_interval


class Section(NamedTuple):
    """Its template is `sections/<name>.html`. One that renders nothing is left out."""

    name: str
    title: str
    is_open: bool = False
    body: str = ""


SECTIONS = (
    Section("test", "Test set", is_open=True),
    Section("hospitals", "Hospitals and shortcuts", is_open=True),
    Section("data", "Lesions", is_open=True),
    Section("performance", "Performance", is_open=True),
    Section("methods", "Methods", is_open=True),
    Section("curves", "Curves and thresholds"),
    Section("models", "Every model"),
    Section("subgroups", "Subgroups"),
    Section("stability", "More lesions, other seeds"),
    Section("explanations", "Explanations"),
    Section("exclusions", "Left out"),
    Section("checks", "Checks"),
    Section("tripod", "TRIPOD+AI"),
)
WEIGHTS = {Weight.DECISIVE: "Could overturn it", Weight.SERIOUS: "Could change it", Weight.MINOR: "Minor"}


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
    shown = leading(results)
    context = {
        "results": results,
        "explanations": explanations,
        "cohort": results.cohort,
        "labelled": results.labelled,
        "lead": results.lead,
        "shown": shown,
        "headline": headline(results.labelled),
        "metric": metric_name(headline(results.labelled)),
        "verdicts": verdicts(shown),
        "weights": WEIGHTS,
        "tables": tables,
        "figures": figures,
        "groups": f"{results.cohort.grouped_by}s",
        "patients_known": patients_known(results.cohort),
        "fewest_groups": FEWEST_GROUPS,
        "fewest_lesions": FEWEST_IN_SUBGROUP,
    }
    bodies = (templates().get_template(f"sections/{own.name}.html").render(context).strip() for own in SECTIONS)
    sections = [own._replace(body=Markup(body)) for own, body in zip(SECTIONS, bodies, strict=True) if body]
    return templates().get_template("report.html").render(context, sections=sections)
