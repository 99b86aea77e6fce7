"""`dermprobe run`: the sweep and its report."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib

from dermprobe.baselines.commands.common import (
    Data,
    announce,
    announce_exclusions,
    load_cohort,
    recipe_for,
    show_result,
    with_matching,
)
from dermprobe.baselines.commands.inputs import as_recorded, inputs_of, paths_in
from dermprobe.baselines.commands.settings import Settings, settings_for
from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.sweep_results import evaluate_sweep, evaluate_test
from dermprobe.baselines.explain.explanations import explain
from dermprobe.baselines.external.deciding import as_logits, external_predictions
from dermprobe.baselines.external.matching import ExternalModel, match_external, read_files
from dermprobe.baselines.report.terminal import say
from dermprobe.baselines.runs.files import manifest, recognised_file, result_files, test_set_files
from dermprobe.baselines.runs.folder import MANIFEST, is_current, publish, require_replaceable
from dermprobe.baselines.runs.model import model_files
from dermprobe.baselines.runs.result import Result
from dermprobe.baselines.runs.sheets import file_names
from dermprobe.baselines.training.final import final_model
from dermprobe.baselines.training.fits import Fold
from dermprobe.baselines.training.labels import LabelledLesions, labelled_lesions, test_lesions, training_lesions
from dermprobe.baselines.training.plan import Plan, named_heads, plan_sweep
from dermprobe.baselines.training.refits import Refits, held_out_hospitals, learning_curve, repeated
from dermprobe.baselines.training.scheduler import fitter_for
from dermprobe.baselines.training.sweep import Sweep, folds_of, run_sweep, whole_fold
from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import scratch_folder
from dermprobe.features.common.progress import console
from dermprobe.features.common.versions import installation
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.inspection import with_traits
from dermprobe.features.matrix import build
from dermprobe.features.matrix.build import Embedded
from dermprobe.features.matrix.columns import metadata_blocks
from dermprobe.features.matrix.features import Features


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self.last = round(now - self.last, 2), now


def run(data: Data = None, **options: Any) -> Result:
    """Cross-validates every model on `data`, fits `final` on all of it, and writes the run's folder."""
    settings, watch = settings_for("run", options), Stopwatch()
    store, cohort = Store(settings.cache), load_cohort(data, settings)
    folder = settings.out or Path("reports", file_names([cohort.name])[cohort.name])
    recipe, metadata = recipe_for(cohort, settings), metadata_blocks(cohort)
    # Faults that would end the run are raised before the slow part.
    inputs = inputs_of(data, settings)
    require_replaceable(folder, inputs)
    named_heads(settings.head_list)
    training_lesions(cohort, settings.folds, settings.seed)
    answers = read_files(settings.predictions or (), cohort, settings.mapping)
    match_external(cohort, answers, settings.scores or ())
    if not (recipe.encoders or metadata or recipe.concepts != build.NONE):
        raise InputError(f"With --encoders none, {cohort.name} has no features. Name some with --metadata.")
    announce(cohort)
    watch.lap("read")

    embedded = build.embed(cohort, recipe, store)
    announce_exclusions(embedded.cohort)
    if embedded.targets:
        console.print(f"Embedded {embedded.newly_embedded:,} images; the rest were in the cache.")
    if embedded.transfer:
        console.print(embedded.transfer.note)
    with scratch_folder(store.root) as scratch:
        features = build.lesion_features(embedded, metadata, scratch)
        ours = [entry.name for entry in plan_sweep(features.blocks, settings.head_list, settings.seed).entries]
        externals = match_external(embedded.cohort, answers, settings.scores or (), taken=ours)
        watch.lap("embed")
        fingerprint = _fingerprint(data, embedded, features, externals, settings)
        if fingerprint and is_current(folder, fingerprint):
            console.print(f"{folder} already holds this run: the data, the settings and the code are unchanged.")
            return Result(folder)
        files = _compute(
            embedded, features, externals, settings, watch, data=as_recorded(data), fingerprint=fingerprint
        )
    publish(files, folder, inputs)
    return Result(folder, files)


def _fingerprint(
    data: Data, embedded: Embedded, features: Features, externals: list[ExternalModel], settings: Settings
) -> str | None:
    """A name for all that decides a run's files. None with a user's own estimator, whose code may have changed."""
    if settings.has_own_heads:
        return None
    recipes = [target.recipe for target in embedded.targets.values()]
    given = paths_in(data), embedded.cohort, embedded.recipe, recipes, features.blocks, features.digests(), externals
    return joblib.hash([given, settings.model_dump(), installation()], "sha1")


def _compute(
    embedded: Embedded,
    features: Features,
    externals: list[ExternalModel],
    settings: Settings,
    watch: Stopwatch,
    **notes: object,
) -> dict[str, bytes]:
    """The run's files. `notes` go into its manifest."""
    cohort, store, options = embedded.cohort, Store(settings.cache), settings.options
    sweep, refits = _train(cohort, features, externals, settings)
    final = final_model(sweep, features, options)
    watch.lap("fit")

    if embedded.recipe.encoders:
        cohort = with_traits(cohort, store)
    labelled, tested = sweep.labelled, test_lesions(cohort)
    others = external_predictions(externals, labelled, options, settings.threshold)
    results = with_matching(evaluate_sweep(cohort, sweep, final, refits, others, options, embedded.transfer), externals)
    if len(tested.ids):
        # As two folds, so that the other models' thresholds for the test lesions come from the training lesions.
        both = labelled_lesions(cohort, cohort.lesions["label"].notna())
        is_test = both.ids.isin(tested.ids)
        decided = external_predictions(externals, replace(both, folds=is_test.astype(int)), options, settings.threshold)
        others = [model[is_test] for model in decided if model.answered[is_test].any()]
        results = replace(results, test=evaluate_test(cohort, sweep, others, options))
    watch.lap("statistics")
    explanations = explain(results, sweep, features, embedded.recipe, store)
    watch.lap("explain")
    columns = settings.model_dump(include={"image", "lesion", "view"}, exclude_none=True)
    files = (
        result_files(results, explanations) | test_set_files(cohort, final.test) | recognised_file(embedded.transfer)
    )
    files |= model_files(final, embedded, features.blocks, columns)
    watch.lap("report")

    files[MANIFEST] = manifest(
        "run",
        results,
        settings.model_dump(),
        encoders={name: target.recipe for name, target in embedded.targets.items()},
        concepts=embedded.recipe.concepts,
        embedded_images=embedded.newly_embedded,
        fitted_models=sorted({name for name, _ in sweep.computed}),
        tuned={name: [sweep.fits[name, number].tuned for number in sweep.numbers] for name in sweep.plan.models},
        seconds=watch.seconds,
        **notes,
    )
    return files


def _train(
    cohort: Cohort, features: Features, externals: list[ExternalModel], settings: Settings
) -> tuple[Sweep, Refits]:
    options, seeds = settings.options, range(settings.seed, settings.seed + settings.repeats)
    logits = {external.name: as_logits(external.scores) for external in externals}
    plans = {seed: plan_sweep(features.blocks, settings.head_list, seed, settings.mix, list(logits)) for seed in seeds}
    lesions = {seed: training_lesions(cohort, settings.folds, seed) for seed in seeds}
    plan, labelled, has_test = plans[options.seed], lesions[options.seed], bool(len(test_lesions(cohort).ids))
    folds = folds_of(labelled) | whole_fold(labelled, len(cohort.lesions))
    store = Store(settings.cache)
    with fitter_for(features, store, settings.workers, settings.scheduler, settings.has_own_heads) as fitter:

        def fit(plan: Plan, labelled: LabelledLesions, folds: dict[int, Fold]) -> Sweep:
            return run_sweep(plan, features, labelled, folds, fitter, logits, has_test)

        sweep = fit(plan, labelled, folds)
        hospitals = description.hospitals(cohort)[labelled.ids]
        held_out, trained_on = held_out_hospitals(plan, labelled, hospitals, fit, options)
        smaller = learning_curve(plan, labelled, fit, options)
        repeats = {}
        for seed in seeds[1:]:
            features.forget()
            repeats[seed] = lesions[seed], repeated(plans[seed], lesions[seed], fit, options)
    return sweep, Refits(held_out, trained_on, smaller, repeats)


def show(result: Result) -> None:
    show_result(result)
    if result.record["synthetic"]:
        say("These lesions are synthetic, so the figures say nothing about skin. For real data, run:")
        say("    python run_all.py milk10k")
