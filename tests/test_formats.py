"""Files written by earlier releases must still open. Never rewrite the samples, which are synthetic; add new ones."""

import shutil

import pandas as pd

import dermprobe
from features import encoders, jobs
from features.store import Store, sha256
from tests.helpers import ROOT

FIRST = ROOT / "tests" / "formats" / "1"


def test_a_format_1_model_predicts_as_it_did():
    predicted = dermprobe.predict(FIRST / "run", FIRST / "table.csv", encoders=FIRST / "vectors.npz")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(FIRST / "predicted.csv", index_col=0), atol=1e-4)


def test_a_format_1_cache_is_still_a_hit(tmp_path, monkeypatch):
    store = Store(shutil.copytree(FIRST / "cache", tmp_path / "cache"))
    monkeypatch.setattr(jobs, "locate", lambda _: ["weights"])
    monkeypatch.setattr(Store, "digest", lambda _, file: file)
    shelf = jobs.target_for(encoders.parse("dinov2-s@crop55"), store, jobs.Hardware()).shelf
    assert list(shelf.get([sha256(b"image")])[sha256(b"image")]["class"]) == [1, 2, 3]
