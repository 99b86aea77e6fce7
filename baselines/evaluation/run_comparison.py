"""Saved runs side by side, each with its own decisions, on the lesions that they share."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.breakdowns import ALL
from dermprobe.baselines.evaluation.scoring import Values, score
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.comparisons import holm
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.groups import joined_groups

SHARED = "shared"
COLUMNS = ["model", "subgroup", "metric", "value", "low", "high", "n"]
# The headline metric is first.
YES_NO_METRICS = ("auroc", "sensitivity", "specificity", "macro_f1")
MANY_CLASS_METRICS = ("macro_f1", "balanced_accuracy", "auroc")
# More than this is no correction of labels: the ids name other lesions, or the labels mean something else.
MOST_RELABELLED = 0.2
# Saved probabilities are rounded, which can move a figure, though not by as much as a page shows.
ROUNDING = 5e-4


@dataclass(frozen=True)
class SavedRun:
    """A run's lead model. `lesions` has `group`, `fold` and `label`; `probabilities` and `decisions` have a column
    for each class. All three are indexed by lesion. `metrics` are the model's overall rows of `metrics.csv`."""

    name: str
    lesions: pd.DataFrame
    probabilities: pd.DataFrame
    decisions: pd.DataFrame
    metrics: pd.DataFrame
    refitted: bool

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.probabilities.columns)


@dataclass(frozen=True)
class RunComparison:
    """`metrics` has each run's own figures as the subgroup `all` and, where those are not the ones compared,
    its figures on the shared lesions as `shared`. `comparisons` has the first run's figure less each other run's."""

    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    compared_on: tuple[str, ...]
    shared: int
    notes: list[str]


def compare_runs(runs: list[SavedRun], resamples: int, seed: int) -> RunComparison:
    classes = _shared_classes(runs)
    ids, notes = _shared_lesions(runs)
    groups = _shared_groups(runs, ids)
    counts = resample_counts(groups, resamples, seed)
    values = {run.name: _scored(run, ids, classes, groups, counts) for run in runs}
    compared_on = YES_NO_METRICS if len(classes) == 2 else MANY_CLASS_METRICS

    metrics = [run.metrics.assign(model=run.name, subgroup=ALL)[COLUMNS] for run in runs]
    rescored = _unlike_own_figures(runs, values, compared_on, len(ids))
    if rescored or any(len(run.lesions) > len(ids) for run in runs):
        metrics += [_shared_rows(name, own, len(ids)) for name, own in values.items()]
    first, *others = values
    gaps = {(name, metric): values[first][metric] - values[name][metric] for name in others for metric in compared_on}
    rows = [(*pair, *gap.interval(), gap.p_value()) for pair, gap in gaps.items()]
    comparisons = pd.DataFrame(rows, columns=["model", "metric", "difference", "low", "high", "p"])
    comparisons = comparisons.assign(p_holm=holm(comparisons["p"].to_numpy(float)), n=len(ids))
    notes += rescored + _unlike_splits(runs, ids)
    return RunComparison(pd.concat(metrics, ignore_index=True), comparisons, compared_on, len(ids), notes)


def _shared_classes(runs: list[SavedRun]) -> tuple[str, ...]:
    first = runs[0]
    for run in runs:
        # Of two classes, the second is the positive one, so their order matters.
        if sorted(run.classes) != sorted(first.classes) or (len(run.classes) == 2 and run.classes != first.classes):
            raise InputError(
                f"The labels differ: {first.name} has the classes {abbreviate(first.classes, 12)}, and {run.name} has "
                f"{abbreviate(run.classes, 12)}. Make both from the same labels, with the same --task and --classes."
            )
    return first.classes


def _shared_lesions(runs: list[SavedRun]) -> tuple[pd.Index, list[str]]:
    """Those that every run has, with one label. Also returns a note on each kind that is left out."""
    ids = reduce(pd.Index.intersection, (run.lesions.index for run in runs)).sort_values()
    if ids.empty:
        begin = "; ".join(f"{run.name}'s begin {abbreviate(run.lesions.index[:2])}" for run in runs)
        raise InputError(f"The runs share no lesion id: {begin}. Make them from the same data and --lesion.")
    notes = [
        f"{run.name} has {len(run.lesions) - len(ids):,} lesions that another run lacks. They are not compared."
        for run in runs
        if len(run.lesions) > len(ids)
    ]
    labels = np.array([run.lesions["label"][ids] for run in runs])
    relabelled = (labels != labels[0]).any(axis=0)
    if relabelled.mean() > MOST_RELABELLED:
        raise InputError(
            f"The labels differ for {relabelled.sum():,} of the {len(ids):,} lesion ids that the runs share, such as "
            f"{abbreviate(ids[relabelled], 3)}. Make the runs from the same labels."
        )
    if relabelled.any():
        notes.append(f"The labels differ for {relabelled.sum():,} lesions. They are not compared.")
    return ids[~relabelled], notes


def _shared_groups(runs: list[SavedRun], ids: pd.Index) -> np.ndarray:
    """Lesions that any run keeps together are resampled together."""
    first, *others = (run.lesions["group"][ids] for run in runs)
    return pd.factorize(joined_groups(first, others), sort=True)[0]


def _scored(run: SavedRun, ids: pd.Index, classes: tuple[str, ...], groups: np.ndarray, counts: np.ndarray) -> Values:
    """Within the run's own folds, since each has a model and a scale of its own."""
    lesions = run.lesions.loc[ids]
    labels = pd.Index(classes).get_indexer(lesions["label"])
    labelled = LabelledLesions(np.arange(len(ids)), ids, labels, groups, lesions["fold"].to_numpy(), classes)
    probabilities, decisions = (
        table.loc[ids, list(classes)].to_numpy() for table in (run.probabilities, run.decisions)
    )
    kind = "probabilities" if (run.metrics["metric"] == "log_loss").any() else "scores"
    model = Predictions(run.name, "", probabilities, decisions, kind=kind, refitted=run.refitted)
    return score(model, labelled, np.ones(len(ids), bool), counts)


def _shared_rows(name: str, values: Values, size: int) -> pd.DataFrame:
    rows = [(name, SHARED, metric, *own.interval(), size) for metric, own in values.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def _unlike_own_figures(
    runs: list[SavedRun], values: dict[str, Values], compared_on: tuple[str, ...], shared: int
) -> list[str]:
    """A run's saved predictions should give its saved figures."""
    notes = []
    for run in (run for run in runs if len(run.lesions) == shared):
        saved = run.metrics.set_index("metric")["value"].reindex(compared_on)
        scored = [values[run.name][metric].value for metric in compared_on]
        if not np.allclose(saved, scored, rtol=0, atol=ROUNDING, equal_nan=True):
            notes.append(
                f"Scored again, the predictions of {run.name} do not give its saved figures: another version made it, "
                "or its files were edited. The differences rest on the figures for the shared lesions."
            )
    return notes


def _unlike_splits(runs: list[SavedRun], ids: pd.Index) -> list[str]:
    def differs(run: SavedRun, column: str) -> bool:
        ours, theirs = (pd.factorize(own.lesions[column][ids])[0] for own in (runs[0], run))
        return not np.array_equal(ours, theirs)

    notes = []
    if names := [run.name for run in runs if differs(run, "fold")]:
        notes.append(
            f"The folds of {abbreviate(names)} differ from those of {runs[0].name}. Part of a difference is then the "
            "luck of the split, which the intervals do not cover."
        )
    if names := [run.name for run in runs if differs(run, "group")]:
        notes.append(
            f"{abbreviate(names)} and {runs[0].name} group the lesions differently. A run that lets a patient span "
            "folds can score too well."
        )
    return notes
