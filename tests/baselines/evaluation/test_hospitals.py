"""Hospitals, shortcuts, subgroups and test sets. The vectors are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.baselines.commands.common import load_cohort
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation.scoring import auroc_within
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import plan_sweep
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.baselines.training.refits import held_out_hospitals, hospital_folds
from dermprobe.baselines.training.scheduler import Fitter
from dermprobe.baselines.training.sweep import run_sweep
from dermprobe.features.cache.store import Store
from dermprobe.features.matrix.features import Features
from tests.helpers import flags, picture, planted

QUICK = {"encoders": "v.npz", "heads": "kernel", "resamples": 200, "folds": 3}


def study(sick_shares, size=80, signal=0.8, seed=0):
    """The vectors show the hospital plainly, and the label faintly."""
    random = np.random.default_rng(seed)
    hospital = np.arange(len(sick_shares)).repeat(size)
    sick = np.tile(np.arange(size), len(sick_shares)) < size * np.array(sick_shares)[hospital]
    vectors = random.normal(size=(len(sick), 8))
    vectors[:, 0] += signal * sick
    vectors[:, 1:4] += 4 * hospital[:, None]
    table = pd.DataFrame({"image": [f"{row:03}.png" for row in range(len(sick))], "label": sick * 1})
    table = table.assign(hospital=[f"H{own}" for own in hospital], patient_id=[f"P{row}" for row in table.index])
    np.savez("v.npz", image=list(table["image"]), vectors=vectors)
    table.assign(skin=np.where(table.index % 2, "dark", "light")).to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")


def figure(result, subgroup, metric="auroc", model="final"):
    return result.metrics.query("model == @model and subgroup == @subgroup and metric == @metric").iloc[0]


def first_screen(folder):
    return (folder / "report.html").read_text().partition("</header>")[0]


def test_a_hospital_that_nearly_gives_the_label_is_in_the_headline(capsys):
    study([0.1, 0.9], size=100)
    assert main(["run", "t.csv", *flags(QUICK)]) == 0
    result = dermprobe.Result("reports/t")
    honest = figure(result, "each hospital")["value"]
    assert figure(result, "all")["value"] > 0.87 > 0.8 > honest
    assert f"It may rest on the hospital; within one hospital, AUROC {honest:.3f}" in capsys.readouterr().out
    assert "may rest on the hospital" in first_screen(result.folder) and f"{honest:.3f}" in first_screen(result.folder)


@pytest.mark.parametrize(
    ("shortcut", "shares"),
    [("size and format", (0.05, 0.95)), ("camera", (0.05, 0.95)), ("border", (0.05, 0.95)), ("", (0.5, 0.5))],
)
def test_a_shortcut_is_found_in_the_pictures_where_no_hospital_is_named(shortcut, shares):
    table = study(shares)
    for row in table.itertuples():
        shown, tags, second = picture(row.Index), Image.Exif(), row.hospital == "H1"
        if second and shortcut in ("border", ""):
            shown.paste("black", (0, 0, 8, 48))
        tags[0x0110] = "Another camera" if second and shortcut in ("camera", "") else "One camera"
        shown.resize((60, 60) if second and shortcut in ("size and format", "") else shown.size).save(
            row.image, exif=tags
        )
    result = dermprobe.run("t.csv", hospital="none", **QUICK)
    assert not result.metrics["subgroup"].str.contains("hospital").any()
    assert ("may rest on" in first_screen(result.folder)) == bool(shortcut)
    assert shortcut in result.record["headline"]


@pytest.fixture(scope="module")
def balanced(tmp_path_factory):
    """Three hospitals, of which one has a single class, and a test set."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("balanced"))
        table = study([0.5, 0.5, 0, 0.5], signal=2.5)
        table[:240].drop(range(175, 240)).to_csv("t.csv", index=False)
        table[240:].to_csv("test.csv", index=False)
        options = {"test": "test.csv", "subgroups": "skin", "repeats": 2, "out": folder / "run"}
        return table.set_index(table["image"].str[:3]), dermprobe.run("t.csv", **options, **QUICK)


def test_figures_within_a_hospital_and_a_subgroup_are_scikit_learns(balanced):
    table, result = balanced
    answers = result.predictions["final"].set_index("lesion_id").join(table[["hospital", "skin"]])
    called = pd.read_csv(result.folder / "decisions.csv")["1"].to_numpy() > 0.5

    def auroc(rows):
        folds = [fold for _, fold in rows.groupby("fold")]
        within = [roc_auc_score(fold["label"], fold["1"]) for fold in folds]
        return np.average(within, weights=[(fold["label"] == "1").sum() for fold in folds])

    own = (answers["hospital"] == "H0").to_numpy()
    assert figure(result, "hospital=H0")["value"] == pytest.approx(auroc(answers[own]), abs=0.015)
    sensitivity = recall_score(answers["label"][own] == "1", called[own])
    assert figure(result, "hospital=H0", "sensitivity")["value"] == pytest.approx(sensitivity)
    logits = np.log(answers[["1"]][own] / answers[["0"]][own].to_numpy())
    slope = LogisticRegression(C=np.inf, tol=1e-8).fit(logits, answers["label"][own]).coef_.item()
    assert figure(result, "hospital=H0", "calibration_slope")["value"] == pytest.approx(slope, abs=0.01)
    gap = figure(result, "skin=dark", "auroc_minus_rest")
    assert gap["value"] == pytest.approx(figure(result, "skin=dark")["value"] - figure(result, "skin=light")["value"])
    assert gap["low"] < 0 < gap["high"]
    assert "skin" not in result.explanation().feature_names and "rest on" not in result.record["headline"]


def test_a_hospital_with_one_class_gets_what_that_defines(balanced):
    metrics = balanced[1].metrics
    for subgroup in ("hospital=H2", "held-out hospital=H2"):
        given = set(metrics[(metrics["model"] == "final") & (metrics["subgroup"] == subgroup)].dropna()["metric"])
        assert "specificity" in given and not given & {"auroc", "sensitivity", "macro_f1"}


def test_a_test_set_gets_the_whole_evaluation_and_leads(balanced):
    table, result = balanced
    answers = pd.read_csv(result.folder / "test_predictions.csv", dtype={"lesion_id": str}).set_index("lesion_id")
    labels, threshold = table["label"][answers.index], float(result.tables["thresholds"]["Threshold"].item())
    auroc, found = roc_auc_score(labels, answers["1"]), (answers["1"][labels == 1] >= threshold).sum()
    assert figure(result, "test")["value"] == pytest.approx(auroc)
    assert result.record["headline"].startswith(f"final on the test set: AUROC {auroc:.3f}")
    assert f"finds {found} of the 40" in first_screen(result.folder)
    assert result.tables["test-details"].set_index("Metric").loc["Sensitivity", "final"].endswith(f"; {found}/40)")
    assert set(result.metrics.query("subgroup == 'test'")["model"]) == set(result.predictions)
    assert {"test-comparisons", "test-confusion", "test-subgroups"} <= set(result.tables)
    assert (result.folder / "figures" / "test-calibration.svg").exists()


def test_a_repeat_is_the_run_with_the_next_seed(balanced, monkeypatch):
    result = balanced[1]
    monkeypatch.chdir(result.folder.parent)
    other = dermprobe.run("t.csv", seed=1, hospital="none", **QUICK)
    assert figure(result, "seed=1")["value"] == figure(other, "all")["value"] != figure(result, "all")["value"]


def test_the_tables_for_a_paper_add_up(balanced):
    tables = balanced[1].tables
    by_hospital = tables["by-hospital"].set_index(["Characteristic", "Value"])
    assert list(by_hospital.loc["class", "1"]) == ["40 (50.0%)", "40 (50.0%)", "0"]
    assert list(tables["by-class"].columns[2:]) == ["0, n = 95", "1, n = 80"]
    assert tables["tripod"].set_index("Item").loc["23b", "Answered in"] == "Hospitals and shortcuts"
    curve = tables["learning-curve"]
    assert list(curve["Training lesions"]) == ["15", "29", "59", "117"]
    assert curve["AUROC"].iloc[-1].startswith(f"{figure(balanced[1], 'all', model='kernel-all')['value']:.3f}")
    assert "175 lesions in cross-validation" in (balanced[1].folder / "figures" / "flow.svg").read_text()


def lesions_of(labels, groups):
    rows = np.arange(len(labels))
    return LabelledLesions(rows, pd.Index(rows), labels, groups, 0 * rows, ("a", "b", "c")[: labels.max() + 1])


def test_a_held_out_hospitals_labels_change_none_of_its_predictions(tmp_path):
    (values, blocks), labels = planted(90)
    features, hospitals = Features.split(values, blocks), pd.Series(list("xyz") * 30)
    plan = plan_sweep(blocks, ["kernel", "logistic"], 0)

    def fit(plan, labelled, folds):
        return run_sweep(plan, features, labelled, folds, Fitter(Store(tmp_path), 1))

    changed = np.where(hospitals == "x", (labels + 1) % 3, labels)
    first, second = (
        held_out_hospitals(plan, lesions_of(own, np.arange(90)), hospitals, fit, Options())[0]
        for own in (labels, changed)
    )
    for part in ("probabilities", "decisions"):
        is_same = (getattr(first, part) == getattr(second, part)).all(axis=1)
        np.testing.assert_array_equal(is_same, hospitals == "x")


def test_a_patient_is_never_on_both_sides_nor_a_lesion_of_unknown_hospital():
    groups, hospitals = np.arange(60) % 50, pd.Series(["x"] * 20 + [None] * 5 + ["y"] * 35)
    folds = hospital_folds(lesions_of(np.arange(60) % 2, groups), hospitals)
    assert list(folds["x"].training) == list(range(25, 50)) and list(folds["y"].training) == list(range(10, 20))


def test_the_auroc_within_hospitals_is_their_weighted_mean_and_its_interval_covers():
    """One hospital has few negatives and the other few positives, so those few decide the interval."""
    hospital = np.arange(200) // 100
    labels = (np.arange(200) % 100 < np.array([90, 20])[hospital]) * 1
    labelled, strata, covered = lesions_of(labels, np.arange(200)), np.column_stack([hospital] * 2), []
    for seed in range(150):
        scores = np.random.default_rng(seed).normal(labels + 3 * hospital)[:, None] * [-1, 1]
        found = auroc_within(
            Predictions("", "", scores, scores), labelled, strata, resample_counts(np.arange(200), 300, 0)
        )
        value, low, high = found.interval()
        covered.append(low < 0.7602 < high)  # Φ(1 / √2)
    each = [roc_auc_score(labels[hospital == own], scores[hospital == own, 1]) for own in (0, 1)]
    assert value == pytest.approx(np.average(each, weights=[90 * 10, 20 * 80]))
    assert np.mean(covered) >= 0.92


def test_where_hospitals_come_from():
    table = study([0.5, 0.5], size=12).assign(patient_id=np.arange(24) % 12)
    for name, part in table.groupby("hospital"):
        part.drop(columns="hospital").to_csv(f"{name}.csv", index=False)
    cohort = load_cohort(["H0.csv", "H1.csv"], settings_for("check", {}))
    assert list(cohort.lesions["hospital"]) == list(table["hospital"]) and cohort.lesions["group"].nunique() == 12
    apart = load_cohort(["H0.csv", "H1.csv"], settings_for("check", {"group": "hospital,patient_id"}))
    assert apart.lesions["patient"].nunique() == 24 and apart.metadata.empty
    Path("ham").mkdir()
    table = table.assign(image_id=table["image"], lesion_id=table.index, dx="nv", age=50, sex="", localization="")
    table.rename(columns={"hospital": "dataset"}).to_csv("ham/HAM10000_metadata.csv", index=False)
    assert list(load_cohort("ham", settings_for("check", {})).lesions["hospital"].unique()) == ["H0", "H1"]


def test_a_run_on_a_dataframe_records_none_of_its_rows_and_the_top_rule_lists_no_threshold():
    result = dermprobe.run(study([0.5], size=30), rule="top", **QUICK)
    assert "P29" not in (result.folder / "run.json").read_text() and "thresholds" not in result.tables
