"""A quick, seeded part of benchmarks/intervals.py."""

from functools import partial

import pandas as pd

from benchmarks.intervals import Design, fixed_trials, simulate, trained_trials
from dermprobe.baselines.models.kernel import KernelHead


def test_intervals_for_given_predictions_cover_the_truth():
    cases = [(Design(40, 5, 1), 3.5), (Design(100, 50, 10), 1.5), (Design(120, 24, 1, classes=3), 1.5)]
    for design, signal in cases:
        coverage = simulate(fixed_trials, design, signal, trials=100).drop(columns="clearly").mean()
        assert (coverage >= 0.92).all(), design


def test_cross_validated_noise_is_covered_and_is_not_clearly_better_than_guessing():
    designs = [Design(60, 7, 1), Design(100, 50, 2)]
    trials = pd.concat(simulate(partial(trained_trials, KernelHead), design, 0, trials=30) for design in designs)
    assert trials.pop("clearly").mean() <= 0.05
    assert trials.mean().min() >= 0.92
