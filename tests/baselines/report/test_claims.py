"""The report claims only what the data supports, and gives nobody away."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import dermprobe
from dermprobe.baselines.commands.common import load_cohort
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.methods import evaluation_methods
from dermprobe.baselines.explain import audits
from dermprobe.baselines.training.labels import training_lesions
from tests.helpers import clinic

QUICK = {"encoders": "none", "heads": "kernel", "resamples": 100}


def figures(result, model, subgroup="all"):
    return result.metrics.query("model == @model and subgroup == @subgroup").set_index("metric")


def evaluated(labels, scores, patients=None):
    table = pd.DataFrame({"label": labels, "risk": scores}).rename_axis("image")
    table.assign(patient_id=table.index if patients is None else patients).to_csv("table.csv")
    return dermprobe.evaluate("table.csv", scores="risk", threshold="0.5")


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Sixty patients with two lesions each, in folds that differ in prevalence. Only `depth` tells the class."""
    folder, random = tmp_path_factory.mktemp("uneven"), np.random.default_rng(0)
    table = clinic(folder, lesions=120, views=("clinical",))
    patient = table.index // 2
    table["fold"] = patient % 3
    table["label"] = np.where(patient // 3 < 3 + 5 * table["fold"], "malignant", "benign")
    table["depth"] = (table["label"] == "malignant") + random.normal(0, 0.7, 120)
    table["born"] = (pd.Timestamp("1950-01-01") + pd.to_timedelta(patient * 97, "D")).strftime("%Y-%m-%d")
    table["job"] = np.where(patient == 7, "astronaut", np.where(table.index % 2, "farmer", "teacher"))
    table["chart"] = 731_457 + 1013 * patient
    table.to_csv(folder / "table.csv", index=False)
    options = {"metadata": "depth,born,job,chart", "split": "fold", "out": folder / "run", "cache": folder / "cache"}
    return table, dermprobe.run(folder, **options, **QUICK)


def test_guessing_scores_a_half_whatever_the_folds_prevalence(uneven):
    table, result = uneven
    guessing = figures(result, "prevalence")["value"]
    assert guessing["auroc"] == 0.5
    assert guessing["average_precision"] == pytest.approx((table["label"] == "malignant").mean())


@pytest.mark.parametrize("subgroup", ["all", "job=farmer"])
def test_a_cross_validated_auroc_compares_lesions_of_one_fold(uneven, subgroup):
    table, result = uneven
    answers = result.predictions["final"][(table["job"] == "farmer") | (subgroup == "all")]
    folds = [fold for _, fold in answers.groupby("fold")]
    within = [roc_auc_score(fold["label"], fold["malignant"]) for fold in folds]
    expected = np.average(within, weights=[(fold["label"] == "malignant").sum() for fold in folds])
    assert figures(result, "final", subgroup).loc["auroc", "value"] == pytest.approx(expected, abs=0.015)
    assert roc_auc_score(answers["label"], answers["malignant"]) < expected - 0.03


def test_guessing_scores_a_half_for_every_class_and_is_compared_on_auroc(tmp_path):
    table = clinic(tmp_path, lesions=60, views=("clinical",)).drop(columns="patient_id")
    table.assign(fold=table.index // 30, label=list("a" * 18 + "b" * 8 + "c" * 10 + "a" * 6 + "b" * 18)).to_csv(
        "table.csv", index=False
    )
    result = dermprobe.run("table.csv", metadata="site", split="fold", **QUICK)
    assert list(figures(result, "prevalence").filter(like="auroc", axis=0)["value"]) == [0.5] * 4
    assert result.comparisons.set_index("model").loc["prevalence", "metric"] == "auroc"


def test_the_report_holds_no_value_that_points_to_one_person(uneven):
    table, result = uneven
    shared = [result.folder / "report.html", *result.folder.glob("figures/*.svg"), *result.folder.glob("tables/*")]
    text = "".join(path.read_text() for path in shared)
    assert "farmer" in (result.folder / "figures" / "shap-dependence.svg").read_text()
    assert [value for value in {*table["born"], "astronaut"} if value in text] == []
    cohort = result.tables["cohort"].set_index(["Characteristic", "Value"])["Training"]
    assert cohort["job", "rare values"] == "2 (1.7%)"
    assert cohort["chart", "median (quartiles)"] == "761000 (746000 to 776000)"


def test_dates_are_hidden_where_patients_are_unknown_and_have_many_lesions(tmp_path):
    table = clinic(tmp_path, lesions=60, views=("clinical",)).drop(columns="patient_id")
    table.assign(born=[f"{lesion // 6 + 1} may 1950" for lesion in range(60)]).to_csv("table.csv", index=False)
    result = dermprobe.run("table.csv", metadata="born", folds=2, **QUICK)
    assert "may 1950" not in (result.folder / "report.html").read_text()


@pytest.mark.parametrize(("found", "per_patient"), [(12, 1), (11, 1), (12, 5)])
def test_a_sensitivity_at_the_edge_has_about_wilsons_interval_for_its_patients(found, per_patient):
    patients = np.arange(40).repeat(per_patient)
    result = evaluated((patients < 12) * 1, np.where(patients < found, 0.9, 0.1), patients)
    wilson = binomtest(found, 12).proportion_ci(method="wilson")
    own = figures(result, "risk")
    assert list(own.loc["sensitivity", ["low", "high"]]) == pytest.approx(list(wilson), abs=0.025)
    assert (own.loc[["auroc", "specificity", "ppv", "macro_f1"], "low"] < 0.93).all()
    assert "auroc_delong" not in own.index


def test_three_positive_patients_are_too_few_for_a_figure_or_a_verdict(tmp_path):
    table = clinic(tmp_path, lesions=60, views=("clinical",))
    table.assign(label=np.where(table.index < 6, "malignant", "benign")).to_csv("table.csv", index=False)
    result = dermprobe.run("table.csv", metadata="age", folds=3, **QUICK)
    page = (result.folder / "report.html").read_text()
    assert "Too few patients to say" in page and "Too few patients to compare it with" in page
    assert not re.search("learly (better|worse|different)", page)
    assert set(result.tables["models"]["AUROC"]) == set(result.tables["comparisons"]["Lead of final"]) == {"too few"}
    assert not (result.folder / "figures" / "roc.svg").exists()


def test_the_audits_count_patients_not_lesions():
    def p_value(patients):
        groups = np.arange(60) % patients
        low, high = (pd.DataFrame({"ruler": groups + shift}, groups) for shift in (0, 0.3 * patients))
        return list(audits._differences(high, low)["p"])

    assert p_value(60)[0] < 0.001 and p_value(6)[0] > 0.05 and p_value(3) == []


@pytest.mark.parametrize(
    ("with_id", "options", "unit"),
    [(24, {}, "patients"), (0, {}, "lesions"), (6, {}, "groups"), (24, {"group": "clinic"}, "groups")],
)
def test_only_patients_are_called_patients(tmp_path, with_id, options, unit):
    table = clinic(tmp_path, lesions=24, views=("clinical",))
    table["patient_id"] = table["patient_id"].where(table.index >= 24 - with_id)
    table.assign(clinic=table.index // 2 % 8).to_csv("table.csv", index=False)
    settings = settings_for("evaluate", options)
    cohort = load_cohort("table.csv", settings)
    methods = evaluation_methods(cohort, training_lesions(cohort, 2, 0), ["theirs"], settings)
    assert f"resamples of {unit}," in methods
    assert ("may come from one patient" in methods) == (with_id < 24)
    assert list(description.sizes(cohort).get("patients", [])) == [12] * (with_id == 24)
