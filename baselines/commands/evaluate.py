"""`dermprobe evaluate`: scores and ensembles other models' predictions. It reads no image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.commands.common import Data, announce_exclusions, load_cohort, show_result, with_matching
from dermprobe.baselines.commands.inputs import inputs_of, paths_in
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation.methods import evaluation_methods
from dermprobe.baselines.evaluation.results import evaluate_models
from dermprobe.baselines.external.deciding import external_ensembles, external_predictions
from dermprobe.baselines.external.matching import match_external, read_files
from dermprobe.baselines.runs.files import manifest, result_files
from dermprobe.baselines.runs.folder import MANIFEST, publish, require_replaceable
from dermprobe.baselines.runs.result import Result
from dermprobe.baselines.runs.sheets import file_names
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.progress import console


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

    labelled = training_lesions(cohort, settings.folds, settings.seed)
    externals = match_external(cohort, read_files(paths, cohort, settings.mapping), settings.scores or ())
    tallies = pd.DataFrame([external.tally for external in externals])
    for name, rows, unmatched, left_out in tallies[["model", "rows", "unmatched", "lesions left out"]].to_numpy():
        console.print(f"{name}: {unmatched:,} of {rows:,} rows match no lesion; {left_out:,} lesions have no answer.")
    models = external_predictions(externals, labelled, settings.options, settings.threshold)
    models += external_ensembles(externals, labelled, settings.options, settings.mix)
    names = [external.name for external in externals]
    results = evaluate_models(
        cohort, labelled, models, names[0], [model.name for model in models], settings.options, part="all"
    )
    results = replace(
        with_matching(results, externals), methods=evaluation_methods(cohort, labelled, names, settings.options)
    )
    record = manifest("evaluate", results, settings.model_dump(), data=data, files=paths)
    written = result_files(results) | {MANIFEST: record}
    publish(written, folder, inputs)
    return Result(folder, written)


show = show_result
