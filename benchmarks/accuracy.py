"""Fully nested results as the mean of several seeds, with the interval of that mean.

    python benchmarks/accuracy.py DATA [--seeds 0,1,2] [--every-model] [--landmarks 3072 ...] [--set preset=best ...]

It fits what `run` fits for `final`, on the same folds, and leaves out the explanations and the report.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from loading import features_of
from sklearn.base import clone

from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation.scoring import score
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.baselines.report.text import estimate
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.baselines.training.plan import Model, plan_sweep
from dermprobe.baselines.training.scheduler import fitter_for
from dermprobe.baselines.training.sweep import folds_of, run_sweep
from dermprobe.features.cache.store import Store

METRICS = ("macro_f1", "average_precision", "balanced_accuracy", "auroc", "log_loss")


def main(data: str, seeds: str, every_model: bool, landmarks: list[int], options: list[str], scratch: Path) -> None:
    settings = settings_for("run", dict(option.split("=", 1) for option in options))
    cohort, features = features_of(data, settings, scratch)
    values = defaultdict(list)
    for seed in map(int, seeds.split(",")):
        labelled = training_lesions(cohort, settings.folds, seed)
        plan = plan_sweep(features.blocks, settings.head_list, seed)
        models = {name: model for name, model in plan.models.items() if every_model or name in plan.final.members}
        plan = replace(plan, models=models, explained=frozenset())
        for count in landmarks:
            lead = plan.models["kernel-all"]
            models[f"kernel-{count}"] = Model(
                f"kernel-{count}", "", clone(lead.head).set_params(exact_rows=0, landmarks=count)
            )
        with fitter_for(features, Store(settings.cache)) as fitter:
            sweep = run_sweep(plan, features, labelled, folds_of(labelled), fitter)
        features.forget()
        counts = resample_counts(labelled.groups, settings.resamples, 0)
        for model in sweep.predictions(settings.options):
            scored = score(model, labelled, model.answered, counts)
            values[model.name].append([scored[metric] for metric in METRICS])
    print("model", "macro_f1 by seed", *METRICS, sep=" | ")
    for name, by_seed in values.items():
        each = " ".join(f"{own[0].value:.4f}" for own in by_seed)
        means = [_mean(estimates) for estimates in zip(*by_seed, strict=True)]
        print(name, each, *(estimate(*mean.interval()) for mean in means), sep=" | ")


def _mean(estimates: tuple[Estimate, ...]) -> Estimate:
    parts = ("resampled", "down", "up", "stretch")
    return replace(estimates[0], **{part: np.mean([getattr(own, part) for own in estimates], axis=0) for part in parts})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--every-model", action="store_true", help="the whole sweep, not only final's members")
    parser.add_argument("--landmarks", type=int, nargs="*", default=[], help="also score low-rank kernel heads")
    parser.add_argument("--set", dest="options", nargs="*", default=[], metavar="OPTION=VALUE")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
