"""A saved model's rounded rows, against the exact ones."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.models.neighbours import Neighbours
from dermprobe.baselines.models.quantised import Quantised
from dermprobe.baselines.models.saving import dump_estimator, load_arrays, load_estimator, share_arrays
from dermprobe.features.matrix.blocks import EMBEDDING, Block
from dermprobe.features.matrix.features import Features
from tests.helpers import planted


@pytest.mark.parametrize("width", [3, 4000])
def test_rounding_clips_no_outlier_and_keeps_a_constant_column(width):
    values = np.random.default_rng(0).normal(size=(2000, width)).astype(np.float32)
    values[0, 0], values[:, 1] = 1e4, 0
    errors = np.abs(np.asarray(Quantised.of(values)) - values)
    assert errors[0, 0] < 1 and errors[:, 1].max() == 0 and errors[:, 2:].max() < 0.03


@pytest.mark.parametrize("options", [{}, {"exact_rows": 0, "landmarks": 120}])
def test_saved_heads_share_their_rows_and_keep_their_probabilities(options):
    (values, blocks), labels = planted(rows=300, width=4000)
    values[::7, :4000] = np.nan
    features = Features.split(values, blocks)
    training, new = features[:200], features[200:]
    heads = {"all": blocks, "clin": blocks[:1], "derm": blocks[1:2]}
    heads = {name: KernelHead(own, **options).fit(training.only(own), labels[:200]) for name, own in heads.items()}
    exact = {name: head.predict_proba(new.only(head.blocks)) for name, head in heads.items()}
    whole = heads["all"]
    weights = np.exp(-whole.gamma_ * whole.support_norms_.sum(axis=0))[:, None] * whole.coefficients_
    support = whole.support_
    for head in heads.values():
        head.compact(training.only(head.blocks))
    np.testing.assert_allclose(weights.T @ np.asarray(whole.support_), weights.T @ support, atol=1e-5)

    files, shared = share_arrays({name: dump_estimator(head) for name, head in heads.items()})
    assert len(shared) < support.size and all(len(content) < 400_000 for content in files.values())
    for name, content in files.items():
        head = load_estimator(content, name, load_arrays(shared, "shared"))
        own = new.only(head.blocks)
        np.testing.assert_allclose(head.predict_proba(own), exact[name], atol=0.005)
        effects, base = head.explain(own)
        np.testing.assert_allclose(base + effects.sum(axis=1), head.logits(own), atol=1e-3)


def test_neighbours_are_the_nearest_by_the_views_that_both_have():
    blocks = [Block(EMBEDDING, "output", 5, view) for view in ("clin", "derm")]
    values = np.random.default_rng(0).normal(size=(60, 10)).astype(np.float32)
    values[:10, 5:] = values[50:, :5] = values[59] = np.nan
    features = Features.split(values, blocks)
    *found, blind = Neighbours.learn(features[:50], seed=0).nearest(features[50:], 4)
    derm = values[:, 5:] / values[10:50, 5:].std(axis=0)
    expected = NearestNeighbors(n_neighbors=4).fit(derm[10:50]).kneighbors(derm[50:59], return_distance=False)
    np.testing.assert_array_equal(found, expected + 10)
    assert not len(blind)
