"""How often the report's 95% intervals cover the truth, and how often noise is "clearly" better than guessing.

    python benchmarks/intervals.py fixed|kernel|logistic [--trials N]

All data is synthetic. `fixed` scores given predictions, as `evaluate` does. The others cross-validate that head,
as `run` does. The truth is what the same models and thresholds score on a large fresh sample.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import rankdata

from dermprobe.baselines.evaluation.measuring import suits_delong
from dermprobe.baselines.evaluation.scoring import score
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.comparisons import delong_interval
from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.models.logistic import LogisticHead
from dermprobe.baselines.models.splits import assign_folds, splits_of
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions, Rule, decide

METRICS = ("auroc", "sensitivity", "specificity", "ppv", "macro_f1")
RESAMPLES = 400
FOLDS = 5
COLUMNS = 32
# The share of a lesion's variance that is its patient's.
SHARED = 0.6


@dataclass(frozen=True)
class Design:
    """The positives fill whole patients where `together`, and are otherwise spread at random.
    They are divided among all classes but the first, each half the size of the one before."""

    lesions: int
    positives: int
    per_patient: int
    together: bool = True
    classes: int = 2

    def __str__(self):
        patients = f"{self.per_patient}{'' if self.together else ', mixed'}"
        return f"{self.lesions:,} | {self.positives:,} | {patients} | {self.classes}"

    def draw(self, random, columns):
        """The lesions, and standard normal noise for them (lesions, columns)."""
        groups = np.arange(self.lesions) // self.per_patient
        shares = 0.5 ** np.arange(self.classes - 1)
        ends = np.round(self.positives * np.cumsum(shares) / shares.sum())
        labels = (np.searchsorted(ends, np.arange(self.lesions), "right") + 1) % self.classes
        labels = labels if self.together else random.permutation(labels)
        patients = random.normal(size=(groups[-1] + 1, columns))[groups]
        noise = np.sqrt(SHARED) * patients + np.sqrt(1 - SHARED) * random.normal(size=patients.shape)
        rows, classes = np.arange(self.lesions), tuple(map(str, range(self.classes)))
        return LabelledLesions(rows, pd.Index(rows), labels, groups, np.zeros_like(rows), classes), noise

    def population(self, lesions):
        times = -(-lesions // self.lesions)
        return Design(self.lesions * times, self.positives * times, 1, classes=self.classes)


def true_auroc(labels, probabilities):
    """This and `true_rates` use the textbook's formulas, and none of the code under test."""
    actual = labels[:, None] == np.arange(probabilities.shape[1])
    positives, negatives = actual.sum(axis=0), (~actual).sum(axis=0)
    rank_sums = (rankdata(probabilities, axis=0) * actual).sum(axis=0)
    aurocs = (rank_sums - positives * (positives + 1) / 2) / (positives * negatives)
    return aurocs[1] if len(aurocs) == 2 else aurocs.mean()


def true_rates(labels, calls):
    actual = labels[:, None] == np.arange(calls.shape[1])
    positives, hits, called = actual.sum(axis=0), (actual & calls).sum(axis=0), calls.sum(axis=0)
    return {
        "sensitivity": hits[-1] / positives[-1],
        "specificity": 1 - (called - hits)[-1] / (len(labels) - positives[-1]),
        "ppv": hits[-1] / max(called[-1], 1),
        "macro_f1": (2 * hits / (positives + called)).mean(),
    }


Trial = tuple[LabelledLesions, list[Predictions], list[dict[str, float]]]


def fixed_trials(design: Design, signal: float, random) -> Iterator[Trial]:
    """Two correlated models, the second a little weaker. A class is called halfway to its mean."""

    def models(design):
        truth, noise = design.draw(random, 2 * design.classes)
        first, own = np.split(noise, 2, axis=1)
        scored = []
        for shift, error in ((signal, first), (0.8 * signal, 0.8 * first + 0.6 * own)):
            scores = expit(shift * truth.one_hot + error - max(signal / 2, 1))
            if truth.binary:
                scores[:, 0] = 1 - scores[:, 1]
            scored.append(Predictions("", "", scores, scores, kind="scores"))
        return truth, scored

    everyone, known = models(design.population(400_000))
    true = [
        true_rates(everyone.labels, model.decisions > 0.5) | {"auroc": true_auroc(everyone.labels, model.probabilities)}
        for model in known
    ]
    while True:
        yield *models(design), true


def trained_trials(head_class: type, design: Design, signal: float, random) -> Iterator[Trial]:
    """The head on all columns, and on half of them. A class shifts two columns, of which the second head sees one."""

    def features(design):
        truth, noise = design.draw(random, COLUMNS)
        directions = np.eye(design.classes, COLUMNS // 2, -1)
        return truth, noise + signal / np.sqrt(2) * np.tile(directions, 2)[truth.labels]

    def cross_validated(truth, values, samples):
        probabilities, rules, labels, calls, aurocs = np.zeros(truth.one_hot.shape), [], [], [], []
        for (train, rest), (others, fresh) in zip(splits_of(truth.folds), samples, strict=False):
            head = head_class().fit(values[train], truth.labels[train], truth.groups[train])
            rules.append(Rule.learn(softmax(head.held_out_, axis=1), truth.labels[train], "macro-f1", 0.95))
            probabilities[rest] = head.predict_proba(values[rest])
            answers = head.predict_proba(fresh[:, : values.shape[1]])
            labels.append(others.labels)
            calls.append(decide("", "", answers, others.folds, rules[-1:]).decisions > 0.5)
            aurocs.append(true_auroc(others.labels, answers))
        true = true_rates(np.concatenate(labels), np.vstack(calls)) | {"auroc": np.mean(aurocs)}
        return decide("", "", probabilities, truth.folds, rules, refitted=True), true

    while True:
        truth, values = features(design)
        truth = replace(truth, folds=assign_folds(truth.labels, truth.groups, FOLDS, random.integers(2**31)))
        samples = [features(design.population(4 * design.lesions)) for _ in range(FOLDS)]
        pairs = [cross_validated(truth, values[:, :width], samples) for width in (COLUMNS, COLUMNS // 2)]
        yield truth, [model for model, _ in pairs], [true for _, true in pairs]


def outcomes(trial: Trial, seed: int) -> dict[str, float]:
    """1 where an interval covers the truth, 0 where it misses, and NaN where none is given.
    With more than two classes, sensitivity, specificity and PPV are the rarest one's."""
    truth, models, true = trial
    counts, everyone = resample_counts(truth.groups, RESAMPLES, seed), models[0].answered
    first, second = (score(model, truth, everyone, counts) for model in models)

    def covers(interval, value):
        return np.nan if np.isnan(interval[1]) else float(interval[1] <= value <= interval[2])

    found = {}
    for metric in METRICS:
        name = metric if metric in first else f"{metric}:{truth.classes[-1]}"
        found[metric] = covers(first[name].interval(), true[0][metric])
        found[f"Δ {metric}"] = covers((first[name] - second[name]).interval(), true[0][metric] - true[1][metric])
    if suits_delong(models[0], truth, everyone):
        found["delong"] = covers(delong_interval(truth.labels == 1, models[0].probabilities[:, 1]), true[0]["auroc"])
    flat = np.full(truth.one_hot.shape, 0.5)
    lead = first["auroc"] - score(Predictions("", "", flat, flat, kind="scores"), truth, everyone, counts)["auroc"]
    return found | {"clearly": float(lead.value > 0 and lead.p_value() < 0.05)}


def simulate(trials_of: Callable, design: Design, signal: float, trials: int, seed: int = 2) -> pd.DataFrame:
    drawn = trials_of(design, signal, np.random.default_rng(seed))
    return pd.DataFrame([outcomes(next(drawn), trial) for trial in range(trials)])


FIXED = [
    Design(40, 3, 1),
    Design(40, 5, 1),
    Design(40, 20, 4),
    Design(100, 50, 10),
    Design(300, 3, 1),
    Design(300, 12, 1),
    Design(300, 30, 10, together=False),
    Design(300, 60, 1, classes=6),
    Design(2000, 6, 1),
    Design(2000, 100, 10),
    Design(2000, 1000, 1),
]
SMALL = [Design(40, 20, 1), Design(100, 6, 1), Design(200, 120, 1, classes=5), Design(300, 150, 5)]
LARGE = [Design(600, 300, 1), Design(2000, 200, 10, together=False)]
# The trials, their designs, the strengths of signal in standard deviations, and how many trials of each.
STUDIES = {
    "fixed": (fixed_trials, FIXED, (0, 1.5, 3.5), 500),
    "kernel": (partial(trained_trials, KernelHead), SMALL, (0, 1.5), 250),
    "logistic": (partial(trained_trials, LogisticHead), LARGE, (0, 0.8), 150),
}


def main(study: str, trials: int | None) -> None:
    """Prints the lowest coverage over the signals. An interval given in under a tenth of the trials is not judged."""
    trials_of, designs, signals, usual = STUDIES[study]
    columns = [*METRICS, *(f"Δ {metric}" for metric in METRICS), "delong"]
    print("lesions | positives | per patient | classes", *columns, "noise clearly better", sep=" | ")
    for design in designs:
        results = [simulate(trials_of, design, signal, trials or usual) for signal in signals]
        coverage = pd.DataFrame([own.mean().where(own.notna().mean() >= 0.1) for own in results])
        shares = [*coverage.reindex(columns=columns).min(), results[0]["clearly"].mean()]
        print(design, *("–" if np.isnan(share) else f"{100 * share:.1f}" for share in shares), sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--trials", type=int)
    main(**vars(parser.parse_args()))
