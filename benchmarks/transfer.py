"""What the MILK10k scores add to `final` when it has few lesions to learn from.

    python benchmarks/transfer.py HAM10000_FOLDER [--sizes 50 100 300] [--draws 10] [--set label=sex ...]

In each source, it trains on a random draw and tests on up to 1,000 of the other lesions. Those that are recognised as
MILK10k's are left out of both. The folder's table must have the column `dataset`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from loading import features_of
from sklearn.metrics import average_precision_score

from dermprobe.baselines.commands.settings import Settings, settings_for
from dermprobe.baselines.training.fits import Fold
from dermprobe.baselines.training.labels import LabelledLesions, can_train, labelled_lesions
from dermprobe.baselines.training.plan import FINAL, plan_sweep
from dermprobe.baselines.training.scheduler import Fitter
from dermprobe.baselines.training.sweep import Sweep, fold_of, run_sweep
from dermprobe.features.cache.store import Store
from dermprobe.features.matrix.blocks import TRANSFER
from dermprobe.features.matrix.features import Features

MOST_TESTED, FEWEST_TESTED = 1000, 60


def draws(labelled: LabelledLesions, sources: pd.Series, size: int, seeds: range) -> Iterator[tuple[str, Fold]]:
    for source, rows in sources.groupby(sources).indices.items():
        for seed in seeds if len(rows) >= size + FEWEST_TESTED else ():
            order = np.random.default_rng(seed).permutation(rows)
            training = np.sort(order[:size])
            rest = order[~np.isin(labelled.groups[order], labelled.groups[training])]
            if can_train(labelled, training):
                yield source, fold_of(labelled, training, labelled.rows[np.sort(rest[:MOST_TESTED])])


def fitted(features: Features, labelled: LabelledLesions, folds: list[Fold], settings: Settings) -> Sweep:
    plan = plan_sweep(features.blocks, settings.head_list, settings.seed)
    plan = plan.only(plan.final.members, plan.final)
    with Fitter(Store(settings.cache), settings.workers or 2) as fitter:
        return run_sweep(plan, features, labelled, dict(enumerate(folds)), fitter)


def precision(sweep: Sweep, number: int) -> float:
    """The mean over the classes that both the draw and the tested lesions have."""
    fold, labelled = sweep.folds[number], sweep.labelled
    labels, probabilities = (
        labelled.labels[labelled.rows.searchsorted(fold.held_out)],
        sweep.probabilities(FINAL, number),
    )
    shared = np.intersect1d(fold.classes, labels)
    return float(np.mean([average_precision_score(labels == label, probabilities[:, label]) for label in shared]))


def main(data: str, sizes: list[int], count: int, options: list[str], scratch: Path) -> None:
    settings = settings_for("run", dict(option.split("=", 1) for option in options))
    cohort, aided = features_of(data, settings, scratch)
    unaided = aided.only([block for block in aided.blocks if block.kind != TRANSFER])
    has_scores = ~np.isnan(aided.where(kind=TRANSFER).matrix()[:, 0])
    labelled = labelled_lesions(cohort, cohort.lesions["label"].notna() & has_scores)
    print(f"{(~has_scores).sum():,} of {len(has_scores):,} lesions are recognised as MILK10k's.")
    for size in sizes:
        sources, folds = zip(
            *draws(labelled, cohort.lesions["hospital"][labelled.ids], size, range(count)), strict=True
        )
        table = pd.DataFrame(index=pd.Index(sources, name=f"{size} lesions"))
        for name, features in {"without": unaided, "with": aided}.items():
            sweep = fitted(features, labelled, list(folds), settings)
            table[name] = [precision(sweep, number) for number in sweep.numbers]
        table["gain"] = table["with"] - table["without"]
        by_source = table.groupby(level=0)
        means = by_source.mean()
        error = np.sqrt((by_source["gain"].sem() ** 2).sum()) / len(means)
        print(
            means.round(3).to_string(), f"Mean: {means.mean().round(3).to_dict()}, standard error {error:.3f}", sep="\n"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 100, 300])
    parser.add_argument("--draws", dest="count", type=int, default=10)
    parser.add_argument("--set", dest="options", nargs="*", default=[], metavar="OPTION=VALUE")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
