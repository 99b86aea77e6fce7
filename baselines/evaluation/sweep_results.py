"""What a sweep shows beyond each model's own metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.breakdowns import (
    COLUMNS,
    HELD_OUT,
    SEED,
    SUBGROUP_METRICS,
    Row,
    hospital_rows,
    rows_of,
)
from dermprobe.baselines.evaluation.checks import Check
from dermprobe.baselines.evaluation.methods import sweep_methods, sweep_sources
from dermprobe.baselines.evaluation.result_checks import hospital_check, shift_check, tuning_check
from dermprobe.baselines.evaluation.results import Results, evaluate_models
from dermprobe.baselines.evaluation.scoring import headline, score
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.baselines.models.decisions import TOP
from dermprobe.baselines.training.final import FinalModel
from dermprobe.baselines.training.labels import LabelledLesions, test_lesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import FINAL, PREVALENCE, Plan
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.baselines.training.refits import Refits
from dermprobe.baselines.training.sweep import Sweep
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.transfer.scores import Transfer


def evaluate_sweep(
    cohort: Cohort,
    sweep: Sweep,
    final: FinalModel,
    refits: Refits,
    externals: list[Predictions],
    options: Options,
    transfer: Transfer | None,
) -> Results:
    plan, folds, labelled = sweep.plan, sweep.numbers, sweep.labelled
    results = _evaluated(cohort, labelled, plan, sweep.predictions(options), externals, options)
    counts = resample_counts(labelled.groups, options.resamples, options.seed)
    hospitals = description.hospitals(cohort)[labelled.ids]
    rows = hospital_rows(refits.held_out, labelled, hospitals, HELD_OUT, counts) if refits.held_out else []
    rows += _seed_rows(refits.repeats, options)
    metrics = (
        pd.concat([results.metrics, pd.DataFrame(rows, columns=COLUMNS)], ignore_index=True)
        if rows
        else results.metrics
    )

    members = plan.final.members
    at_edge = [f"{value} of {name}" for name in members for fold in folds for value in sweep.fits[name, fold].at_edge]
    checks = [*results.checks, *hospital_check(metrics[metrics["model"] == FINAL], hospitals.nunique())]
    if final.novelty and len(final.unlike_training):
        checks.append(shift_check(final.unlike_training))
    if transfer:
        checks.append(Check("Pictures from MILK10k", True, transfer.note))
    weights = np.mean([sweep.fits[FINAL, fold].arrays["weights"] for fold in folds], axis=0)
    thresholds = pd.DataFrame({"class": labelled.classes, "threshold": final.thresholds})
    return replace(
        results,
        metrics=metrics,
        tables=results.tables | {"members": pd.DataFrame({"member": members, "weight": weights})},
        checks=[*checks, tuning_check(at_edge, len(folds))],
        parts=_parts(plan, results.headlines),
        learning_curve=_learning_curve(refits.smaller, results.headlines[plan.lead.name], labelled, counts),
        thresholds=thresholds[np.isfinite(final.thresholds) & (final.thresholds != TOP)].tail(
            1 if labelled.binary else len(thresholds)
        ),
        sources=sweep_sources(plan),
        trained_without=refits.trained_on,
        methods=sweep_methods(cohort, labelled, plan, options, refits),
    )


def evaluate_test(cohort: Cohort, sweep: Sweep, externals: list[Predictions], options: Options) -> Results:
    """The labelled test lesions. `externals` have a row for each of those."""
    lesions = cohort.lesions
    has_label = lesions["label"][lesions["test"]].notna().to_numpy()
    ours = [model[has_label] for model in sweep.test_predictions(options)]
    return _evaluated(cohort, test_lesions(cohort), sweep.plan, ours, externals, options)


def _evaluated(
    cohort: Cohort,
    labelled: LabelledLesions,
    plan: Plan,
    ours: list[Predictions],
    externals: list[Predictions],
    options: Options,
) -> Results:
    paper = [planned.name for planned in plan.ensembles if planned.from_paper]
    featured = [FINAL, *paper, *(model.name for model in externals if not model.one_view)]
    results = evaluate_models(cohort, labelled, ours + externals, FINAL, featured, options)
    references = {name: name for name in results.featured if name not in paper}
    references |= {model.name: model.inputs for model in plan.ablation if model.is_alone}
    return replace(results, references=references | {PREVALENCE: "guessing"})


def _seed_rows(repeats: dict[int, tuple[LabelledLesions, list[Predictions]]], options: Options) -> list[Row]:
    rows = []
    for seed, (labelled, models) in repeats.items():
        counts = resample_counts(labelled.groups, options.resamples, seed)
        for model in models:
            values = score(model, labelled, model.answered, counts)
            shown = {metric: values[metric] for metric in SUBGROUP_METRICS if metric in values}
            rows += rows_of(model.name, SEED, str(seed), shown, model.answered.sum())
    return rows


def _learning_curve(
    smaller: dict[int, Predictions], whole: Estimate, labelled: LabelledLesions, counts: np.ndarray
) -> pd.DataFrame:
    """The headline metric by the number of training lesions, and the paired gain from there to all of them."""
    curve = {
        size: score(model, labelled, model.answered, counts)[headline(labelled)] for size, model in smaller.items()
    }
    if curve:
        curve[round(len(labelled.ids) * (1 - 1 / (labelled.folds.max() + 1)))] = whole
    rows = [(size, *own.interval(), *(whole - own).interval()) for size, own in curve.items()]
    return pd.DataFrame(rows, columns=["lesions", "value", "low", "high", "gain", "gain_low", "gain_high"]).dropna()


def _parts(plan: Plan, headlines: dict[str, Estimate]) -> pd.DataFrame:
    """The headline metric on each set of inputs, and its paired loss against all features."""
    whole = headlines[plan.lead.name]
    rows = [
        (model.name, model.inputs, headlines[model.name].interval(), (whole - headlines[model.name]).interval())
        for model in plan.ablation
    ]
    return pd.DataFrame(rows, columns=["model", "inputs", "value", "loss"])
