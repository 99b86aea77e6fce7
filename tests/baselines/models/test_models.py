import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score, log_loss, recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from dermprobe.baselines.models import head_class, ridge
from dermprobe.baselines.models.boosters import LightGBMHead, XGBoostHead
from dermprobe.baselines.models.calibration import calibrate
from dermprobe.baselines.models.decisions import learn_thresholds, shifted
from dermprobe.baselines.models.ensembles import GeometricMean, Stack, WeightedMean
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.models.logistic import LogisticHead
from dermprobe.baselines.models.splits import assign_folds
from dermprobe.baselines.models.tuning import centred, line_search
from dermprobe.features.matrix.blocks import spans
from dermprobe.features.matrix.features import Features
from tests.helpers import planted

HEADS = [KernelHead, LogisticHead, LightGBMHead, XGBoostHead]


@parametrize_with_checks([BlockScaler(), KernelHead(), LogisticHead()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_block_counts_for_its_share_and_not_its_width():
    features, _ = planted()
    scaled = BlockScaler(features.blocks).fit_transform(features.values * np.arange(1, 54, dtype=np.float32))
    shares = [scaled[:, span].var(axis=0).sum() for _, span in spans(features.blocks)]
    assert shares == pytest.approx([7 / 16, 7 / 16, 1 / 16, 1 / 32, 1 / 32], rel=1e-4)


@given(st.integers(0, 1000), st.booleans())
def test_closed_form_scores_are_those_of_refitting_without_the_group(seed, low_rank):
    random = np.random.default_rng(seed)
    kernel, targets = rbf_kernel(random.normal(size=(30, 6))), random.normal(size=(30, 2))
    weights, groups = random.uniform(0.3, 3, 30), random.integers(14, size=30)
    landmarks = np.sort(random.permutation(30)[: 9 if low_rank else 30])
    if low_rank:
        solve = ridge.low_rank(kernel[:, landmarks].copy(), landmarks, targets, weights, groups)
    else:
        solve = ridge.exact(kernel, targets, weights, groups)
    coefficients, held_out = solve(0.3, groups >= 0)
    np.testing.assert_allclose(solve(0.3, groups % 3 == 0)[1], held_out[groups % 3 == 0])

    def refitted(rest):
        """The rows left out are no landmarks either."""
        own, kept = kernel, landmarks[rest[landmarks]]
        if low_rank:
            among = kernel[np.ix_(kept, kept)] + ridge.JITTER * np.eye(len(kept))
            own = kernel[:, kept] @ np.linalg.solve(among, kernel[kept])
        model = KernelRidge(alpha=0.3, kernel="precomputed")
        return model.fit(own[np.ix_(rest, rest)], targets[rest], weights[rest]).predict(own[:, rest])

    np.testing.assert_allclose(kernel[:, landmarks] @ coefficients, refitted(groups >= 0), atol=1e-8)
    for group in np.unique(groups):
        np.testing.assert_allclose(held_out[groups == group], refitted(groups != group)[groups == group], atol=1e-8)


def test_the_kernel_heads_held_out_scores_owe_nothing_to_their_groups_labels():
    features, labels = planted(rows=60)
    groups, recorded = np.arange(60) // 3, []

    class Recording(KernelHead):
        def _fit(self, training):
            recorded.append(super()._fit(training))
            return recorded[-1]

    head = Recording(features.blocks).fit(features.values, labels, groups)
    scaled, rest = head.scaler_.transform(features.values), groups != 0
    targets = np.eye(3)[labels[rest]] - np.eye(3)[labels[rest]].mean(axis=0)
    refitted = KernelRidge(alpha=head.tuned_["penalty"], kernel="rbf", gamma=head.gamma_).fit(scaled[rest], targets)
    np.testing.assert_allclose(recorded[0][~rest], refitted.predict(scaled[~rest]), atol=1e-4)


def test_the_low_rank_head_starts_by_itself_and_stays_calibrated_where_rare_classes_are_all_landmarks():
    random = np.random.default_rng(0)
    labels = random.choice(4, 2400, p=[0.7, 0.2, 0.05, 0.05])
    hidden = random.normal(size=(2400, 8)) + 1.2 * random.normal(size=(4, 8))[labels]
    values = (hidden @ random.normal(size=(8, 1500)) + 3 * random.normal(size=(2400, 1500))).astype(np.float32)
    heads = [KernelHead(exact_rows=rows, landmarks=200).fit(values[:800], labels[:800]) for rows in (800, 799)]
    assert [len(head.support_) for head in heads] == [800, 200]
    exact, approximate = (log_loss(labels[800:], head.predict_proba(values[800:])) for head in heads)
    assert approximate < exact + 0.02


@pytest.mark.parametrize("head", HEADS)
def test_heads_learn_through_missing_views_missing_facts_and_a_class_of_one(head):
    features, labels = planted(rows=500)
    values = features.values.copy()
    values[::5, :24], values[::7, -4:], labels[0] = np.nan, np.nan, 3
    fitted = head(features.blocks).fit(values[:300], labels[:300])
    probabilities = fitted.predict_proba(values[300:])
    accuracy = (probabilities.argmax(axis=1) == labels[300:]).mean()
    assert accuracy > 0.75
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


@pytest.mark.parametrize("head", HEADS)
def test_tuning_on_a_sample_still_scores_every_row_without_its_group(head, monkeypatch):
    """Each lesion has a twin in its group, and half the labels are noise, which only a leak could predict."""
    monkeypatch.setattr("dermprobe.baselines.models.head.TUNING_ROWS", 200)
    features, labels = planted(rows=300, classes=2)
    noisy, groups = np.arange(600) >= 300, np.arange(600) // 2
    labels = np.where(noisy, np.random.default_rng(0).integers(2, size=300)[groups], labels[groups])
    model = KernelHead(features.blocks, exact_rows=0, landmarks=200) if head is KernelHead else head(features.blocks)
    right = model.fit(features.values[groups], labels, groups).held_out_.argmax(axis=1) == labels
    assert right[~noisy].mean() > 0.7 and right[noisy].mean() < 0.62


def test_calibration_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(6000, 4)) + [2, 0, 0, -1]
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = 0.05 * logits + [0, 3, 0, 1]
    assert np.abs(softmax(calibrate(distorted, labels)(distorted), axis=1) - softmax(logits, axis=1)).mean() < 0.015


def members(rows=1500):
    """The logits of a good member and a useless one."""
    random = np.random.default_rng(0)
    logits = centred(2 * random.normal(size=(rows, 2, 3)))
    return logits, (logits[:, 0] + random.gumbel(size=(rows, 3))).argmax(axis=1)


def test_the_weighted_mean_skips_a_member_with_no_answer():
    logits, labels = members(20)
    expected = np.average(softmax(logits, axis=2), axis=1, weights=[3, 1])
    expected[0], logits[0, 0] = softmax(logits[0, 1]), np.nan
    np.testing.assert_allclose(WeightedMean([3, 1]).fit(logits, labels).predict_proba(logits), expected, atol=1e-9)


@pytest.mark.parametrize("ensemble", [GeometricMean, Stack])
def test_learned_ensembles_ignore_a_useless_member(ensemble):
    logits, labels = members()
    fitted = ensemble().fit(logits[:1000], labels[:1000])
    best = log_loss(labels[1000:], softmax(logits[1000:, 0], axis=1))
    assert log_loss(labels[1000:], fitted.predict_proba(logits[1000:])) < best + 0.02


@pytest.mark.parametrize("classes", [2, 4])
def test_each_rule_is_as_good_as_a_search_for_its_own_aim(classes):
    random = np.random.default_rng(1)
    logits = 1.5 * random.normal(size=(8000, classes)) - 2 * np.arange(classes) / (classes - 1)
    probabilities, labels = softmax(logits, axis=1), (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    truth, cuts = labels[:, None] == np.arange(classes), np.linspace(0.05, 0.7, 14)

    def decisions(rule):
        return shifted(probabilities, learn_thresholds(probabilities, labels, rule, 0.9))

    if classes == 2:
        searched = max(f1_score(labels, probabilities[:, 1] > cut, average="macro") for cut in cuts)
    else:
        searched = np.max([f1_score(truth, probabilities > cut, average=None) for cut in cuts], axis=0).mean()
    assert f1_score(truth, decisions("macro-f1") > 0.5, average="macro") > searched - 0.005
    balanced, plain = (
        recall_score(labels, scores.argmax(axis=1), average="macro")
        for scores in (decisions("balanced-accuracy"), probabilities)
    )
    assert balanced > plain + 0.02
    assert 0.9 <= recall_score(truth[:, -1], decisions("sensitivity")[:, -1] > 0.5) < 0.902


@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.sampled_from(["macro-f1", "balanced-accuracy"]))
def test_uncalibrated_scores_get_the_best_threshold_that_there_is(seed, classes, rule):
    random = np.random.default_rng(seed)
    labels = np.arange(24) % classes
    scores = (0.8 + 0.05 * np.eye(classes)[labels] + random.uniform(0, 0.1, (24, classes))).round(2)
    measure = recall_score if rule == "balanced-accuracy" else f1_score
    average = "binary" if (classes, rule) == (3, "macro-f1") else "macro"
    merits = {cut: measure(labels == 1, scores[:, 1] >= cut, average=average) for cut in np.unique(scores[:, 1])}
    chosen = learn_thresholds(scores, labels, rule, 0.9, calibrated=False)[1]
    assert merits[chosen] == pytest.approx(max(merits.values()))


@given(st.floats(0, 1), st.floats(0, 1) | st.just(np.inf))
def test_a_written_score_is_on_the_side_of_its_threshold_and_never_a_half(probability, threshold):
    score = float(f"{shifted(np.array([[probability] * 3]), np.array([threshold] * 3))[0, 0]:.8f}")
    assert 0 <= score <= 1 and score != 0.5
    assert (score > 0.5) == (probability >= threshold)


@given(st.integers(0, 6), st.integers(0, 6))
def test_climbing_finds_the_minimum_from_any_start(start, best):
    tuned = line_search(range(7), start, lambda value: (abs(value - best), value))
    assert tuned == (best, best in (0, 6), best)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_folds_keep_groups_whole_spread_classes_and_ignore_row_order(seed, count):
    random = np.random.default_rng(seed)
    groups, labels = random.integers(80, size=200), random.choice(3, 200, p=[0.7, 0.25, 0.05])
    folds, order = assign_folds(labels, groups, count, seed), random.permutation(200)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert (assign_folds(labels[order], groups[order], count, seed) == folds[order]).all()
    assert np.ptp(np.bincount(folds, minlength=count)) <= 200 / count / 2
    single = assign_folds(labels, np.arange(200), count, seed)
    assert all(np.ptp(np.bincount(single[labels == label], minlength=count)) <= 1 for label in range(3))


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("kernel", {"sharpness": [1e4, 1.3]}),
        ("logistic", {"C": [1e-12, 3]}),
        ("lightgbm", {"learning_rate": [1e-12, 0.2]}),
    ],
)
def test_grid_search_tunes_a_heads_settings(name, grid):
    (values, blocks), labels = planted(90)
    search = GridSearchCV(head_class(name)(blocks), grid, cv=2, scoring="neg_log_loss").fit(values, labels)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_shared_distances_give_what_a_models_own_do(tmp_path, monkeypatch):
    (values, blocks), labels = planted(120)
    values[::9, :24], values[::7, -3:] = np.nan, np.nan
    files = Features.of([(block, values[:, span]) for block, span in spans(blocks)], 120, tmp_path)
    monkeypatch.setattr("dermprobe.baselines.models.distances.FEWEST_COLUMNS", 20)
    for kept in (files.where(view="derm"), files.where(kind="embedding"), files):  # Each finds the last one's files.
        matrix = kept.matrix()
        own, shared = KernelHead(kept.blocks).fit(matrix[:90], labels[:90]), KernelHead().fit(kept[:90], labels[:90])
        assert shared.shared_ and not own.shared_
        for rows in (slice(90, 105), slice(105, 120)):
            np.testing.assert_allclose(shared.logits(kept[rows]), own.logits(matrix[rows]), atol=5e-3)
        np.testing.assert_allclose(shared.explain(kept[90:])[0], own.explain(matrix[90:])[0], atol=5e-3)


def test_a_penalty_tried_on_some_rows_is_then_fitted_on_all(monkeypatch):
    (values, blocks), labels = planted(300)
    monkeypatch.setattr("dermprobe.baselines.models.kernel.TRIAL_ROWS", 100)
    sampled = KernelHead(blocks).fit(values, labels, np.arange(300) // 2)
    monkeypatch.undo()
    whole = KernelHead(blocks, penalty=sampled.tuned_["penalty"]).fit(values, labels, np.arange(300) // 2)
    np.testing.assert_array_equal(sampled.held_out_, whole.held_out_)
