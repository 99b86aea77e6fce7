"""`dermprobe compare`: saved runs side by side. It refits nothing, and reads neither images nor the cache."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.commands.settings import Settings, settings_for
from dermprobe.baselines.evaluation.breakdowns import ALL
from dermprobe.baselines.evaluation.run_comparison import RunComparison, SavedRun, compare_runs
from dermprobe.baselines.report.comparison import comparison_figures, comparison_page, comparison_tables
from dermprobe.baselines.report.terminal import print_table, say
from dermprobe.baselines.runs.files import FORMAT
from dermprobe.baselines.runs.folder import MANIFEST, publish, require_replaceable
from dermprobe.baselines.runs.result import Result
from dermprobe.baselines.runs.sheets import latex, markdown, spreadsheet_csv
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.common.names import names_apart
from dermprobe.features.common.versions import version_of

Run = str | Path | Result

# These change no result.
PLACES = ("out", "cache", "workers", "scheduler")
TITLES = {
    "runs": "Each run's own figures, with 95% intervals",
    "shared": "On the lesions that they share",
    "comparisons": "Paired differences",
    "settings": "Settings that differ",
}


def compare(runs: Run | Sequence[Run], *more: Run, **options: Any) -> Result:
    """Each run is a folder that `run` or `evaluate` wrote, or what they returned. The others are compared with the
    first."""
    settings = settings_for("compare", options)
    listed = [runs, *more] if isinstance(runs, str | Path | Result) else [*runs, *more]
    results = _named([run if isinstance(run, Result) else Result(run) for run in listed])
    folder = settings.out or Path("reports", "comparison")
    inputs = [result.folder / MANIFEST for result in results.values()]
    require_replaceable(folder, inputs)

    saved = [_saved_run(name, result) for name, result in results.items()]
    comparison = compare_runs(saved, settings.resamples, settings.seed)
    record = {
        "format": FORMAT,
        "command": "compare",
        "synthetic": any(result.record["synthetic"] for result in results.values()),
        "task": results[saved[0].name].record["task"],
        "runs": {name: str(result.folder) for name, result in results.items()},
        "settings": settings.model_dump(include={"seed", "resamples"}),
        "versions": {"dermprobe": version_of("dermprobe")},
        "notes": comparison.notes,
    }
    files = _files(comparison, _differing_settings(results), record)
    publish(files, folder, inputs)
    return Result(folder, files)


def _named(results: list[Result]) -> dict[str, Result]:
    if len(results) < 2:
        raise InputError("There is nothing to compare. Name the folders of two runs or more.")
    names = names_apart([result.folder for result in results])
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"Two runs would be named {abbreviate(repeated)}. Give each run its own --out. One that was replaced is "
            "in its folder's earlier/."
        )
    return dict(zip(names, results, strict=True))


def _saved_run(name: str, result: Result) -> SavedRun:
    record = result.record
    if record["format"] > FORMAT:
        raise InputError(f"{result.folder} has format {record['format']}, newer than this dermprobe's. Upgrade it.")
    if record["command"] == "compare":
        raise InputError(f"{result.folder} holds a comparison. Name folders that `run` or `evaluate` wrote.")
    model, metrics = result.lead, result.metrics
    predictions = result.predictions_of(model)
    # By position, since a class may be named `label` or `group`.
    table = predictions.iloc[:, 1:].set_axis(pd.Index(predictions.iloc[:, 0]))
    lesions, probabilities, decisions = table.iloc[:, :3], table.iloc[:, 3:], result.decisions
    if not decisions.index.equals(lesions.index) or decisions.shape != probabilities.shape:
        raise InputError(f"In {result.folder}, decisions.csv does not fit the predictions. Copy the run again.")
    own = metrics[(metrics["model"] == model) & (metrics["subgroup"] == ALL)]
    decisions = decisions.set_axis(probabilities.columns, axis=1)
    return SavedRun(name, lesions, probabilities, decisions, own, refitted=record["command"] == "run")


def _differing_settings(results: dict[str, Result]) -> pd.DataFrame:
    """A setting that an older run does not record had its default."""
    defaults = Settings.model_construct().model_dump(mode="json")
    columns = {}
    for name, result in results.items():
        record = result.record
        facts = {
            "command": record["command"],
            "model": result.lead,
            "data": record.get("name") or record["data"],
            "checksum of the data as read": record["data_sha256"][:8],
            "dermprobe": record["versions"]["dermprobe"],
        }
        chosen = {f"--{key}": value for key, value in (defaults | record["settings"]).items() if key not in PLACES}
        columns[name] = {key: _as_typed(value) for key, value in (facts | chosen).items()}
    table = pd.DataFrame(columns).fillna(_as_typed(None))
    return table[table.nunique(axis=1) > 1]


def _as_typed(value: object, separator: str = ",") -> str:
    if isinstance(value, dict):
        value = [f"{name}={_as_typed(own, '|')}".removeprefix("=") for name, own in value.items()]
    if isinstance(value, list):
        value = separator.join(map(_as_typed, value)) or None
    return "not set" if value is None else str(value)


def _files(comparison: RunComparison, settings: pd.DataFrame, record: dict[str, Any]) -> dict[str, bytes]:
    tables, figures = comparison_tables(comparison, settings), comparison_figures(comparison, record["synthetic"])
    metrics = comparison.metrics.copy()
    metrics.insert(1, "task", record["task"])
    files = {f"figures/{name}": content for name, content in figures.items()}
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = spreadsheet_csv(table)
        files[f"tables/{name}.md"] = markdown(table).encode()
        files[f"tables/{name}.tex"] = latex(table).encode()
    return files | {
        "metrics.csv": spreadsheet_csv(metrics),
        "comparisons.csv": spreadsheet_csv(comparison.comparisons),
        "report.html": comparison_page(comparison, tables, figures, record["synthetic"]).encode(),
        MANIFEST: json.dumps(record, indent=1).encode(),
    }


def show(result: Result) -> None:
    tables = result.tables
    if result.record["synthetic"]:
        say("These lesions are SYNTHETIC, so the figures say nothing about skin.")
    for name, title in TITLES.items():
        if name in tables:
            print_table(tables[name], title)
    for note in result.record["notes"]:
        say(f"Note: {note}")
    say(f"Report: {result.folder / 'report.html'}")
