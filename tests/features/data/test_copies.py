"""Copies of a picture share a fold. The vectors here are synthetic; benchmarks/copies.py measures real ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import dermprobe
from dermprobe.features.cache.store import Store
from dermprobe.features.data import loading
from dermprobe.features.data.copies import neighbours
from dermprobe.features.data.reading.request import Request
from dermprobe.features.matrix import build


def copied(sources, copies, width=256, **columns):
    """Each source has a label at random, and vectors that differ by a little noise."""
    random = np.random.default_rng(0)
    source = np.repeat(np.arange(sources), copies)
    vectors = random.normal(size=(sources, width))[source] + 0.4 * random.normal(size=(len(source), width))
    table = pd.DataFrame({"image": [f"{row:04}.jpg" for row in range(len(source))]})
    table = table.assign(label=random.permutation(np.arange(sources) % 2)[source], **columns)
    table.to_csv("t.csv", index=False)
    np.savez("v.npz", image=list(table["image"]), vectors=vectors)
    return source


def embedded(tmp_path):
    cohort = loading.load("t.csv", Request(), tmp_path / "cache")
    return build.embed(cohort, build.Recipe(("v.npz",)), Store(tmp_path / "cache"))


@pytest.mark.parametrize(("sources", "copies"), [(14, 3), (100, 2), (40, 12)])
def test_copies_join_their_source_and_no_other(tmp_path, sources, copies):
    source = copied(sources, copies)
    np.testing.assert_array_equal(pd.factorize(embedded(tmp_path).cohort.lesions["group"])[0], source)


@pytest.mark.parametrize("width", [2, 16, 256])
def test_strangers_stay_apart_however_short_their_vectors(tmp_path, width):
    copied(200, 1, width)
    assert embedded(tmp_path).cohort.lesions["group"].nunique() >= 198


def test_a_test_lesion_with_a_copy_in_training_is_not_scored(tmp_path):
    copied(20, 2, split=["train"] * 31 + ["test"] * 9)
    done = embedded(tmp_path)
    assert list(done.cohort.lesions.index[done.cohort.lesions["test"]]) == [f"{row:04}" for row in range(32, 40)]
    np.testing.assert_allclose(done.vectors["v.npz"]["output"], np.delete(np.load("v.npz")["vectors"], 31, 0), 1e-6)


def test_copies_in_two_of_the_users_folds_move_to_one(tmp_path):
    copied(20, 2, split=np.arange(40) // 5 % 4)
    lesions = embedded(tmp_path).cohort.lesions
    assert lesions.groupby("group")["fold"].nunique().max() == 1 and lesions["fold"].nunique() == 4


def test_copies_under_random_labels_score_at_chance_and_are_shown():
    copied(60, 3)
    result = dermprobe.run("t.csv", encoders="v.npz", heads="kernel", resamples=100, folds=3)
    auroc = result.metrics.query("model == 'final' and subgroup == 'all' and metric == 'auroc'")
    assert auroc["low"].item() < 0.5 < auroc["high"].item()
    assert "180 lesions have a picture so like" in (result.folder / "report.html").read_text()
    assert "Likeness 0." in (result.folder / "cases.html").read_text()
    assert len(pd.read_csv(result.folder / "copies.csv")) == 180


def test_roboflows_names_join_copies_before_any_is_embedded():
    names = [f"{row // 3}_jpg.rf.{row:032x}.jpg" for row in range(60)]
    pd.DataFrame({"image": names, "label": np.arange(60) // 30}).to_csv("t.csv", index=False)
    assert dermprobe.check("t.csv", encoders="none")["sizes"].iloc[0, 1] == 20


@pytest.mark.parametrize(("per_cell", "recall"), [(1024, 1), (30, 0.97)])
def test_the_search_finds_what_comparing_every_pair_does(monkeypatch, per_cell, recall):
    monkeypatch.setattr(neighbours, "POINTS_PER_CELL", per_cell)
    points = normalize(np.random.default_rng(0).normal(size=(1500, 6)))
    expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(points).kneighbors()[1]
    assert (neighbours.nearest_neighbours(points, points, 5)[0] == expected).mean() >= recall
