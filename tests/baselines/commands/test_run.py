"""Whole commands on a user's own folder."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.features.common.checksums import sha256
from dermprobe.features.data.layouts.demo import draw_demo
from tests.helpers import ROOT, clinic, flags, picture

WATCHED = """
import sys
def watch(event, arguments):
    starts_torch = event == "subprocess.Popen" and "dermprobe.features.parallel.worker" in str(arguments[1])
    if starts_torch or event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError(event)
sys.addaudithook(watch)
from dermprobe.baselines.commands.cli import main
status = main(sys.argv[1:])
sys.exit(status or "torch" in sys.modules)
"""


def test_the_run_folder_is_whole_and_its_files_agree(clinic_run):
    folder = clinic_run[2].folder
    assert {"report.html", "cases.html", "run.json", "figures", "model"} <= {path.name for path in folder.iterdir()}
    metrics = pd.read_csv(folder / "metrics.csv")
    assert list(metrics) == ["model", "task", "subgroup", "metric", "value", "low", "high", "n"]
    expected = {"logistic-all", "lightgbm-all", "xgboost-all", "kernel-metadata", "kernel-clinical"}
    assert expected <= set(metrics["model"])
    final = metrics.query("model == 'final' and subgroup == 'all'").set_index("metric")["value"]
    predictions, decisions = (
        pd.read_csv(folder / "predictions" / "final.csv"),
        pd.read_csv(folder / "decisions.csv", index_col=0),
    )
    assert list(predictions) == ["lesion_id", "group", "fold", "label", "benign", "malignant"]
    assert (predictions.groupby("group")["fold"].nunique() == 1).all()
    assert (
        final["auroc"] == pytest.approx(roc_auc_score(predictions["label"], predictions["malignant"]))
        and final["auroc"] > 0.9
    )
    assert final["macro_f1"] == pytest.approx(
        f1_score(pd.get_dummies(predictions["label"]), decisions > 0.5, average="macro")
    )
    assert list(pd.read_csv(folder / "submission.csv")["lesion_id"]) == [f"LES{number:03d}" for number in range(48, 56)]
    explanation = clinic_run[2].explanation()[:, :, "malignant"]
    log_odds = np.log(predictions["malignant"] / predictions["benign"])
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), log_odds, atol=0.01)


def test_moved_and_reordered_data_gives_the_same_run_with_no_torch_and_no_connection(clinic_run, tmp_path):
    data, options, first = clinic_run
    moved = shutil.copytree(data, tmp_path / "moved")
    pd.read_csv(moved / "table.csv").sample(frac=1, random_state=0).to_csv(moved / "table.csv", index=False)
    subprocess.run(
        [sys.executable, "-c", WATCHED, "run", moved, "--out", "again", *flags(options)],
        check=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    record = json.loads((tmp_path / "again" / "run.json").read_text())
    assert (record["embedded_images"], record["fitted_models"]) == (0, [])
    assert (tmp_path / "again" / "metrics.csv").read_bytes() == (first.folder / "metrics.csv").read_bytes()


def test_an_unchanged_run_is_kept_and_any_change_is_not(tmp_path):
    table = clinic(tmp_path, lesions=24, views=("clinical",))
    theirs = table[["image"]].assign(score=np.linspace(0, 1, 24))
    theirs.to_csv("theirs.csv", index=False)
    np.savez("own.npz", image=table["image"].to_numpy(str), vectors=np.eye(24))
    options = {"encoders": "own.npz", "heads": "kernel", "folds": 2, "resamples": 100, "predictions": "theirs.csv"}
    first = dermprobe.run("table.csv", out="out", **options)
    record = tmp_path / "out" / "run.json"
    written = record.stat().st_mtime_ns
    subprocess.run([sys.executable, ROOT / "run_all.py", "table.csv", "--out", "out", *flags(options)], check=True)
    pd.testing.assert_frame_equal(dermprobe.run("table.csv", out="out", **options).metrics, first.metrics)
    assert record.stat().st_mtime_ns == written

    changes = [
        lambda: table.replace({"patient_id": {"PAT001": "PAT000"}}).to_csv("table.csv", index=False),
        lambda: np.savez("own.npz", image=table["image"].to_numpy(str), vectors=np.eye(24)[::-1]),
        lambda: theirs.assign(score=1 - theirs["score"]).to_csv("theirs.csv", index=False),
        lambda: options.update(rule="sensitivity"),
        (tmp_path / "out" / "figures" / "roc.svg").unlink,
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dermprobe.baselines.commands.run._compute", lambda *_, **__: 1 / 0)
        saved, before = (
            {name: (tmp_path / name).read_bytes() for name in ("table.csv", "own.npz", "theirs.csv")},
            {**options},
        )
        for change in changes:
            dermprobe.run("table.csv", out="out", **options)
            change()
            with pytest.raises(ZeroDivisionError):
                dermprobe.run("table.csv", out="out", **options)
            options = {**before}
            for name, content in saved.items():
                (tmp_path / name).write_bytes(content)


def test_predict_from_a_copied_run_and_an_empty_cache_matches_the_run(clinic_run, tmp_path):
    data, _, result = clinic_run
    copy = shutil.copytree(result.folder, tmp_path / "copy")
    assert main(["predict", str(copy), str(data), "--out", "new.csv", "--cache", "empty"]) == 0
    own = pd.read_csv(result.folder / "test_predictions.csv", index_col=0)
    pd.testing.assert_frame_equal(pd.read_csv("new.csv", index_col=0).loc[own.index, own.columns], own, atol=1e-4)
    shifted = dermprobe.predict(copy, data, challenge=True, cache="empty")
    pd.testing.assert_frame_equal(
        shifted.loc[own.index], pd.read_csv(result.folder / "submission.csv", index_col=0), atol=1e-3
    )


def test_predict_copes_with_gaps_and_flags_a_strange_picture(clinic_run, tmp_path, capsys):
    data, options, result = clinic_run
    picture(0, colour=(0, 255, 40)).save("lawn.jpg")
    known = data / "photos" / "shot000d.jpg"
    (tmp_path / "new.csv").write_text(
        f"image,lesion_id,view,site\n{known},known,dermoscopic,elbow\nlawn.jpg,lawn,clinical,arm\n"
    )
    table = dermprobe.predict(result.folder, "new.csv", cache=options["cache"])
    assert table.loc["known", "malignant"] > 0.5
    assert table.attrs["unlike_training"] == ["lawn"]
    assert "Predicting without: age" in capsys.readouterr().err
    with pytest.raises(dermprobe.InputError, match="Give --view"):
        dermprobe.predict(result.folder, known, cache=options["cache"])
    alone = dermprobe.predict(result.folder, known, view="dermoscopy", cache=options["cache"])
    np.testing.assert_allclose(alone["malignant"], table.loc["known", "malignant"], atol=1e-4)


def test_a_screening_model_calls_by_its_threshold_and_not_by_its_top_class(capsys):
    random = np.random.default_rng(0)
    sick = random.uniform(size=900) < 0.2
    table = pd.DataFrame({"image": [f"{n:03d}.jpg" for n in range(900)], "size": random.normal(1.2 * sick)})
    table.assign(label=np.where(sick, "malignant", "benign"))[:400].to_csv("train.csv", index=False)
    table[400:].to_csv("new.csv", index=False)
    options = {"encoders": "none", "metadata": "size", "heads": "logistic", "folds": 2, "resamples": 100}
    dermprobe.run("train.csv", rule="sensitivity", sensitivity=0.9, out="run", **options)
    for extra in (["--out", "called.csv"], ["--challenge"]):
        assert main(["predict", "run", "new.csv", *extra]) == 0
        shown = re.findall(r"\d{3} +(benign|malignant)", capsys.readouterr().out)
        called = pd.read_csv("called.csv")
        assert shown == list(called["call"][:20]) != list(called[["benign", "malignant"]].idxmax(axis=1)[:20])
    assert list(called) == ["lesion_id", "benign", "malignant", "call", "unsure"]
    assert (called["call"] == "malignant")[sick[400:]].mean() == pytest.approx(0.9, abs=0.07)
    assert (called["malignant"] > 0.5)[sick[400:]].mean() < 0.5


def test_predict_refuses_data_with_none_of_the_models_inputs(tmp_path):
    options = {"encoders": "none", "metadata": "none", "heads": "logistic", "folds": 2, "resamples": 100}
    result = dermprobe.run(draw_demo(tmp_path / "milk", training=24, test=1), **options)
    picture(0).save("one.jpg")
    with pytest.raises(dermprobe.InputError, match="none of the model's inputs"):
        dermprobe.predict(result.folder, "one.jpg", view="dermoscopic")


def test_a_model_that_holds_foreign_code_or_a_later_format_is_refused(clinic_run, tmp_path):
    data, options, result = clinic_run
    copy = shutil.copytree(result.folder, tmp_path / "copy")
    member, card = copy / "model" / "member-0.safetensors", copy / "model" / "model.json"
    original, honest_card = member.read_bytes(), card.read_text()
    for foreign in (original.replace(b'"KernelHead"', b'"os.getcwdb"'), pickle.dumps(os.getcwd)):
        member.write_bytes(foreign)
        for text, message in {
            honest_card: "altered",
            honest_card.replace(sha256(original), sha256(foreign)): "does not write",
        }.items():
            card.write_text(text)
            with pytest.raises(dermprobe.InputError, match=message):
                dermprobe.predict(copy, data, cache=options["cache"])
    (copy / "model" / "model.json").write_text('{"format": 99}')
    with pytest.raises(dermprobe.InputError, match="Upgrade"):
        dermprobe.predict(copy, data, cache=options["cache"])


def test_a_truncated_image_is_named_and_the_others_keep_their_vectors(clinic_run, tmp_path, capsys):
    data, options, _ = clinic_run
    options = {name: options[name] for name in ("encoders", "cache")}
    copy = shutil.copytree(data, tmp_path / "copy")
    (copy / "photos" / "shot005c.jpg").write_bytes((copy / "photos" / "shot005c.jpg").read_bytes()[:700])
    whole, damaged = dermprobe.embed(data, **options), dermprobe.embed(copy, **options)
    assert "shot005c.jpg" in capsys.readouterr().err
    pd.testing.assert_frame_equal(damaged.dropna(), whole.drop("shot005c.jpg"))
    assert dermprobe.check(copy, **options)["exclusions"].iloc[-1].tolist() == [
        "images",
        "it is damaged",
        1,
        "shot005c.jpg",
    ]


def test_exported_vectors_come_back_as_an_encoder_with_an_external_test_set(clinic_run, tmp_path):
    data, options, _ = clinic_run
    vectors = dermprobe.embed(data, export="own.npz", encoders=options["encoders"], cache=options["cache"])
    with np.load("own.npz") as file:
        assert list(file["image"]) == list(vectors.index)
        np.testing.assert_array_equal(file["timm:tiny.lesion.02"], vectors["timm:tiny.lesion.02"])
    table = pd.read_csv(data / "table.csv").dropna()
    table.iloc[:68].to_csv("train.csv", index=False)
    table.iloc[68:].to_csv("test.csv", index=False)
    result = dermprobe.run(
        "train.csv", test="test.csv", encoders="own.npz", heads=[("mine", LogisticRegression())], folds=2, resamples=100
    )
    on_test = result.metrics.query("subgroup == 'test' and metric == 'auroc'").iloc[0]
    assert on_test["n"] == 14 and on_test["value"] > 0.9
    assert "mine-all" in result.predictions


def test_an_earlier_runs_final_joins_a_sweep_under_another_name(clinic_run):
    data, _, earlier = clinic_run
    options = {"encoders": "none", "metadata": "age", "heads": "logistic", "folds": 2, "resamples": 100}
    result = dermprobe.run(data, predictions=earlier.folder / "predictions" / "final.csv", **options)
    np.testing.assert_allclose(
        result.predictions["given-final"]["malignant"], earlier.predictions["final"]["malignant"], atol=1e-6
    )
    assert result.comparisons.set_index("model").loc["given-final", "high"] < 0


def test_the_embedder_serves_a_pipeline_from_the_cache(clinic_run):
    data, options, _ = clinic_run
    wide = pd.read_csv(data / "table.csv").dropna().pivot(index=["lesion_id", "label"], columns="view", values="image")
    paths, labels = wide.map(lambda name: data / "photos" / name), wide.index.get_level_values("label")
    model = make_pipeline(dermprobe.Embedder(options["encoders"], options["cache"]), dermprobe.KernelHead())
    assert model.fit(paths[:36], labels[:36]).score(paths[36:], labels[36:]) > 0.9


def test_pruning_drops_fits_and_keeps_vectors(clinic_run, tmp_path):
    cache = shutil.copytree(clinic_run[1]["cache"], tmp_path / "copy")
    before, after = (
        dermprobe.cache(action, cache=cache).set_index("content")["entries"] for action in ("info", "prune")
    )
    assert before["fitted folds"] > after["fitted folds"] == 0
    assert after.filter(like="vectors").sum() == before.filter(like="vectors").sum() >= 112


def drop_a_column(folder):
    path = folder / "MILK10k_Training_Metadata.csv"
    pd.read_csv(path).drop(columns="image_type").to_csv(path, index=False)


@pytest.mark.parametrize(
    ("spoil", "arguments", "message"),
    [
        (shutil.rmtree, [], "milk does not exist"),
        (
            lambda folder: (folder / "MILK10k_Training_GroundTruth.csv").unlink(),
            [],
            "lacks the table MILK10k_Training_GroundTruth.csv",
        ),
        (drop_a_column, [], "MILK10k_Training_Metadata.csv has no column 'image_type'"),
        (None, ["--encoders", "dinov2s"], "Did you mean 'dinov2-s'"),
        (None, ["--heads", "lgbm"], "Unknown head 'lgbm'"),
        (None, ["--task", "malign"], "Did you mean 'malignant'"),
        (None, ["--folds", "one"], "--folds cannot be 'one'"),
        (None, ["--out", "milk/SYNTHETIC.txt"], "Cannot write to"),
        (
            lambda folder: (folder / "c.toml").write_text("fold = 3"),
            ["--config", "milk/c.toml"],
            "Did you mean 'folds'",
        ),
    ],
)
def test_bad_input_gives_one_message_and_status_2(tmp_path, capsys, spoil, arguments, message):
    folder = draw_demo(tmp_path / "milk", training=12, test=1)
    if spoil:
        spoil(folder)
    assert main(["run", "milk", *arguments]) == 2
    assert re.fullmatch(f"Error: .*{re.escape(message)}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "reports").exists()


def test_check_names_leaks_without_loading_a_model(tmp_path):
    table = clinic(tmp_path, lesions=90, views=("clinical",))
    table = table.assign(
        biopsied=table["label"].map({"benign": "no", "malignant": "yes"}),
        depth=table["age"].where(table["label"] == "malignant"),
    )
    table.to_csv("table.csv", index=False)
    shutil.copy("photos/shot000c.jpg", "photos/shot004c.jpg")
    (tmp_path / "c.toml").write_text('metadata = ["biopsied", "depth", "site"]\nfolds = 50\nseed = 1')
    failed = (
        dermprobe.check(".", config="c.toml", folds=3, encoders="none")["checks"]
        .query("not passed")
        .set_index("name")["message"]
    )
    names = ["Identical images under two labels", "Copies kept together", "A column that all but gives the label"]
    assert list(failed.index) == names
    assert "biopsied, whether depth is blank." in failed.iloc[2]


def test_a_users_folds_are_kept_unless_they_divide_a_patient(tmp_path):
    table = clinic(tmp_path, lesions=24, views=("clinical",))
    options = {"encoders": "none", "metadata": "age", "heads": "logistic", "resamples": 100, "split": "fold"}
    table.assign(fold=table.index // 12).to_csv("table.csv", index=False)
    assert list(dermprobe.run(".", **options).predictions["final"]["fold"]) == [0] * 12 + [1] * 12
    table.assign(fold=table.index % 2).to_csv("table.csv", index=False)
    with pytest.raises(dermprobe.InputError, match="PAT000.*in several folds"):
        dermprobe.run("table.csv", **options)
