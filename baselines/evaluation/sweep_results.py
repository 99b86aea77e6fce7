"""What a sweep shows beyond each model's own metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.checks import shift_check, tuning_check
from dermprobe.baselines.evaluation.measuring import COLUMNS, TEST, rows_of
from dermprobe.baselines.evaluation.methods import sweep_methods
from dermprobe.baselines.evaluation.results import Results, evaluate_models
from dermprobe.baselines.evaluation.scoring import score
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.baselines.training.final import FinalModel
from dermprobe.baselines.training.labels import labelled_lesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import FINAL, PREVALENCE, Model
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.baselines.training.sweep import Sweep
from dermprobe.features.data.cohort import Cohort


def evaluate_sweep(
    cohort: Cohort, sweep: Sweep, final: FinalModel, externals: list[Predictions], options: Options
) -> Results:
    plan, folds = sweep.plan, sweep.numbers
    paper = [planned.name for planned in plan.ensembles if planned.from_paper]
    featured = [FINAL, *paper, *(model.name for model in externals if not model.one_view)]
    results = evaluate_models(cohort, sweep.labelled, sweep.predictions(options) + externals, FINAL, featured, options)

    members = plan.final.members
    at_edge = [f"{value} of {name}" for name in members for fold in folds for value in sweep.fits[name, fold].at_edge]
    checks = [*results.checks, tuning_check(at_edge, len(folds))]
    if final.novelty and len(final.unlike_training):
        checks.append(shift_check(final.unlike_training))
    weights = np.mean([sweep.fits[FINAL, fold].arrays["weights"] for fold in folds], axis=0)
    references = {name: name for name in results.featured if name not in paper}
    references |= {model.name: model.inputs for model in plan.ablation if model.is_alone}
    return replace(
        results,
        metrics=pd.concat([results.metrics, *_test_metrics(cohort, final.test, options)], ignore_index=True),
        tables=results.tables | {"members": pd.DataFrame({"member": members, "weight": weights})},
        references=references | {PREVALENCE: "guessing"},
        checks=checks,
        parts=_parts(plan.ablation, results.headlines),
        methods=sweep_methods(cohort, sweep.labelled, plan, options),
    )


def _test_metrics(cohort: Cohort, answers: Predictions, options: Options) -> list[pd.DataFrame]:
    lesions = cohort.lesions
    has_label = lesions["label"][lesions["test"]].notna().to_numpy()
    if not has_label.any():
        return []
    labelled, answers = labelled_lesions(cohort, lesions["test"] & lesions["label"].notna()), answers[has_label]
    counts = resample_counts(labelled.groups, options.resamples, options.seed)
    values = score(answers, labelled, answers.answered, counts)
    return [pd.DataFrame(rows_of(FINAL, TEST, values, has_label.sum()), columns=COLUMNS)]


def _parts(ablation: list[Model], headlines: dict[str, Estimate]) -> pd.DataFrame:
    """The headline metric on each set of inputs, and its paired loss against all features."""
    whole = headlines[max(ablation, key=lambda model: len(model.blocks)).name]
    rows = [
        (model.name, model.inputs, headlines[model.name].interval(), (whole - headlines[model.name]).interval())
        for model in ablation
    ]
    return pd.DataFrame(rows, columns=["model", "inputs", "value", "loss"])
