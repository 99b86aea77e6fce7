"""The files of a run's folder, as bytes by name."""

import json
import platform
from typing import Any

import pandas as pd

from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.breakdowns import ALL, subgroup_names
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.explain.explanations import Explanations
from dermprobe.baselines.explain.summary import shap_table
from dermprobe.baselines.report.cases import cases_page
from dermprobe.baselines.report.figures import draw_figures
from dermprobe.baselines.report.page import report_page
from dermprobe.baselines.report.summary import headline_text
from dermprobe.baselines.report.tables import paper_tables
from dermprobe.baselines.runs.result import SHAP_INPUTS
from dermprobe.baselines.runs.sheets import challenge_csv, file_names, latex, markdown, spreadsheet_csv
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.common.checksums import sha256
from dermprobe.features.common.versions import LIBRARIES, version_of
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.transfer.scores import Transfer

FORMAT = 1
TEST = "test"

Files = dict[str, bytes]


def result_files(results: Results, explanations: Explanations | None = None) -> Files:
    lead, labelled, cohort = results.lead, results.labelled, results.cohort
    models = [model for model in results.models if model.kind != "calls"]
    stems = file_names([model.name for model in models])
    sheets = {f"predictions/{stems[model.name]}.csv": _predictions_table(results, model) for model in models}
    sheets["metrics.csv"] = _metrics_table(results)
    if results.test:
        sheets["test_comparisons.csv"] = results.test.comparisons
    sheets["comparisons.csv"] = results.comparisons
    sheets["exclusions.csv"] = description.exclusions(cohort, with_names=True)
    sheets["missed.csv"] = results.missed
    if len(cohort.copies):
        sheets["copies.csv"] = cohort.copies.drop(columns=["path", "path_other"])
    files = {name: spreadsheet_csv(sheet) for name, sheet in sheets.items()}
    files["decisions.csv"] = challenge_csv(labelled.ids[lead.answered], lead.decisions[lead.answered], cohort.classes)
    if cohort.synthetic:
        files["SYNTHETIC.txt"] = b"Every result in this folder comes from synthetic lesions, which dermprobe drew.\n"
    if explanations:
        files |= _explanation_files(results, explanations)
    return files | _report_files(results, explanations)


def test_set_files(cohort: Cohort, answers: Predictions) -> Files:
    """`answers` has a row for each test lesion."""
    lesions = cohort.lesions[cohort.lesions["test"]]
    files, unlabelled = {}, lesions["label"].isna().to_numpy()
    if len(lesions):
        table = pd.DataFrame(answers.probabilities, lesions.index, cohort.classes)
        files["test_predictions.csv"] = spreadsheet_csv(table.reset_index())
    if unlabelled.any():
        files["submission.csv"] = challenge_csv(
            lesions.index[unlabelled], answers.decisions[unlabelled], cohort.classes
        )
    return files


def recognised_file(transfer: Transfer | None) -> Files:
    if not (transfer and transfer.recognised):
        return {}
    return {"in_milk10k.csv": spreadsheet_csv(pd.DataFrame({"lesion_id": transfer.recognised}))}


def _metrics_table(results: Results) -> pd.DataFrame:
    table = results.metrics.assign(subgroup=subgroup_names(results.metrics))
    if results.test:
        names = (f"{TEST} " + subgroup_names(results.test.metrics)).replace(f"{TEST} {ALL}", TEST)
        table = pd.concat([table, results.test.metrics.assign(subgroup=names)])
    return table.assign(task=results.cohort.task)[["model", "task", "subgroup", "metric", "value", "low", "high", "n"]]


def _predictions_table(results: Results, model: Predictions) -> pd.DataFrame:
    labelled = results.labelled
    lesions = results.cohort.lesions.loc[labelled.ids].assign(fold=labelled.folds)
    known = lesions[["group", "fold", "label"]].reset_index()
    return pd.concat([known, pd.DataFrame(model.probabilities, columns=labelled.classes)], axis=1)[model.answered]


def _explanation_files(results: Results, explanations: Explanations) -> Files:
    summary = explanations.summary
    stems = file_names(list(summary.shap))
    files = {
        f"shap/{stems[name]}.parquet": shap_table(shap, results.labelled).to_parquet()
        for name, shap in summary.shap.items()
    }
    files[SHAP_INPUTS] = summary.inputs.set_axis(results.labelled.ids).to_parquet()
    return files | {"cases.html": cases_page(results.cohort, explanations.cases).encode()}


def _report_files(results: Results, explanations: Explanations | None) -> Files:
    tables, figures = paper_tables(results, explanations), draw_figures(results, explanations)
    files = {f"figures/{name}": content for name, content in figures.items()}
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = spreadsheet_csv(table)
        files[f"tables/{name}.md"] = markdown(table).encode()
        files[f"tables/{name}.tex"] = latex(table).encode()
    return files | {"report.html": report_page(results, explanations, tables, figures).encode()}


def manifest(command: str, results: Results, settings: dict[str, Any], **more: object) -> bytes:
    cohort = results.cohort
    images = cohort.images.drop(columns="path")
    tables = "".join(table.to_csv(lineterminator="\n") for table in (cohort.lesions, cohort.metadata, images))
    versions = {name: version_of(name) for name in ("dermprobe", *LIBRARIES)}
    record = {
        "format": FORMAT,
        "command": command,
        "name": cohort.name,
        "synthetic": cohort.synthetic,
        "task": cohort.task,
        "seed": results.options.seed,
        "settings": settings,
        "data_sha256": sha256(tables.encode()),
        "versions": {"python": platform.python_version()} | versions,
        "featured": results.featured,
        "headline": headline_text(results),
        "notes": [check.message for check in results.worries],
        **more,
    }
    return json.dumps(record, indent=1, default=str).encode()
