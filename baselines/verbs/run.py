"""`dermprobe run`: the sweep and its report."""

import time
from pathlib import Path
from typing import Any

from baselines.config import PRESETS, Settings, settings_for
from baselines.explain import audits, cases, summary
from baselines.outcomes import training_truth
from baselines.output.files import manifest, result_files
from baselines.output.folder import MANIFEST, publish, require_usable
from baselines.output.sheets import file_names
from baselines.report.cases import cases_page
from baselines.report.terminal import say
from baselines.results.findings import Findings
from baselines.results.methods import sweep_methods
from baselines.results.sweep_findings import judge_sweep
from baselines.rivals.judging import as_logits
from baselines.rivals.matching import gather_rivals
from baselines.sweep.plan import named_heads, plan_sweep
from baselines.sweep.runner import Sweep, folds_of, run_sweep, whole_fold
from baselines.sweep.scheduler import worker_count
from baselines.verbs.common import Data, announce, announce_exclusions, load_cohort, recipe_for
from baselines.verbs.deliver import deliver_final
from baselines.verbs.result import Result, show_result
from features import build
from features.blocks import Features, metadata_blocks
from features.errors import InputError
from features.progress import console
from features.store import Store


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
    heads = settings.heads or PRESETS[settings.preset].heads
    store, cohort = Store(settings.cache), load_cohort(data, settings)
    folder = settings.out or Path("reports", file_names([cohort.name])[cohort.name])
    recipe, metadata = recipe_for(cohort, settings), metadata_blocks(cohort)
    # Faults that would end the run are raised before the slow part.
    require_usable(folder)
    named_heads(heads)
    training_truth(cohort, settings.folds, settings.seed)
    gather_rivals(cohort, settings.predictions or (), settings)
    if not (recipe.encoders or metadata or recipe.concepts != build.NONE):
        raise InputError(f"With --encoders none, {cohort.name} has no features. Name some with --metadata.")
    announce(cohort)
    watch.lap("read")

    embedded = build.embed(cohort, recipe, store)
    cohort, features = embedded.cohort, build.lesion_features(embedded, recipe, metadata)
    announce_exclusions(cohort)
    if embedded.targets:
        console.print(f"Embedded {embedded.newly_embedded:,} images; the rest were in the cache.")
    watch.lap("embed")

    truth = training_truth(cohort, settings.folds, settings.seed)
    ours = [entry.name for entry in plan_sweep(features.blocks, heads, settings.seed).entries]
    rivals = gather_rivals(cohort, settings.predictions or (), settings, taken=ours)
    plan = plan_sweep(features.blocks, heads, settings.seed, settings.mix, [rival.name for rival in rivals])
    workers = settings.workers or worker_count(*features.values.shape)
    folds = folds_of(truth) | whole_fold(truth, len(cohort.lesions))
    sweep = run_sweep(
        plan,
        features,
        truth,
        folds,
        store.root / "fits",
        workers,
        {rival.name: as_logits(rival.scores) for rival in rivals},
    )
    watch.lap("fit")

    findings = judge_sweep(cohort, sweep, rivals, settings)
    findings.methods = sweep_methods(cohort, truth, features.blocks, plan, settings)
    files = deliver_final(findings, sweep, features, embedded, recipe, settings)
    watch.lap("statistics")
    files |= _explain(findings, sweep, features, recipe, settings)
    watch.lap("explain")
    files |= result_files(findings)
    watch.lap("report")

    files[MANIFEST] = manifest(
        "run",
        data,
        findings,
        settings,
        encoders={name: target.recipe for name, target in embedded.targets.items()},
        concepts=recipe.concepts,
        embedded_images=embedded.newly_embedded,
        fitted_models=sorted({name for name, _ in sweep.computed}),
        tuned={name: [sweep.fits[name, number].tuned for number in sweep.numbers] for name in plan.models},
        seconds=watch.seconds,
    )
    publish(files, folder)
    return Result(folder, findings)


def _explain(
    findings: Findings, sweep: Sweep, features: Features, recipe: build.Recipe, settings: Settings
) -> dict[str, bytes]:
    truth, final = findings.truth, findings.models[0]
    explanations = findings.explanations = summary.explain(sweep, features)
    space = audits.picture_space(features, truth.rows, settings.seed)
    if recipe.concepts != build.NONE:
        findings.tables["bottleneck"] = summary.bottleneck_weights(sweep, features).rename_axis("concept").reset_index()
        findings.tables["data-audit"] = audits.data_audit(features, truth)
        if space is not None:
            findings.tables["model-audit"] = audits.model_audit(features, space, truth, final, settings.seed)
    chosen = cases.choose_cases(findings.cohort, truth, final, explanations, space)
    cases.add_evidence(chosen, sweep, recipe, Store(settings.cache))
    stems = file_names(list(explanations.shap))
    files = {
        f"shap/{stems[name]}.parquet": summary.shap_table(shap, sweep).to_parquet()
        for name, shap in explanations.shap.items()
    }
    return files | {"cases.html": cases_page(findings.cohort, chosen).encode()}


def show(result: Result) -> None:
    show_result(result)
    if result.findings.cohort.synthetic:
        say("These lesions are synthetic, so the figures say nothing about skin. For real data, run:")
        say("    python run_all.py milk10k")
