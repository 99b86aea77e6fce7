"""Leaks, the cache of fits, and SHAP values, through the code that a run uses."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from dermprobe.baselines.explain.summary import bottleneck_weights, held_out_shap
from dermprobe.baselines.models import HEADS, head_class
from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.models.logistic import LogisticHead
from dermprobe.baselines.models.splits import assign_folds
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import plan_sweep
from dermprobe.baselines.training.scheduler import Fitter
from dermprobe.baselines.training.sweep import folds_of, run_sweep
from dermprobe.features.cache.store import Store
from dermprobe.features.matrix.blocks import feature_groups, spans
from dermprobe.features.matrix.features import Features
from tests.helpers import Planted, planted

EVERY_HEAD = (*HEADS, GaussianNB())


def truth_for(labels, groups=None, folds=3):
    rows = np.arange(len(labels))
    groups = rows if groups is None else groups
    classes = tuple(f"class {label}" for label in range(labels.max() + 1))
    return LabelledLesions(
        rows, pd.Index(rows.astype(str)), labels, groups, assign_folds(labels, groups, folds, 0), classes
    )


def on_disk(features, folder):
    """As in a run, where the models of a fold share what they work out."""
    filled = [(block, features.values[:, span]) for block, span in spans(features.blocks)]
    return Features.of(filled, len(features.values), folder)


def sweep_of(features, truth, folder, heads=EVERY_HEAD, workers=1, main_only=False):
    plan = plan_sweep(features.blocks, heads, 0)
    if main_only:
        plan = replace(plan, models={name: model for name, model in plan.models.items() if name in plan.explained})
    with Fitter(Store(folder), workers) as fitter:
        return run_sweep(plan, on_disk(features, folder), truth, folds_of(truth), fitter)


def answers(sweep, rows=slice(None), rule="macro-f1"):
    return {
        model.name: np.hstack([model.probabilities, model.decisions])[rows].tolist()
        for model in sweep.predictions(Options(rule=rule, sensitivity=0.9))
    }


@pytest.mark.parametrize("classes", [2, 4])
def test_changing_held_out_labels_changes_no_held_out_answer(tmp_path, classes):
    features, labels = planted(rows=72, classes=classes, width=200)
    truth = replace(truth_for(labels, np.arange(72) // 2), subtypes=np.where(np.arange(72) < 36, "b", "c"))
    held_out = truth.folds == 0
    changed = replace(truth, labels=np.where(held_out, (labels + 1) % classes, labels))
    changed = replace(changed, subtypes=np.where(held_out, "a", truth.subtypes))
    # Separate caches, so that the second sweep really fits.
    before, after = (sweep_of(features, own, tmp_path / str(number)) for number, own in enumerate((truth, changed)))
    for rule in ("macro-f1", "balanced-accuracy", "sensitivity"):
        assert answers(before, held_out, rule) == answers(after, held_out, rule)
    others_before, others_after = answers(before, ~held_out), answers(after, ~held_out)
    assert [name for name in others_before if others_before[name] == others_after[name]] in ([], ["prevalence"])


def test_other_held_out_lesions_do_not_shape_an_answer(tmp_path):
    features, labels = planted(rows=60, width=200)
    truth = truth_for(labels)
    first, *others = np.flatnonzero(truth.folds == 0)
    bent = features.values.copy()
    bent[others] = 5 * bent[others] + 3
    before, after = (
        sweep_of(own, truth, tmp_path, main_only=True) for own in (features, Planted(bent, features.blocks))
    )
    assert answers(before, first) == answers(after, first)


def test_random_labels_on_near_identical_lesions_score_at_chance(tmp_path):
    random = np.random.default_rng(0)
    patients, groups = planted(rows=400)[0], np.arange(1200) // 3
    values = patients.values[groups] + random.normal(0, 0.02, (1200, 53))
    features, labels = Planted(values.astype(np.float32), patients.blocks), random.integers(2, size=400)[groups]

    def aurocs(groups, heads):
        """Of each model on the outer folds, and on the scores that it learns from inside one."""
        sweep = sweep_of(features, truth_for(labels, groups), tmp_path, heads, main_only=True)
        outer = [
            roc_auc_score(labels, model.probabilities[:, 1]) for model in sweep.predictions(Options(sensitivity=0.9))
        ]
        inner = [fit.arrays["inner"][:, 1] for (_, fold), fit in sweep.fits.items() if fold == 0]
        return np.array(outer + [roc_auc_score(sweep.folds[0].labels, scores) for scores in inner])

    assert aurocs(groups, EVERY_HEAD).max() < 0.6
    assert aurocs(None, ["kernel"]).min() > 0.9  # Without the groups this data does leak, so the test can fail.


def test_only_the_lead_head_is_fitted_on_parts_unless_a_mix_names_another():
    def others(mix):
        return {name for name in plan_sweep(planted()[0].blocks, list(HEADS), 0, mix).models if "logistic" in name}

    assert others(None) == {"logistic-all"}
    assert others({"logistic-derm": 1}) == {"logistic-all", "logistic-derm"}


def test_adding_a_head_fits_only_that_head_and_workers_change_nothing(tmp_path):
    features, labels = planted(rows=60)
    truth = truth_for(labels)
    first = sweep_of(features, truth, tmp_path / "a", ["kernel", "logistic"], main_only=True)
    assert not sweep_of(features, truth, tmp_path / "a", ["kernel", "logistic"], main_only=True).computed
    added = sweep_of(features, truth, tmp_path / "a", ["kernel", "logistic", "lightgbm"], main_only=True)
    assert {name for name, _ in added.computed} == {"lightgbm-all", "final", "mean", "stack"}
    assert answers(sweep_of(features, truth, tmp_path / "b", ["kernel", "logistic"], 2, main_only=True)) == answers(
        first
    )


@pytest.mark.parametrize("head", HEADS)
def test_files_small_batches_and_shared_components_change_no_answer(tmp_path, monkeypatch, head):
    features, labels = planted(rows=90, width=300)
    expected = head_class(head)(features.blocks).fit(features.values[:70], labels[:70]).logits(features.values[70:])
    monkeypatch.setattr("dermprobe.features.matrix.features.BATCH_ROWS", 16)
    files = on_disk(features, tmp_path)
    for others in (files[20:], files.where(view="derm")[:70]):  # Other rows must not be reused; one view's may be.
        LogisticHead().fit(others, labels[others.rows])
    np.testing.assert_allclose(head_class(head)().fit(files[:70], labels[:70]).logits(files[70:]), expected, atol=0.02)


def test_a_class_absent_from_a_training_fold_gets_no_probability_there(tmp_path):
    features, labels = planted(rows=60)
    labels[labels == 1], labels[0] = 3, 1
    truth = truth_for(labels)
    for model in sweep_of(features, truth, tmp_path, main_only=True).predictions(Options(sensitivity=0.9)):
        assert model.probabilities.sum(axis=1) == pytest.approx(1)
        assert model.probabilities[0, 1] == 0 and model.decisions[0, 1] < 0.5


@pytest.mark.parametrize("classes", [2, 11])
def test_shap_values_add_up_and_find_the_planted_signal(tmp_path, classes):
    features, labels = planted(rows=220, classes=classes)
    features.values[:, 24:48] = np.random.default_rng(1).normal(size=(220, 24))
    features.values[:, 48] = labels % 2 + np.random.default_rng(2).normal(0, 0.25, 220)
    sweep = sweep_of(features, truth_for(labels), tmp_path)
    for model in sweep.predictions(Options(sensitivity=0.9)):
        if model.name in sweep.plan.explained:
            explained, logs = held_out_shap(sweep, model.name), np.log(model.probabilities)
            log_odds = logs - (logs.sum(axis=1, keepdims=True) - logs) / (classes - 1)
            np.testing.assert_allclose(explained.base + explained.values.sum(axis=1), log_odds, atol=5e-3)
            ranking = pd.Series(explained.importance().mean(axis=1), explained.feature_groups).rank(
                ascending=False, method="max"
            )
            if len(ranking) > 1:
                assert ranking["signal (derm)"] == 1, model.name
                assert ranking["noise"] >= 3, model.name
    weights = bottleneck_weights(sweep, on_disk(features, tmp_path))
    assert weights["class 1"].iloc[0] > 0


def test_the_kernel_heads_values_are_shapleys_by_enumeration():
    features, labels = planted(rows=60)
    head = KernelHead(features.blocks).fit(features.values, labels)
    scaled = head.scaler_.transform(features.values).astype(float)
    factors = [
        np.exp(-head.gamma_ * ((scaled[:, None, span] - scaled[:, span]) ** 2).sum(axis=2))
        for span in feature_groups(features.blocks).values()
    ]

    def value(present):
        kernel = np.prod(
            [own[0] if feature_group in present else own.mean(axis=0) for feature_group, own in enumerate(factors)],
            axis=0,
        )
        return head.calibration_(kernel @ head.coefficients_)

    expected = [
        sum(
            (value({*rest, feature_group}) - value(rest)) / (5 * comb(4, size))
            for size in range(5)
            for rest in combinations(set(range(5)) - {feature_group}, size)
        )
        for feature_group in range(5)
    ]
    np.testing.assert_allclose(head.explain(features.values[:1])[0][0], expected, atol=2e-3)


def test_the_logistic_heads_values_are_the_shap_librarys():
    features, labels = planted(rows=60, width=3)
    head = LogisticHead(features.blocks).fit(features.values, labels)
    by_column = shap.KernelExplainer(head.logits, features.values.mean(axis=0, keepdims=True)).shap_values(
        features.values[:2], silent=True, l1_reg=False
    )
    expected = np.stack([by_column[:, span].sum(axis=1) for span in feature_groups(features.blocks).values()], axis=1)
    np.testing.assert_allclose(head.explain(features.values[:2])[0], expected, atol=1e-4)
