"""The first screen: the result in words, what it beats, and the rows of its one figure."""

import pandas as pd

from dermprobe.baselines.evaluation.breakdowns import HELD_OUT, HOSPITAL
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.evaluation.scoring import headline
from dermprobe.baselines.report.text import estimate, metric_name, with_interval

LEVEL = 0.05
MOST_HOSPITALS, MOST_REFERENCES = 5, 5
ENDS = ["value", "low", "high"]


def leading(results: Results) -> Results:
    """A test set's results lead, if it is large enough for a figure."""
    test = results.test
    return test if test and test.figure(headline(test.labelled)) else results


def headline_text(results: Results) -> str:
    """One line, for the terminal."""
    shown = leading(results)
    metric = headline(shown.labelled)
    figure = shown.figure(metric)
    text = f"{metric_name(metric)} {estimate(*figure)}" if figure else f"too few {results.cohort.grouped_by}s to say"
    text = f"{shown.lead.name}{' on the test set' * (shown is not results)}: {text}"
    if shortcut := results.shortcut:
        honest = f"AUROC {with_interval(*shortcut.within.interval())}" if shortcut.within.groups else "too few to score"
        text += f". It may rest on {shortcut.name}; {shortcut.among}, {honest}"
    return f"{text}."


def verdicts(results: Results) -> dict[str, list[str]]:
    """The lead against the reference models, closest first."""
    found: dict[str, list[str]] = {
        "Clearly worse than": [],
        "Clearly better than": [],
        "Not clearly different from": [],
        f"Too few {results.cohort.grouped_by}s to compare it with": [],
    }
    worse, better, level, unknown = found.values()
    overall = results.overall.set_index(["model", "metric"])["value"].to_dict()
    for row in results.comparisons.sort_values("difference", kind="stable").itertuples():
        if row.model in results.references and pd.isna(row.low):
            unknown.append(results.references[row.model])
        elif row.model in results.references:
            metric = "" if row.metric == headline(results.labelled) else f"{metric_name(row.metric)} "
            named = f"{results.references[row.model]} ({metric}{estimate(overall[row.model, row.metric])})"
            (level if not row.p_holm < LEVEL else better if row.difference > 0 else worse).append(named)
    return found


def summary_rows(results: Results) -> tuple[str, pd.DataFrame]:
    """The metric, and by label each row's figure and `role`: the "lead", a "check" of it, or a "reference".

    Hospitals differ in their mix of classes, so with those the metric is AUROC, which does not depend on the mix."""
    lead, shown = results.lead.name, leading(results)
    hospitals = results.metrics.query("model == @lead and scope in [@HOSPITAL, @HELD_OUT] and metric == 'auroc'")
    metric = "auroc" if len(hospitals) or results.shortcut else headline(results.labelled)
    rows = {}
    if results.test:
        rows[f"{lead}, on the test set"] = results.test.figure(metric), "lead"
    how = "cross-validated" if results.lead.refitted else "on all lesions"
    rows[f"{lead}, {how}"] = results.figure(metric), "lead" if shown is results else "check"
    rows["within each hospital"] = results.figure("auroc", HOSPITAL), "check"
    rows["at a hospital left out of training"] = results.figure("auroc", HELD_OUT), "check"
    named = hospitals[hospitals["level"] != ""]
    scope = HELD_OUT if HELD_OUT in set(named["scope"]) else HOSPITAL
    for name in named[named["scope"] == scope].nlargest(MOST_HOSPITALS, "n")["level"]:
        rows[f"{name}{', left out' * (scope == HELD_OUT)}"] = results.figure("auroc", scope, name), "detail"
    if shortcut := results.shortcut:
        if shortcut.kind != HOSPITAL:
            rows[shortcut.among] = shortcut.within.interval(), "check"
        rows[f"{shortcut.name} alone"] = shortcut.alone.interval(), "reference"
    references = [name for name in shown.references if name != lead]
    figures = {name: figure for name in references if (figure := shown.figure(metric, model=name))}
    ranked = sorted(figures, key=figures.__getitem__, reverse=True)
    room = max(MOST_REFERENCES - len(named) // 2, 2)
    for name in ranked if len(ranked) <= room else [*ranked[: room - 1], ranked[-1]]:
        rows[shown.references[name]] = figures[name], "reference"
    known = {label: (*figure, role) for label, (figure, role) in rows.items() if figure}
    return metric, pd.DataFrame.from_dict(known, orient="index", columns=[*ENDS, "role"]).dropna()
