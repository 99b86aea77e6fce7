"""The MILK10k scores never reach a lesion that they were fitted on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import dermprobe
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.maps import RESOURCES
from dermprobe.features.transfer import scores
from tests.helpers import SHARED, clinic, needs_shared

SAMPLE = SHARED / "milk10k-sample"
DIGESTS = {
    "concept_estimates": "e3febc070f3f",
    "concept_estimates_central": "aa157769952f",
    "finder": "c42ec0c622e9",
    "milk10k_diagnoses": "f18f29fe276d",
    "milk10k_fingerprints": "7aea3cb015ff",
}
OPTIONS = {"heads": "kernel", "resamples": 100, "folds": 3}


def test_the_released_weights_are_unchanged():
    """Saved models hold what these files gave, and could not tell if they changed."""
    assert {path.stem: file_digest(path)[:12] for path in RESOURCES.glob("*.safetensors")} == DIGESTS


@pytest.mark.parametrize(("seen", "withheld"), [("", ""), ("a", "ab"), ("b", "ab"), ("xy", "wxyz"), ("x", "x")])
def test_copies_of_a_recognised_picture_and_a_test_set_full_of_them_go_without(monkeypatch, seen, withheld):
    names = pd.Series(list("abcdefghwxyz"))
    cohort = SimpleNamespace(
        lesions=pd.DataFrame({"test": (names > "h").to_numpy()}, names),
        images=pd.DataFrame({"lesion_id": names}),
        copies=pd.DataFrame({"lesion_id": ["a", "c"], "lesion_id_other": ["b", "d"]}),
    )
    monkeypatch.setattr(scores, "recognised", lambda _: names.isin(list(seen)).to_numpy())
    monkeypatch.setattr(scores, "DIAGNOSES", lambda _: np.ones((12, 33)))
    assert "".join(names[np.isnan(scores.transfer_scores(cohort, {}).scores[:, 0])]) == withheld


def disguised(folder, lesions):
    """A plain table of MILK10k's dermoscopic pictures: renamed, smaller, every other one mirrored, and saved again."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    truth = pd.read_csv(SAMPLE / "MILK10k_Training_GroundTruth.csv", index_col=0)
    rows = pd.read_csv(SAMPLE / "MILK10k_Training_Metadata.csv").query("image_type == 'dermoscopic'")
    rows = rows.sample(lesions, random_state=0)
    for number, (lesion, name) in enumerate(rows[["lesion_id", "isic_id"]].to_numpy()):
        with Image.open(SAMPLE / "MILK10k_Training_Input" / lesion / f"{name}.jpg") as image:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if number % 2 else image
            image.resize((512, 384)).save(folder / "photos" / f"scan{number}.jpg", quality=80)
    is_malignant = truth.loc[rows["lesion_id"], ["BCC", "MEL", "SCCKA", "MAL_OTH"]].any(axis=1)
    names = [f"scan{number}" for number in range(lesions)]
    labels = np.where(is_malignant, "malignant", "benign")
    return pd.DataFrame({"image": [f"{name}.jpg" for name in names], "lesion_id": names, "label": labels})


def final_auroc(result):
    final = result.predictions["final"]
    return roc_auc_score(final["label"] == "malignant", final["malignant"])


@needs_shared
def test_a_disguised_copy_of_milk10k_gains_nothing(tmp_path, shared_cache, monkeypatch):
    disguised(tmp_path / "data", 120).to_csv("data/table.csv", index=False)
    guarded = dermprobe.run("data", out="guarded", cache=shared_cache, **OPTIONS)
    assert "MILK10k scores" not in guarded.explanation().feature_names
    assert "The MILK10k scores are not used" in (guarded.folder / "report.html").read_text()
    assert len(pd.read_csv("guarded/in_milk10k.csv")) >= 118

    monkeypatch.setattr(scores, "recognised", lambda vectors: np.zeros(120, bool))
    leaking = dermprobe.run("data", out="leaking", cache=shared_cache, **OPTIONS)
    assert final_auroc(leaking) > final_auroc(guarded) + 0.1
    pd.testing.assert_frame_equal(
        guarded.predictions["kernel-all"], leaking.predictions["kernel-no-milk10k"], atol=1e-4
    )


@needs_shared
def test_a_few_lesions_of_milk10k_among_others_go_without_in_both_views_and_in_predict(tmp_path, shared_cache):
    own, borrowed = clinic(tmp_path / "data", lesions=30), disguised(tmp_path / "data", 6)
    own.loc[own["view"].eq("dermoscopic") & (own["lesion_id"] < "LES006"), "image"] = list(borrowed["image"])
    own.to_csv("data/table.csv", index=False)
    result = dermprobe.run("data", out="run", cache=shared_cache, **OPTIONS)
    known = [f"LES00{number}" for number in range(6)]
    assert list(pd.read_csv("run/in_milk10k.csv")["lesion_id"]) == known
    assert "MILK10k scores" in result.explanation().feature_names
    assert "all but the MILK10k scores" in list(result.tables["parts"]["Inputs"])

    predicted = dermprobe.predict("run", "data", cache=shared_cache, explain=True)
    assert not predicted["unsure"].str.contains("missing").any()
    with pytest.MonkeyPatch.context() as patch:
        real = scores.DIAGNOSES
        patch.setattr(scores, "DIAGNOSES", lambda vectors: -real(vectors))
        moved = (
            dermprobe.predict("run", "data", cache=shared_cache)["malignant"] != predicted["malignant"]
        ).sort_index()
    assert list(moved.index[~moved]) == known


@needs_shared
def test_one_option_leaves_out_all_that_was_fitted_to_milk10k(tmp_path, shared_cache):
    clinic(tmp_path / "data", lesions=20, views=("clinical",))
    record = dermprobe.run("data", out="run", cache=shared_cache, milk10k="none", **OPTIONS).record
    assert (record["concepts"], list(record["encoders"])) == ("none", ["dinov2-s@crop55", "clip-b32"])
    assert "MILK10k" not in (tmp_path / "run" / "report.html").read_text()
    with pytest.raises(dermprobe.InputError, match="needs the lesion finder"):
        dermprobe.check("data", milk10k="none", encoders="dinov2-s@lesion")


@pytest.mark.parametrize("preset", ["quick", "default", "best"])
def test_no_preset_needs_the_finder_without_milk10k(preset):
    names = settings_for("run", {"preset": preset, "milk10k": "none"}).encoder_names
    assert [catalogue.parse(name).finder for name in names] == [None] * len(names)
