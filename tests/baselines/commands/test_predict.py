"""`predict`'s reasons to be unsure, and the page of `--explain`."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import dermprobe
from tests.helpers import ROOT, clinic, picture

FIRST = ROOT / "tests" / "formats" / "1"
QUICK = {"heads": "logistic", "folds": 2, "resamples": 100}


def sections(path):
    """Each lesion's part of the page, by its id."""
    parts = Path(path).read_text(encoding="utf-8").split('<section class="case">')[1:]
    return {re.search(r"<h3>(.*?): called", part)[1]: part for part in parts}


def sized_lesions(names, **options):
    """A run on one measurement, and whether each lesion of new.csv is of the second class."""
    random = np.random.default_rng(0)
    sick = random.uniform(size=1600) < 0.3
    table = pd.DataFrame({"image": [f"{n:04d}.jpg" for n in range(1600)], "size": random.normal(2.5 * sick)})
    table.assign(label=np.array(names)[sick.astype(int)])[:600].to_csv("train.csv", index=False)
    table[600:].to_csv("new.csv", index=False)
    dermprobe.run("train.csv", encoders="none", metadata="size", out="run", **QUICK, **options)
    return sick[600:]


@pytest.mark.parametrize("rule", ["sensitivity", "top"])
def test_calls_within_twice_the_thresholds_odds_are_unsure_and_more_often_wrong(rule):
    sick = sized_lesions(("benign", "malignant"), rule=rule)
    table = dermprobe.predict("run", "new.csv")
    threshold = 0.5 if rule == "top" else pd.read_json("run/model/model.json", typ="series")["thresholds"][1]
    near = abs(logit(table["malignant"]) - logit(threshold)) < np.log(2)
    assert list(table["unsure"]) == list(np.where(near, "near a threshold", ""))
    wrong = (table["call"] == "malignant") != sick
    assert wrong[near].mean() > 3 * wrong[~near].mean()


def test_a_class_named_unsure_keeps_its_column_and_a_long_list_is_cut_to_the_unsure_first():
    sized_lesions(("call", "unsure"), rule="top")
    for _ in range(2):
        table = dermprobe.predict("run", "new.csv", out="new-calls.csv", explain=True)
    assert list(table) == ["call", "unsure", "call_", "unsure_"]
    shown, unsure = list(sections("new-calls.explained.html")), list(table.index[table["unsure_"] != ""])
    assert len(shown) == 200 and unsure and shown[: len(unsure)] == unsure


def test_each_reason_is_given_and_the_page_shows_text_as_text(clinic_run):
    data, options, result = clinic_run
    picture(0, colour=(0, 255, 40)).save("lawn.jpg")
    rows = ["image,lesion_id,view,age,site"]
    for lesion, age, clinical in (("whole", 30, "shot000c.jpg"), ("<b>x", "", "shot000c.jpg"), ("lawn", 30, None)):
        rows.append(f"{data / 'photos' / clinical if clinical else 'lawn.jpg'},{lesion},clinical,{age},arm")
        rows.append(f"{data / 'photos' / 'shot000d.jpg'},{lesion},dermoscopic,{age},arm")
    Path("new.csv").write_text("\n".join(rows))
    unsure = dermprobe.predict(result.folder, "new.csv", explain=True, cache=options["cache"])["unsure"]
    assert (unsure["whole"], unsure["<b>x"]) == ("", "a missing input")
    assert unsure["lawn"].endswith("a picture unlike training")
    page, shown = Path("explained.html").read_text(encoding="utf-8"), sections("explained.html")
    assert "holds patient data" in page and "for research" in page and "<b>x" not in page
    assert "age = missing" in shown["&lt;b&gt;x"] and "age = 30" in shown["whole"]
    assert shown["whole"].count("<figcaption>evidence for malignant") == 2
    assert re.findall(r"<strong>(\w+)</strong> (LES\d+)", shown["whole"])[0] == ("malignant", "LES000")


def test_a_format_1_model_is_explained_and_the_bars_end_at_its_probabilities():
    options = {"encoders": FIRST / "vectors.npz", "explain": True}
    calls = dermprobe.predict(FIRST / "run", FIRST / "table.csv", **options)["call"]
    logs, shown = np.log(pd.read_csv(FIRST / "predicted.csv", index_col=0)), sections("explained.html")
    for lesion, call in calls.items():
        end = re.search(r"this lesion</strong></td><td><strong>(.*?)<", shown[str(lesion)])[1]
        own = logs.loc[lesion]
        assert float(end.replace("−", "-")) == pytest.approx(own[call] - own.drop(call).mean(), abs=0.011)
    assert "There are no similar lesions" in Path("explained.html").read_text(encoding="utf-8")


def test_a_training_picture_is_shown_only_while_it_is_the_same_picture(tmp_path, tiny_encoder, shared_cache):
    def first_neighbour():
        dermprobe.predict("run", "new.jpg", explain=True, cache=shared_cache)
        return re.findall(r"<figure>(.*?)<figcaption><strong>\w+</strong> (\w+)", sections("explained.html")["new"])[:1]

    clinic(tmp_path / "data", lesions=24, views=("clinical",))
    dermprobe.run("data", encoders=tiny_encoder, metadata="none", cache=shared_cache, out="run", **QUICK)
    shutil.copy("data/photos/shot003c.jpg", "new.jpg")
    assert [(shown[:4], lesion) for shown, lesion in first_neighbour()] == [("<img", "LES003")]
    picture(999).save("data/photos/shot003c.jpg")
    assert first_neighbour() == [("", "LES003")]
    shutil.rmtree("data")
    assert first_neighbour() == [("", "LES003")]
    Path("run/model/lesions.parquet").unlink()
    assert first_neighbour() == []


def test_the_page_never_overwrites(tmp_path):
    def explain(run):
        options = {"encoders": FIRST / "vectors.npz", "explain": True, "out": "new.csv"}
        dermprobe.predict(FIRST.with_name(run) / "run", FIRST / "table.csv", **options)
        return page.read_bytes()

    page = tmp_path / "new.explained.html"
    page.write_text("<title>My notes</title>")
    with pytest.raises(dermprobe.InputError, match="not an earlier output"):
        explain("1")
    assert page.read_text() == "<title>My notes</title>" and not Path("new.csv").exists()
    page.unlink()
    first = explain("1")
    assert explain("1") == first and not list(tmp_path.glob("*.kept-*"))
    assert explain("2") != first == Path("new.explained.kept-1.html").read_bytes()
