"""`dermprobe run`: the sweep and its report."""

import time
from pathlib import Path
from typing import Any

import joblib

from baselines.config import Settings, settings_for
from baselines.output.explanations import deliver_explanations
from baselines.output.files import manifest, result_files
from baselines.output.final import deliver_final
from baselines.output.folder import MANIFEST, is_current, publish, require_replaceable
from baselines.output.result import Result
from baselines.output.sheets import file_names, spreadsheet_csv
from baselines.report.terminal import say
from baselines.results.methods import sweep_methods
from baselines.results.sweep_findings import judge_sweep
from baselines.rivals.judging import as_logits
from baselines.rivals.matching import Rival, gather_rivals
from baselines.sweep.plan import named_heads, plan_sweep
from baselines.sweep.runner import folds_of, run_sweep, whole_fold
from baselines.sweep.scheduler import fitter_for
from baselines.truth import training_truth
from baselines.verbs.common import Data, announce, announce_exclusions, load_cohort, recipe_for, show_result
from baselines.verbs.inputs import inputs_of, paths_in
from features import build
from features.build import Embedded
from features.errors import InputError
from features.files import scratch_folder
from features.filling import metadata_blocks
from features.matrix import Features
from features.progress import console
from features.store import Store
from features.versions import installation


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
    training_truth(cohort, settings.folds, settings.seed)
    gather_rivals(cohort, settings.predictions or (), settings)
    if not (recipe.encoders or metadata or recipe.concepts != build.NONE):
        raise InputError(f"With --encoders none, {cohort.name} has no features. Name some with --metadata.")
    announce(cohort)
    watch.lap("read")

    embedded = build.embed(cohort, recipe, store)
    announce_exclusions(embedded.cohort)
    if embedded.targets:
        console.print(f"Embedded {embedded.newly_embedded:,} images; the rest were in the cache.")
    with scratch_folder(store.root) as scratch:
        features = build.lesion_features(embedded, metadata, scratch)
        ours = [entry.name for entry in plan_sweep(features.blocks, settings.head_list, settings.seed).entries]
        rivals = gather_rivals(embedded.cohort, settings.predictions or (), settings, taken=ours)
        watch.lap("embed")
        fingerprint = _fingerprint(data, embedded, features, rivals, settings)
        if fingerprint and is_current(folder, fingerprint):
            console.print(f"{folder} already holds this run: the data, the settings and the code are unchanged.")
            return Result(folder)
        files = _compute(embedded, features, rivals, settings, watch, data=data, fingerprint=fingerprint)
    publish(files, folder, inputs)
    return Result(folder, files)


def _fingerprint(
    data: Data, embedded: Embedded, features: Features, rivals: list[Rival], settings: Settings
) -> str | None:
    """A name for all that decides a run's files. None with a user's own estimator, whose code may have changed."""
    if settings.has_own_heads:
        return None
    recipes = [target.recipe for target in embedded.targets.values()]
    given = paths_in(data), embedded.cohort, embedded.recipe, recipes, features.blocks, features.digests(), rivals
    return joblib.hash([given, settings.model_dump(), installation()], "sha1")


def _compute(
    embedded: Embedded, features: Features, rivals: list[Rival], settings: Settings, watch: Stopwatch, **notes: object
) -> dict[str, bytes]:
    """The run's files. `notes` go into its manifest."""
    cohort = embedded.cohort
    truth = training_truth(cohort, settings.folds, settings.seed)
    plan = plan_sweep(features.blocks, settings.head_list, settings.seed, settings.mix, [own.name for own in rivals])
    folds = folds_of(truth) | whole_fold(truth, len(cohort.lesions))
    logits = {rival.name: as_logits(rival.scores) for rival in rivals}
    sweep = run_sweep(plan, features, truth, folds, fitter_for(features, settings), logits)
    watch.lap("fit")

    findings = judge_sweep(cohort, sweep, rivals, settings)
    findings.methods = sweep_methods(cohort, truth, features.blocks, plan, settings)
    files = deliver_final(findings, sweep, features, embedded, settings)
    watch.lap("statistics")
    files |= deliver_explanations(findings, sweep, features, embedded.recipe, settings)
    if len(cohort.copies):
        files["copies.csv"] = spreadsheet_csv(cohort.copies.drop(columns=["path", "path_other"]))
    watch.lap("explain")
    files |= result_files(findings)
    watch.lap("report")

    files[MANIFEST] = manifest(
        "run",
        findings,
        settings,
        encoders={name: target.recipe for name, target in embedded.targets.items()},
        concepts=embedded.recipe.concepts,
        embedded_images=embedded.newly_embedded,
        fitted_models=sorted({name for name, _ in sweep.computed}),
        tuned={name: [sweep.fits[name, number].tuned for number in sweep.numbers] for name in plan.models},
        seconds=watch.seconds,
        **notes,
    )
    return files


def show(result: Result) -> None:
    show_result(result)
    if result.record["synthetic"]:
        say("These lesions are synthetic, so the figures say nothing about skin. For real data, run:")
        say("    python run_all.py milk10k")
