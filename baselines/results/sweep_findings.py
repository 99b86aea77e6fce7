"""What a sweep shows beyond each model's own metrics."""

import numpy as np
import pandas as pd

from baselines.config import Settings
from baselines.outcomes import Scored
from baselines.results.checks import data_checks, tuning_check
from baselines.results.findings import Findings, judge
from baselines.results.scoring import headline, score
from baselines.rivals.judging import score_rivals
from baselines.rivals.matching import Rival
from baselines.stats.bootstrap import resample_counts
from baselines.sweep.plan import FINAL, PREVALENCE, Model
from baselines.sweep.runner import Sweep
from baselines.truth import Truth
from features.cohort import Cohort


def judge_sweep(cohort: Cohort, sweep: Sweep, rivals: list[Rival], settings: Settings) -> Findings:
    truth, plan, folds = sweep.truth, sweep.plan, sweep.numbers
    models = sweep.scored(settings.rule, settings.sensitivity) + score_rivals(rivals, truth, settings)
    paper = [blend.name for blend in plan.blends if blend.name.startswith("ensemble-")]
    findings = judge(cohort, truth, models, [FINAL, *paper, *(rival.name for rival in rivals)], settings)

    members = plan.blends[0].members
    at_edge = [f"{value} of {name}" for name in members for fold in folds for value in sweep.fits[name, fold].at_edge]
    findings.checks = [*data_checks(cohort, len(folds)), tuning_check(at_edge, len(folds))]
    weights = np.mean([sweep.fits[FINAL, fold].arrays["weights"] for fold in folds], axis=0)
    findings.tables["members"] = pd.DataFrame({"member": members, "weight": weights})
    findings.parts = _parts(plan.ablation, {model.name: model for model in models}, truth, settings)
    findings.yardsticks = {name: name for name in findings.featured if name not in paper}
    findings.yardsticks |= {model.name: model.inputs for model in plan.ablation if model.inputs.endswith("alone")}
    findings.yardsticks[PREVALENCE] = "guessing"
    if rivals:
        findings.tables["matching"] = pd.DataFrame([rival.tally for rival in rivals])
    return findings


def _parts(ablation: list[Model], scored: dict[str, Scored], truth: Truth, settings: Settings) -> pd.DataFrame:
    """The headline metric on each set of inputs, and its paired loss against all features."""
    counts = resample_counts(truth.groups, settings.resamples, settings.seed)
    values = [
        score(scored[model.name], truth, scored[model.name].answered, counts)[headline(truth)] for model in ablation
    ]
    rows = [
        (model.name, model.inputs, own.interval(), (values[0] - own).interval())
        for model, own in zip(ablation, values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "inputs", "value", "loss"])
