"""`dermprobe evaluate`: scores and ensembles other models' predictions. It reads no image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from baselines.config import settings_for
from baselines.output.files import manifest, result_files
from baselines.output.folder import MANIFEST, publish, require_replaceable
from baselines.output.result import Result
from baselines.output.sheets import file_names
from baselines.results.checks import data_checks
from baselines.results.findings import judge
from baselines.results.methods import evaluation_methods
from baselines.rivals.judging import ensemble_rivals, score_rivals
from baselines.rivals.matching import gather_rivals
from baselines.truth import training_truth
from baselines.verbs.common import Data, announce_exclusions, load_cohort, show_result
from baselines.verbs.inputs import inputs_of, paths_in
from features.errors import InputError
from features.progress import console


def evaluate(data: Data, files: str | Path | Sequence[str | Path] = (), **options: Any) -> Result:
    """The first model named leads the report, and the others are compared with it."""
    settings = settings_for("evaluate", options)
    paths = (str(files),) if isinstance(files, str | Path) else tuple(map(str, files))
    if not paths and not settings.scores:
        raise InputError("There is nothing to evaluate. Name files of predictions, or columns with --scores.")
    cohort = load_cohort(data, settings)
    cohort = cohort.without_lesions(cohort.lesions.index[cohort.lesions["label"].isna()], "no label")
    cohort = replace(cohort, lesions=cohort.lesions.assign(test=False))
    folder = settings.out or Path("reports", f"{file_names([cohort.name])[cohort.name]}-evaluation")
    inputs = inputs_of(data, settings) + paths_in(paths)
    require_replaceable(folder, inputs)
    announce_exclusions(cohort)

    truth = training_truth(cohort, settings.folds, settings.seed)
    rivals = gather_rivals(cohort, paths, settings)
    tallies = pd.DataFrame([rival.tally for rival in rivals])
    for name, rows, unmatched, left_out in tallies[["model", "rows", "unmatched", "lesions left out"]].to_numpy():
        console.print(f"{name}: {unmatched:,} of {rows:,} rows match no lesion; {left_out:,} lesions have no answer.")
    models = score_rivals(rivals, truth, settings) + ensemble_rivals(rivals, truth, settings)
    findings = judge(cohort, truth, models, [model.name for model in models], settings)
    findings.tables |= {
        "matching": tallies,
        "sizes": findings.tables["sizes"].assign(part="all"),  # Nothing is trained here.
        "cohort": findings.tables["cohort"].rename(columns={"training": "lesions"}),
    }
    findings.checks = data_checks(cohort, settings.folds)
    findings.methods = evaluation_methods(cohort, truth, [rival.name for rival in rivals], settings)
    written = result_files(findings) | {MANIFEST: manifest("evaluate", findings, settings, data=data, files=paths)}
    publish(written, folder, inputs)
    return Result(folder, written)


show = show_result
