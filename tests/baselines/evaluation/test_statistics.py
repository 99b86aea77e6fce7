import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, softmax
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from dermprobe.baselines.evaluation.scoring import score
from dermprobe.baselines.evaluation.statistics import calibration, comparisons, metrics
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.intervals import area_under_roc
from dermprobe.baselines.models.decisions import threshold_at_sensitivity
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from tests.helpers import SHARED, needs_shared


@given(st.integers(0, 1000))
def test_each_resample_gives_what_scikit_learn_gives_on_its_rows(seed):
    random = np.random.default_rng(seed)
    labels = np.r_[random.integers(3, size=59), 3]  # The last class is absent from about a third of the resamples.
    probabilities = softmax(random.integers(3, size=(60, 4)) + np.eye(4)[labels], axis=1)
    decisions = random.uniform(size=(60, 4))
    truth = LabelledLesions(np.arange(60), pd.RangeIndex(60), labels, np.arange(60) // 2, np.zeros(60), tuple("abcd"))
    counts = resample_counts(truth.groups, 2, seed)
    values = score(Predictions("m", "", probabilities, decisions), truth, np.ones(60, bool), counts)
    for resample, drawn in enumerate(counts.T):
        rows = np.repeat(np.arange(60), drawn.astype(int))
        present, called = np.unique(labels[rows]), decisions[rows].argmax(axis=1)
        hot, scores, yes = (table[rows][:, present] for table in (truth.one_hot, probabilities, decisions > 0.5))
        expected = {
            "macro_f1": reference.f1_score(hot, yes, average="macro"),
            "auroc": reference.roc_auc_score(hot, scores),
            "average_precision": reference.average_precision_score(hot, scores),
            "accuracy": reference.accuracy_score(labels[rows], called),
            "balanced_accuracy": reference.recall_score(labels[rows], called, labels=present, average="macro"),
            "log_loss": reference.log_loss(labels[rows], probabilities[rows], labels=range(4)),
            "ppv:a": reference.precision_score(hot[:, 0], yes[:, 0]),
            "npv:a": reference.precision_score(~hot[:, 0], ~yes[:, 0]),
            "specificity:a": reference.recall_score(~hot[:, 0], ~yes[:, 0]),
        }
        assert {name: values[name].resampled[resample] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_the_group_bootstrap_covers_the_truth_where_a_row_bootstrap_does_not():
    random, groups = np.random.default_rng(0), np.arange(600) // 4
    true_auroc, covered = ndtr(1 / np.sqrt(2)), []
    for trial in range(400):
        truth = (random.uniform(size=150) < 0.4)[groups]
        scores = truth + np.sqrt(0.8) * random.normal(size=150)[groups] + np.sqrt(0.2) * random.normal(size=600)
        found = [
            area_under_roc(metrics.ranking_metrics(truth, scores, resample_counts(unit, 400, trial))[0], 60).interval()
            for unit in (groups, np.arange(600))
        ]
        covered.append([low <= true_auroc <= high for _, low, high in found])
    by_group, by_row = np.mean(covered, axis=0)
    assert 0.92 <= by_group <= 0.98
    assert by_row < 0.85


def test_the_slope_of_each_resample_is_a_weighted_logistic_regressions():
    random = np.random.default_rng(0)
    risks = random.uniform(0.01, 0.99, 300)
    truth, counts = random.uniform(size=300) < risks**2, resample_counts(np.arange(300), 3, 0)
    logits = np.log(risks / (1 - risks))[:, None]
    expected = [LogisticRegression(C=np.inf, tol=1e-9).fit(logits, truth, drawn).coef_[0, 0] for drawn in counts.T]
    assert calibration.slope(truth, risks, counts) == pytest.approx(expected, abs=1e-5)
    assert np.isnan(calibration.slope(risks > 0.5, risks, counts)).all()


def test_holms_correction():
    np.testing.assert_allclose(
        comparisons.holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005])), [0.03, 0.06, np.nan, 0.06, 0.02]
    )


@needs_shared
def test_the_reference_values_for_adae():
    table = pd.read_csv(SHARED / "reference" / "adae-lesion-size-2020.csv")
    truth, adae, crowd = table["target"].to_numpy(bool), table["adae_score"].to_numpy(), table["crowd_score"].to_numpy()
    whole = np.ones((len(table), 1), np.float32)
    found = [
        *comparisons.delong_interval(truth, adae),
        *comparisons.delong_interval(truth, crowd),
        comparisons.delong_z(truth, adae, crowd),
        *metrics.ranking_metrics(truth, (adae + crowd) / 2, whole)[0],
        *np.concatenate(metrics.ranking_metrics(truth, adae, whole)),
        *(
            measure(truth, adae, whole)[0]
            for measure in (
                calibration.brier,
                calibration.observed_over_expected,
                calibration.slope,
                calibration.intercept,
            )
        ),
        *calibration.net_benefit(truth, adae, np.array([0.05, 0.1]), whole)[:, 0],
    ]
    expected = "0.809585 0.766552 0.852618 0.703229 0.657122 0.749336 5.521218 0.772232 0.809585 0.420034 "
    expected += "0.069058 0.867288 0.617651 -0.239162 0.052591 0.036980"
    assert found == pytest.approx(list(map(float, expected.split())), abs=1e-6)
    threshold = threshold_at_sensitivity(adae, truth, 0.95)
    assert threshold == pytest.approx(0.0114345, abs=1e-7)
    assert ((adae[truth] >= threshold).sum(), (adae[~truth] < threshold).sum()) == (108, 469)


@needs_shared
def test_net_benefit_is_that_of_rs_dcurves():
    table = pd.read_csv(SHARED / "reference" / "dcurves-binary.csv")
    benefit = calibration.net_benefit(
        table["cancer"].to_numpy(bool),
        table["famhistory"].to_numpy(float),
        np.array([0.1, 0.2]),
        np.ones((len(table), 1)),
    )
    assert benefit[:, 0] == pytest.approx([0.0185185, 0.0016667], abs=1e-7)
