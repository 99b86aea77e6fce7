import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from dermprobe.baselines.models.ensembles import GeometricMean
from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.models.saving import dump_estimator, load_estimator
from dermprobe.baselines.models.subtypes import subtype_codes
from dermprobe.baselines.models.tuning import centred
from tests.helpers import planted


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abcd")), min_size=1, max_size=40))
def test_a_subtype_never_spans_two_classes_and_only_rare_ones_are_pooled(pairs):
    labels, names = map(np.array, zip(*pairs, strict=True))
    codes = subtype_codes(labels, names)
    assert set(codes) == set(range(codes.max() + 1))
    for code in set(codes):
        together = {pair for pair, own in zip(pairs, codes, strict=True) if own == code}
        assert len({label for label, _ in together}) == 1
        assert len(together) == 1 or max(map(pairs.count, together)) < 3


def test_classes_made_of_unlike_things_are_learned_better_from_their_subtypes():
    random = np.random.default_rng(0)
    subtypes = random.integers(12, size=1800)
    values, labels = random.normal(size=(1800, 200)) + 0.22 * random.normal(size=(12, 200))[subtypes], subtypes % 3
    plain, finer = (
        log_loss(labels[600:], KernelHead().fit(values[:600], labels[:600], None, own).predict_proba(values[600:]))
        for own in (None, subtypes[:600])
    )
    assert finer < plain - 0.03


def test_with_subtypes_shap_values_still_add_up_and_the_head_is_saved_whole():
    (values, blocks), subtypes = planted(rows=180, classes=6)
    head = KernelHead(blocks).fit(values[:150], subtypes[:150] // 2, subtypes=subtypes[:150])
    effects, base = head.explain(values[150:])
    np.testing.assert_allclose(effects.sum(axis=1) + base, head.logits(values[150:]), atol=5e-3)
    np.testing.assert_array_equal(load_estimator(dump_estimator(head), "").logits(values), head.logits(values))


def test_final_stays_with_its_lead_on_few_lesions_and_leaves_it_on_many():
    random = np.random.default_rng(0)
    logits = centred(random.normal(size=(3000, 2, 3)))
    labels = (logits[:, 1] + random.gumbel(size=(3000, 3))).argmax(axis=1)
    few, many = (GeometricMean().fit(logits[:rows], labels[:rows]).weights_ for rows in (15, 3000))
    assert few[0] > 2 * few[1] and many[1] > 0.9 > 0.1 > many[0]
