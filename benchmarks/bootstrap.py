"""A thousand resamples beside a scikit-learn loop, on synthetic scores with MILK10k's class sizes."""

import time

import numpy as np
from measure import Row, Timing
from scipy.special import softmax
from usual_sweep import bootstrap_loop

from dermprobe.baselines.evaluation.statistics import metrics
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts

SIZES = (303, 2522, 44, 544, 52, 50, 9, 450, 746, 473, 47)
RESAMPLES = 1000


def row() -> Row:
    labels = np.repeat(np.arange(len(SIZES)), SIZES)
    truth = np.eye(len(SIZES), dtype=bool)[labels]
    probabilities = softmax(2 * truth + np.random.default_rng(0).normal(size=truth.shape), axis=1)

    started = time.perf_counter()
    theirs = np.quantile(bootstrap_loop(labels, probabilities, RESAMPLES), [0.025, 0.975], axis=0).T
    usual, started = time.perf_counter() - started, time.perf_counter()
    counts = resample_counts(np.arange(len(labels)), RESAMPLES, 0)
    f1 = metrics.decision_metrics(truth, np.eye(len(SIZES), dtype=bool)[probabilities.argmax(axis=1)], counts)["f1"]
    aurocs = np.array(
        [metrics.ranking_metrics(*pair, counts)[0] for pair in zip(truth.T, probabilities.T, strict=True)]
    )
    found = np.array([np.quantile(metrics.macro(per_class)[1:], [0.025, 0.975]) for per_class in (f1, aurocs)])
    ours = time.perf_counter() - started
    check = f"intervals within {np.abs(found - theirs).max():.0e}"
    return Row("1,000 bootstrap resamples (synthetic)", Timing(ours), "scikit-learn loop", Timing(usual), check)
