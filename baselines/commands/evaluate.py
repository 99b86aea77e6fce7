"""`dermprobe evaluate`: scores and ensembles other models' predictions. It reads no image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.commands.common import (
    Data,
    announce_exclusions,
    load_cohort,
    request_of,
    show_result,
    with_matching,
)
from dermprobe.baselines.commands.inputs import as_recorded, inputs_of, paths_in
from dermprobe.baselines.commands.settings import Settings, settings_for
from dermprobe.baselines.evaluation.methods import evaluation_methods
from dermprobe.baselines.evaluation.results import evaluate_models
from dermprobe.baselines.external.answers import Answers, Reading
from dermprobe.baselines.external.deciding import external_ensembles, external_predictions
from dermprobe.baselines.external.formats import answers_in, read_answers
from dermprobe.baselines.external.labelled_file import LabelledFile, labelled_file
from dermprobe.baselines.external.matching import match_external, named_after
from dermprobe.baselines.runs.files import manifest, result_files
from dermprobe.baselines.runs.folder import MANIFEST, publish, require_replaceable
from dermprobe.baselines.runs.result import Result
from dermprobe.baselines.runs.sheets import file_names
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.progress import console
from dermprobe.features.data.cohort import Cohort


def evaluate(data: Data, files: str | Path | Sequence[str | Path] = (), **options: Any) -> Result:
    """The first model named leads the report, and the others are compared with it. `data` may be a prediction file
    that holds the true labels."""
    settings = settings_for("evaluate", options)
    paths = paths_in(files)
    own = labelled_file(data, request_of(settings))
    if own and not _holds_predictions(own, paths, settings):
        own = None
    if not (paths or settings.scores or own):
        raise InputError(
            "There is nothing to evaluate. Name files of predictions, or columns with --scores, or give as DATA a "
            "file with both true labels and predictions."
        )
    cohort = _cohort_of(own, settings) if own else load_cohort(data, settings)
    cohort = cohort.without_lesions(cohort.lesions.index[cohort.lesions["label"].isna()], "no label")
    cohort = replace(cohort, lesions=cohort.lesions.assign(test=False))
    folder = settings.out or Path("reports", f"{file_names([cohort.name])[cohort.name]}-evaluation")
    inputs = inputs_of(data, settings) + paths
    require_replaceable(folder, inputs)
    announce_exclusions(cohort)

    labelled = training_lesions(cohort, settings.folds, settings.seed)
    externals = match_external(cohort, _answers(own, paths, cohort, settings), settings.scores or ())
    tallies = pd.DataFrame([external.tally for external in externals])
    for name, rows, unmatched, left_out in tallies[["model", "rows", "unmatched", "lesions left out"]].to_numpy():
        console.print(f"{name}: {unmatched:,} of {rows:,} rows match no lesion; {left_out:,} lesions have no answer.")
    for external in externals:
        if external.about != Reading.about:
            console.print(f"{external.name}: {external.about}.")
    models = external_predictions(externals, labelled, settings.options, settings.threshold)
    models += external_ensembles(externals, labelled, settings.options, settings.mix)
    names = [external.name for external in externals]
    results = evaluate_models(
        cohort, labelled, models, names[0], [model.name for model in models], settings.options, part="all"
    )
    results = replace(
        with_matching(results, externals), methods=evaluation_methods(cohort, labelled, names, settings.options)
    )
    record = manifest("evaluate", results, settings.model_dump(), data=as_recorded(data), files=paths)
    written = result_files(results) | {MANIFEST: record}
    publish(written, folder, inputs)
    return Result(folder, written)


def _holds_predictions(own: LabelledFile, paths: list[Path], settings: Settings) -> bool:
    """A table of lesions has numbers too. It is a model's only if it is named as one, has the columns of the files
    that are, or is all that there is to evaluate."""
    if not paths:
        return not settings.scores
    return any(map(own.is_at, paths)) or own.is_like(paths[0])


def _cohort_of(own: LabelledFile, settings: Settings) -> Cohort:
    cohort = load_cohort(own.table, settings.model_copy(update={"image": (own.image,), "label": own.label}))
    return cohort if settings.task or settings.classes or settings.mapping else own.with_its_classes(cohort)


def _answers(own: LabelledFile | None, paths: list[Path], cohort: Cohort, settings: Settings) -> list[Answers]:
    if own and not any(map(own.is_at, paths)):
        paths = [own.table.path, *paths]
    answers = [
        answers_in(own.predictions, cohort, settings.mapping)
        if own and own.is_at(path)
        else read_answers(path, cohort, settings.mapping)
        for path in paths
    ]
    return named_after(answers, paths)


show = show_result
