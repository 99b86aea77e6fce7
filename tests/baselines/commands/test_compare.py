"""Saved runs side by side."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, recall_score, roc_auc_score

import dermprobe
from dermprobe.baselines.commands.cli import main
from tests.helpers import ROOT

ROWS = 240
RANDOM = np.random.default_rng(0)
SICK = np.arange(ROWS) % 3 == 0
TABLE = pd.DataFrame(
    {
        "image": [f"{row:03d}.jpg" for row in range(ROWS)],
        "patient_id": np.arange(ROWS) // 2,
        "label": np.where(SICK, "malignant", "benign"),
        "size": RANDOM.normal(10 + 1.2 * SICK),
        "good": 1 / (1 + np.exp(-RANDOM.normal(2 * SICK - 1))),
        "poor": RANDOM.uniform(size=ROWS),
    }
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The cache is gone by the time that they are compared."""
    folder = tmp_path_factory.mktemp("runs")
    TABLE.to_csv(folder / "table.csv", index=False)
    options = {"encoders": "none", "metadata": "size", "heads": "logistic", "folds": 3, "resamples": 100, "workers": 1}
    for name, rule in {"usual": None, "keen": "sensitivity"}.items():
        dermprobe.run(folder / "table.csv", out=folder / name, cache=folder / "cache", rule=rule, **options)
    shutil.rmtree(folder / "cache")
    return folder


def evaluated(out, table=TABLE, scores="good", **options):
    return dermprobe.evaluate(table, scores=scores, out=out, resamples=100, **options)


def called(folder):
    return pd.read_csv(Path(folder) / "decisions.csv")["malignant"].to_numpy() > 0.5


def test_each_run_keeps_its_own_figures_and_the_differences_are_paired(runs, capsys):
    assert main(["compare", str(runs / "usual"), str(runs / "keen"), "--out", "both"]) == 0
    result = dermprobe.Result("both")
    for name in ("usual", "keen"):
        own = pd.read_csv(runs / name / "metrics.csv").query("model == 'final' and subgroup == 'all'")
        shown = result.metrics.query("model == @name")
        np.testing.assert_array_equal(shown[["value", "low", "high"]], own[["value", "low", "high"]])
    usual, keen = called(runs / "usual"), called(runs / "keen")
    gaps = result.comparisons.set_index("metric")
    assert gaps["difference"].to_dict() == pytest.approx(
        {
            "auroc": 0,
            "sensitivity": recall_score(SICK, usual) - recall_score(SICK, keen),
            "specificity": recall_score(~SICK, ~usual) - recall_score(~SICK, ~keen),
            "macro_f1": f1_score(SICK, usual, average="macro") - f1_score(SICK, keen, average="macro"),
        }
    )
    assert result.tables["settings"].to_numpy().tolist() == [["--rule", "macro-f1", "sensitivity"]]
    assert result.record["notes"] == [] and "Lead of usual" in capsys.readouterr().out
    page = Path("both/report.html").read_text()
    assert "clearly better in Sensitivity" in page and "clearly worse in Specificity" in page


def test_the_interval_is_that_of_a_plain_bootstrap_of_patients():
    result = dermprobe.compare(evaluated("good"), evaluated("poor", scores="poor"), resamples=2000)
    good, poor = TABLE["good"].to_numpy(), TABLE["poor"].to_numpy()
    draws = np.arange(ROWS).reshape(-1, 2)[RANDOM.integers(ROWS // 2, size=(400, ROWS // 2))].reshape(400, -1)
    gaps = [roc_auc_score(SICK[rows], good[rows]) - roc_auc_score(SICK[rows], poor[rows]) for rows in draws]
    row = result.comparisons.set_index("metric").loc["auroc"]
    assert row["difference"] == pytest.approx(roc_auc_score(SICK, good) - roc_auc_score(SICK, poor))
    assert [row["low"], row["high"]] == pytest.approx(np.quantile(gaps, [0.025, 0.975]), abs=0.015)


def test_a_fitted_model_is_ranked_within_its_own_folds_beside_a_given_one(runs):
    result = dermprobe.compare([runs / "usual", evaluated("given", seed=1)])
    fitted, given = result.metrics.query("metric == 'auroc'")["value"]
    assert result.comparisons["difference"][0] == pytest.approx(fitted - given, abs=1e-7)
    assert "The folds of given differ" in result.record["notes"][0]


def test_only_lesions_that_all_have_with_one_label_are_compared():
    other = TABLE[40:].assign(label=TABLE["label"].mask(TABLE.index >= ROWS - 3, "malignant"))
    result = dermprobe.compare(evaluated("<b>whole"), evaluated("part", other, "poor"))
    shared = TABLE[40:].drop([ROWS - 2, ROWS - 1])
    rows = result.metrics.query("model == '<b>whole' and metric == 'auroc'").set_index("subgroup")
    assert rows["n"].to_dict() == {"all": ROWS, "shared": len(shared)}
    assert rows["value"]["shared"] == pytest.approx(roc_auc_score(shared["label"], shared["good"]))
    page = (result.folder / "report.html").read_text()
    assert "has 40 lesions that another run lacks" in page and "labels differ for 2 lesions" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": SICK * 1}, "has the classes benign, malignant"),
        ({"label": np.roll(TABLE["label"], 1)}, "The labels differ for 160 of the 240"),
        ({"image": "x" + TABLE["image"]}, "share no lesion id"),
    ],
)
def test_runs_of_different_questions_are_refused(runs, change, message):
    with pytest.raises(dermprobe.InputError, match=message):
        dermprobe.compare(runs / "usual", evaluated("other", TABLE.assign(**change)))


def test_saved_figures_that_the_predictions_do_not_give_are_pointed_out(runs):
    shutil.copytree(runs / "usual", "older")
    metrics = pd.read_csv("older/metrics.csv")
    metrics.assign(value=metrics["value"] - 0.01).to_csv("older/metrics.csv", index=False)
    result = dermprobe.compare(runs / "usual", "older")
    assert "predictions of older do not give" in result.record["notes"][0] and "shared" in result.tables


def test_no_run_and_no_earlier_comparison_is_written_over(runs):
    with pytest.raises(dermprobe.InputError, match="would replace the input"):
        dermprobe.compare(runs / "usual", runs / "keen", out=runs / "keen")
    first = dermprobe.compare(runs / "usual", runs / "keen")
    dermprobe.compare(runs / "usual", runs / "keen")
    assert not (first.folder / "earlier").exists()
    dermprobe.compare(runs / "keen", runs / "usual")
    pd.testing.assert_frame_equal(dermprobe.Result(first.folder / "earlier" / "1").comparisons, first.comparisons)


def test_folders_of_format_1_are_compared():
    for name in ("a", "b"):
        with zipfile.ZipFile(ROOT / "tests" / "formats" / "1" / "run-folder.zip") as archive:
            archive.extractall(name)
    folders = [path.parent for path in sorted(Path().rglob("run.json"))]
    result = dermprobe.compare(folders)
    assert (result.comparisons["difference"] == 0).all() and "settings" not in result.tables
