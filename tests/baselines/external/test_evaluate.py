"""Other models' predictions, and the MIDAS analyses."""

import re

import numpy as np
import pandas as pd
import pytest

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.baselines.commands.settings import Settings
from dermprobe.baselines.external.deciding import external_ensembles, external_predictions
from dermprobe.baselines.external.matching import match_external, read_files
from dermprobe.baselines.report.figures import draw_figures
from dermprobe.baselines.runs import files
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.baselines.training.options import Options
from dermprobe.features.data import loading
from dermprobe.features.data.layouts.milk10k import CLASSES, SEVEN
from dermprobe.features.data.reading.request import Request
from tests.helpers import SHARED, clinic, needs_shared
from tests.midas import release


def values(result, model):
    return result.metrics.query("model == @model and subgroup == 'all'").set_index("metric")["value"]


@pytest.fixture
def table(tmp_path):
    table = release(tmp_path / "midas", ".csv")
    return table.assign(sick=table["midas_path"].isin(["malignant- bcc", "malignant- melanoma"]))


def judged(files, task="malignant", **options):
    """The external models, and each model's answers by name."""
    settings = Settings(**options)
    cohort = loading.load("midas", Request(task=task), settings.cache)
    truth, externals = (
        training_lesions(cohort, 3, 0),
        match_external(cohort, read_files(files, cohort, settings.mapping)),
    )
    models = external_predictions(externals, truth, settings.options, settings.threshold)
    models += external_ensembles(externals, truth, settings.options, settings.mix)
    return externals, truth, {model.name: model for model in models}


def write_adae(table):
    scores = 0.2 + 0.3 * table["sick"] + 0.4 * np.random.default_rng(0).uniform(size=len(table))
    names = table["midas_file_name"].str.replace(".jpg", "_cropped")
    pd.DataFrame({"image_name": [*names, "stranger"], "target": [*scores, 0.5]}).to_csv("adae.csv", index=False)


def write_modelderm(table):
    lines = [table["midas_file_name"][0]]
    for name in table["midas_file_name"][3:]:  # It finds nothing in the first lesion's images.
        lines += [f"{name},0,1,1,9,9,0.3,Basal cell carcinoma", f"{name},0,1,1,9,9,0.5,Actinic keratosis"]
        lines += [f"{name},0,1,1,9,9,0.2,Melanocytic nevus", f"{name},1,2,2,5,5,0.1,Malignant melanoma"]
    with open("modelderm.csv", "w") as file:
        file.write("\n".join(lines))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_midas_runs_end_to_end_with_the_known_counts_and_clinician_figures(
    tmp_path, tiny_encoder, shared_cache, suffix, monkeypatch
):
    table = release(tmp_path / "midas", suffix, with_images=True)
    write_adae(table.assign(sick=table["midas_path"] == "malignant- bcc"))
    drawn = []
    monkeypatch.setattr(files, "draw_figures", lambda *given: drawn.append(given[0]) or draw_figures(*given))
    result = dermprobe.run(
        "midas",
        encoders=tiny_encoder,
        cache=shared_cache,
        heads="kernel",
        folds=3,
        resamples=100,
        predictions="adae.csv",
    )
    assert result.tables["sizes"].iloc[0].tolist() == ["training", "24", "48", "48", "142"]
    shown = ["sensitivity", "specificity", "accuracy"]
    assert list(values(result, "dermatologists-top1")[shown]) == pytest.approx([15 / 20, 21 / 28, 36 / 48])
    assert list(values(result, "dermatologists-top3")[shown]) == pytest.approx([18 / 20, 21 / 28, 39 / 48])
    assert drawn[0].curves.clinicians["dermatologists-top1"] == (7 / 28, 15 / 20)
    risks = {name: table["malignant"] for name, table in result.predictions.items()}
    views = [risks[f"kernel-{view}"] for view in ("dermoscopic", "15cm", "30cm")]
    np.testing.assert_allclose(risks["ensemble-a"], sum(views) / 3, atol=1e-6)
    np.testing.assert_allclose(risks["ensemble-b"], views[0] / 2 + views[1] / 4 + views[2] / 4, atol=1e-6)
    assert {"ensemble-c", "adae", "stack-with-others"} <= risks.keys()
    assert {"size=large", "fitzpatrick=I-II", "melanoma_history=yes"} <= set(result.metrics["subgroup"])
    assert "too small to judge" in (result.folder / "report.html").read_text()


def test_adae_and_modelderm_follow_their_own_rules_and_ensemble_by_view(table):
    write_adae(table)
    write_modelderm(table)
    externals, truth, models = judged(("adae.csv", "modelderm.csv"), mix="adae=3,modelderm=1")
    assert list(externals[0].tally.values()) == ["adae", 147, 4, 94, 0, 48, 0]
    assert (externals[1].tally["lesions answered"], externals[1].tally["lesions left out"]) == (47, 1)
    adae, both = models["adae"].probabilities[:, 1], models["modelderm"].answered
    assert models["modelderm"].probabilities[both, 1] == pytest.approx(0.3 + 0.2 * 0.5)
    assert (models["adae"].decisions[truth.labels == 1, 1] > 0.5).mean() >= 0.85
    three_views = both & ~truth.ids.str.startswith("9-")
    for name, share in {"ensemble-a": 1 / 3, "ensemble-b": 1 / 2, "mix": 3 / 4}.items():
        assert models[name].probabilities[three_views, 1] == pytest.approx(
            share * adae[three_views] + (1 - share) * 0.4
        )
        assert models[name].probabilities[~both, 1] == pytest.approx(adae[~both])
    fixed = judged(("adae.csv",), threshold="0.55")[2]["adae"]
    assert ((fixed.decisions[:, 1] > 0.5) == (adae >= 0.55)).all()


def test_changing_held_out_labels_changes_no_threshold_or_ensemble_for_them(table):
    write_adae(table)
    pd.DataFrame({"file": table["midas_file_name"], "risk": np.linspace(0, 1, len(table))}).to_csv(
        "other.csv", index=False
    )
    externals, truth, before = judged(("adae.csv", "other.csv"))
    held_out = truth.folds == 0
    truth.labels[held_out] = 1 - truth.labels[held_out]
    for model in external_predictions(externals, truth, Options(), {}) + external_ensembles(
        externals, truth, Options(), {}
    ):
        np.testing.assert_array_equal(model.decisions[held_out], before[model.name].decisions[held_out])


def test_hci_calls_its_top_class_and_leaves_out_other_diagnoses(table):
    table.loc[table["midas_record_id"] == 12, "midas_path"] = "benign-other"
    table.to_csv("midas/release_midas.csv")
    scores = pd.DataFrame([[0.2, 0.2, 0.05, 0.05, 0.2, 0.25, 0.05]] * len(table), columns=SEVEN)
    scores.set_axis(table["midas_file_name"]).rename_axis("image").to_csv("hci.csv")
    model = judged(("hci.csv",))[2]["hci"]
    assert model.answered.sum() == 46
    assert model.probabilities[model.answered, 1] == pytest.approx(0.6)
    assert not (model.decisions[:, 1] > 0.5).any()


def test_deepderms_classes_and_a_users_mapping_are_summed(table):
    fine = {
        "benign dermal": 0.1,
        "benign melanocytic": 0.2,
        "malignant epidermal": 0.25,
        "cutaneous lymphoma": 0.15,
        "inflammatory": 0.3,
    }
    pd.DataFrame(fine, index=table["midas_file_name"]).to_csv("deepderm.csv")
    model = judged(("deepderm.csv",), "3-class")[2]["deepderm"]
    np.testing.assert_allclose(model.probabilities, [[0.3, 0.4, 0.3]] * 48)
    assert (model.decisions.argmax(axis=1) == 1).all()
    pd.DataFrame({"column": list(fine), "class": ["other", "melanoma", "other", "other", "other"]}).to_csv(
        "map.csv", index=False
    )
    assert judged(("deepderm.csv",), "melanoma", mapping="map.csv")[2]["deepderm"].probabilities[:, 1] == pytest.approx(
        0.2
    )


def test_an_isic_submission_is_cut_at_a_half(table):
    ids = judged((), "11-class")[1].ids
    pd.DataFrame(dict.fromkeys(CLASSES, 0.5) | {"NV": 0.6, "BCC": 0.51}, index=ids).to_csv("entry.csv")
    result = dermprobe.evaluate("midas", "entry.csv", task="11-class", resamples=100)
    assert values(result, "entry")["macro_f1"] == pytest.approx((48 / 72 + 24 / 60) / 4)
    # No image was read, so copies are unknown.
    assert "never divide a patient." in (result.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        ("image,risk\nx,0.5", "malignant", "No row of own matches"),
        ("image,risk\ns-prd-1000,55", "malignant", "row 2, column 'risk': '55' is not a score"),
        ("image,risk\ns-prd-1000,0.5", "7-class", "Choose a yes/no --task"),
        ("image,benign\ns-prd-1000,0.5", "malignant", "Name the columns after the classes"),
        ("image,a,b\ns-prd-1000,0.5,0.5", "malignant", "pass --mapping"),
    ],
)
def test_unusable_predictions_say_why(table, tmp_path, text, task, message):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(dermprobe.InputError, match=message):
        judged(("own.csv",), task)


@needs_shared
def test_the_adae_table_gives_the_reference_values_without_images(tmp_path):
    path = SHARED / "reference" / "adae-lesion-size-2020.csv"
    assert (
        main(
            [
                "evaluate",
                str(path),
                "--image",
                "image_name",
                "--label",
                "target",
                "--scores",
                "adae_score,crowd_score",
                "--out",
                "out",
            ]
        )
        == 0
    )
    metrics = pd.read_csv("out/metrics.csv").query("subgroup == 'all'").set_index(["model", "metric"])
    assert list(metrics.loc[("adae_score", "auroc_delong"), ["value", "low", "high"]]) == pytest.approx(
        [0.809585, 0.766552, 0.852618], abs=1e-6
    )
    assert metrics.loc[("ensemble-a", "auroc"), "value"] == pytest.approx(0.772232, abs=1e-6)
    assert metrics.loc[("ensemble-c", "auroc"), "value"] > 0.78
    page = (tmp_path / "out" / "report.html").read_text()
    for shown in (
        "0.703 <small>(0.657 to 0.749)",
        "5.521",
        "0.420",
        "0.069",
        "0.867",
        "0.618",
        "−0.239",
        "0.0114345",
        "0.053",
        "0.037",
    ):
        assert shown in page


def test_two_runs_files_are_named_after_their_folders_and_their_difference_is_printed(tmp_path, capsys):
    table = clinic(tmp_path, lesions=24, views=("clinical",))
    for name, scores in {"good": table["label"] == "malignant", "blind": 0.5}.items():
        (tmp_path / name / "predictions").mkdir(parents=True)
        table[["image"]].assign(score=scores * 1.0).to_csv(f"{name}/predictions/final.csv", index=False)
    assert main(["evaluate", "table.csv", "good/predictions/final.csv", "blind/predictions/final.csv"]) == 0
    assert re.search(r"Lead of good-final.*blind-final +AUROC +0.500 \(0.325 to 0.578\)", capsys.readouterr().out, re.S)
    alone = dermprobe.evaluate("table.csv", "good/predictions/final.csv", resamples=100)
    assert alone.comparisons.empty and "difference" in alone.comparisons
