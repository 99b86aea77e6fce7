"""Files written by earlier releases must still open. Never rewrite the samples, which are synthetic; add new ones."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax
from sklearn.metrics import log_loss

import dermprobe
from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import sha256
from dermprobe.features.encoders import catalogue, jobs
from tests.helpers import ROOT

FIRST = ROOT / "tests" / "formats" / "1"


def test_a_format_1_model_predicts_as_it_did():
    predicted = dermprobe.predict(FIRST / "run", FIRST / "table.csv", encoders=FIRST / "vectors.npz")
    expected = pd.read_csv(FIRST / "predicted.csv", index_col=0)
    pd.testing.assert_frame_equal(predicted.drop(columns=["call", "unsure"]), expected, atol=1e-4)
    thresholds = json.loads((FIRST / "run" / "model" / "model.json").read_text())["thresholds"]
    furthest_past = (logit(expected) - logit(thresholds)).idxmax(axis=1)
    assert list(predicted["call"]) == list(furthest_past)


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_later_model_predicts_as_it_did(version):
    later = FIRST.with_name(version)
    predicted = dermprobe.predict(later / "run", FIRST / "table.csv", encoders=FIRST / "vectors.npz")
    expected = pd.read_csv(later / "predicted.csv", index_col=0, keep_default_na=False)
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-4)


def test_a_format_1_cache_is_still_a_hit(tmp_path, monkeypatch):
    store = Store(shutil.copytree(FIRST / "cache", tmp_path / "cache"))
    monkeypatch.setattr(jobs, "locate", lambda _: ["weights"])
    monkeypatch.setattr(Store, "digest", lambda _, file: file)
    shard_folder = jobs.target_for(catalogue.parse("dinov2-s@crop55"), store, jobs.Hardware()).shard_folder
    assert list(shard_folder.get([sha256(b"image")])[sha256(b"image")]["class"]) == [1, 2, 3]


def test_a_format_1_run_folder_is_read_and_can_be_replaced(tmp_path):
    """The sample is a whole folder but for its figures and the report that embeds them."""
    shutil.unpack_archive(FIRST / "run-folder.zip", "run")
    result = dermprobe.Result("run")
    final = result.predictions["final"].set_index("lesion_id")
    loss = result.metrics.query("model == 'final' and subgroup == 'all' and metric == 'log_loss'")["value"].item()
    assert result.record["format"] == 1 and loss == pytest.approx(log_loss(final["label"], final[["a", "b", "c"]]))
    assert set(result.comparisons["model"]) == set(result.predictions) - {"final"}
    explained = result.explanation()
    log_odds = explained.base_values + explained.values.sum(axis=1)
    np.testing.assert_allclose(softmax(log_odds * 2 / 3, axis=1), final[["a", "b", "c"]], atol=1e-5)
    dermprobe.run(FIRST / "table.csv", out="run", encoders="none", metadata="age", heads="logistic", resamples=100)
    assert not list(tmp_path.rglob("*.kept-*")) and "logistic-image" not in dermprobe.Result("run").predictions
    pd.testing.assert_frame_equal(dermprobe.Result("run/earlier/1").metrics, result.metrics)


def test_a_format_1_file_of_vectors_is_read():
    table = dermprobe.embed(FIRST / "table.csv", encoders=FIRST / "vectors.npz")
    with np.load(FIRST / "vectors.npz") as file:
        (name,) = set(file) - {"image"}
        np.testing.assert_allclose(table.loc[file["image"], "vectors.output"], file[name], rtol=1e-6)
