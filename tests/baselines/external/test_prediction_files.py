"""Prediction files as papers publish them: with labels and calls beside the scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dermprobe
from dermprobe.baselines.commands.settings import Settings
from dermprobe.baselines.external.matching import match_external, read_files
from dermprobe.features.data import loading
from dermprobe.features.data.reading.request import Request

RANDOM = np.random.default_rng(0)
NAMES = [f"img{number:03d}.jpg" for number in range(60)]
SICK = np.arange(60) % 3 == 0
RISK = (0.25 + 0.3 * SICK + RANDOM.uniform(-0.24, 0.4, 60)).round(4)
CALLED = RISK > 0.5
NUMBERS, WORDS = ("0", "1"), ("benign", "malignant")


def write(header, classes):
    """A column's content follows from its name."""
    label, call = (np.array(classes)[marks.astype(int)] for marks in (SICK, CALLED))
    pd.DataFrame({"image": NAMES, "label": label}).to_csv("table.csv", index=False)
    contents = {
        "filename,File Name,case": NAMES,
        "true_label,y_true,diagnosis": label,
        "predicted_label,y_pred,call,Predicted Class,guess": call,
        "target,malignant": SICK * 1,
        "pred": CALLED * 1,
        "probability,output,1,probability_class_1,P(malignant)": RISK,
        "0,probability_class_0,P(benign),prob": 1 - RISK,
        "confidence": np.maximum(RISK, 1 - RISK),
        "score": 100 * RISK,
        "Unnamed: 0": range(60),
    }
    columns = {name: values for names, values in contents.items() for name in names.split(",")}
    pd.DataFrame({name: columns[name] for name in header.split(",")}).to_csv("paper.csv", index=False)


def read():
    settings = Settings()
    cohort = loading.load("table.csv", Request(), settings.cache)
    return match_external(cohort, read_files(["paper.csv"], cohort, None))[0]


def test_probabilities_are_scored_and_not_the_calls_beside_them():
    write("filename,true_label,predicted_label,probability", NUMBERS)
    result = dermprobe.evaluate("table.csv", "paper.csv", resamples=100)
    auroc = result.metrics.query("subgroup == 'all' and metric == 'auroc'").iloc[0]
    assert (auroc["value"], auroc["n"]) == (pytest.approx(roc_auc_score(SICK, RISK)), 60)


@pytest.mark.parametrize(
    ("header", "classes"),
    [
        ("filename,true_label,predicted_label,probability", WORDS),
        ("case,diagnosis,guess,output", NUMBERS),
        ("case,diagnosis,guess,output", WORDS),
        ("y_true,y_pred,probability,case", NUMBERS),
        ("Unnamed: 0,File Name,target,pred,output", WORDS),
        ("filename,malignant,probability", WORDS),
        ("case,0,1,call", NUMBERS),
        ("filename,true_label,predicted_label,probability_class_0,probability_class_1", NUMBERS),
        ("filename,Predicted Class,P(malignant),P(benign)", WORDS),
        ("filename,true_label,predicted_label,confidence", NUMBERS),
        ("filename,true_label,predicted_label,score", NUMBERS),
    ],
)
def test_every_row_gives_its_probability(header, classes):
    write(header, classes)
    np.testing.assert_allclose(read().scores[:, 1], RISK)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("filename,true_label,predicted_label,prob", "'prob' is lower where 'predicted_label' is positive"),
        ("filename,probability,output", "Name the columns after the classes"),
        ("filename,true_label", "Name the columns after the classes"),
    ],
)
def test_a_file_with_no_clear_score_is_refused(header, message):
    write(header, NUMBERS)
    with pytest.raises(dermprobe.InputError, match=message):
        read()


def test_calls_alone_are_not_passed_off_as_probabilities():
    write("filename,true_label,predicted_label", NUMBERS)
    assert "no probabilities" in read().about and list(read().scores[:, 1]) == list(CALLED)


def test_the_first_row_is_not_taken_for_a_missing_header():
    write("filename,probability", WORDS)
    expected = read().scores
    pd.read_csv("paper.csv").to_csv("paper.csv", header=False, index=False)
    np.testing.assert_allclose(read().scores, expected)
