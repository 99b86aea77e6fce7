"""The files that `run` and `evaluate` both write, as bytes by name."""

import json
import platform

import pandas as pd

from baselines.config import Settings
from baselines.outcomes import Scored
from baselines.output.sheets import challenge_csv, file_names, latex, markdown, spreadsheet_csv
from baselines.report.figures import draw_figures
from baselines.report.page import report_page
from baselines.report.tables import paper_tables
from baselines.results import description
from baselines.results.findings import Findings
from features.checksums import sha256
from features.versions import LIBRARIES, version_of

FORMAT = 1


def _metrics_table(findings: Findings) -> pd.DataFrame:
    table = findings.metrics.copy()
    table.insert(1, "task", findings.cohort.task)
    return table


def _predictions_table(findings: Findings, model: Scored) -> pd.DataFrame:
    truth = findings.truth
    lesions = findings.cohort.lesions.loc[truth.ids]
    known = pd.DataFrame(
        {"lesion_id": truth.ids, "group": lesions["group"].array, "fold": truth.folds, "label": lesions["label"].array}
    )
    return pd.concat([known, pd.DataFrame(model.probabilities, columns=truth.classes)], axis=1)[model.answered]


def result_files(findings: Findings) -> dict[str, bytes]:
    lead, truth = findings.models[0], findings.truth
    models = [model for model in findings.models if model.kind != "calls"]
    stems = file_names([model.name for model in models])
    files = {
        f"predictions/{stems[model.name]}.csv": spreadsheet_csv(_predictions_table(findings, model)) for model in models
    }
    files["metrics.csv"] = spreadsheet_csv(_metrics_table(findings))
    files["comparisons.csv"] = spreadsheet_csv(findings.comparisons)
    files["decisions.csv"] = challenge_csv(truth.ids[lead.answered], lead.decisions[lead.answered], truth.classes)
    files["exclusions.csv"] = spreadsheet_csv(description.exclusions(findings.cohort, with_names=True))
    files["missed.csv"] = spreadsheet_csv(findings.missed)
    tables, figures = paper_tables(findings), draw_figures(findings)
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = spreadsheet_csv(table)
        files[f"tables/{name}.md"] = markdown(table).encode()
        files[f"tables/{name}.tex"] = latex(table).encode()
    files |= {f"figures/{name}": content for name, content in figures.items()}
    files["report.html"] = report_page(findings, tables, figures).encode()
    if findings.cohort.synthetic:
        files["SYNTHETIC.txt"] = b"Every result in this folder comes from synthetic lesions, which dermprobe drew.\n"
    return files


def manifest(verb: str, findings: Findings, settings: Settings, **more: object) -> bytes:
    cohort = findings.cohort
    images = cohort.images.drop(columns="path")
    tables = "".join(table.to_csv(lineterminator="\n") for table in (cohort.lesions, cohort.metadata, images))
    record = {
        "format": FORMAT,
        "command": verb,
        "name": cohort.name,
        "synthetic": cohort.synthetic,
        "task": cohort.task,
        "seed": settings.seed,
        "settings": settings.model_dump(),
        "data_sha256": sha256(tables.encode()),
        "versions": {"python": platform.python_version()}
        | {name: version_of(name) for name in ("dermprobe", *LIBRARIES)},
        "featured": findings.featured,
        "notes": [check.message for check in findings.checks if not check.passed],
        **more,
    }
    return json.dumps(record, indent=1, default=str).encode()
