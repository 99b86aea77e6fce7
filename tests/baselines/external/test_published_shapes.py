"""Each shape of file that papers publish, against scikit-learn on the same numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.baselines.runs import files

ROWS = 90
IMAGES = [f"img{number:03d}.jpg" for number in range(ROWS)]
# Not in alphabetical order, and with the positive class first, so that a guess at the numbering would be wrong.
NAMES = {2: np.array(["melanoma", "nevus"]), 3: np.array(["nevus", "bcc", "melanoma"])}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(files, "draw_figures", lambda *_: {})


def model(classes, seed=0):
    labels = np.arange(ROWS) % 4 % classes
    logits = np.random.default_rng(seed).normal(0, 1.5, (ROWS, classes)) + 1.5 * np.eye(classes)[labels]
    return labels, logits.round(6)


def numbered(prefix, values):
    return {f"{prefix}{number}": column for number, column in enumerate(values.T)}


def shapes(classes):
    labels, logits = model(classes)
    probabilities, calls, names = softmax(logits, axis=1), logits.argmax(axis=1), NAMES[classes]
    start = {"filename": IMAGES, "true_label": labels}
    called = start | {"predicted_label": calls}
    each = {
        "probabilities": called | numbered("probability_class_", probabilities),
        "with more": called | numbered("prob", probabilities) | numbered("log_prob", logits) | {"confidence": 0.5},
        "logits": start | numbered("logit_", logits) | {"logit_best": logits.max(axis=1)},
        "bare logits": start | numbered("", logits),
        "log probabilities": start | numbered("output_", np.log(probabilities)),
        "percentages": start | numbered("class_", 100 * probabilities),
        "percent signs": start | numbered("p_", np.char.add((100 * probabilities).astype(str), "%")),
        "named calls": {"image": IMAGES, "y_true": names[labels], "y_pred": names[calls]}
        | numbered("prob_", probabilities),
        "named columns": called | dict(zip(names, probabilities.T, strict=True)),
        "calls": called,
    }
    if classes == 2:
        each["one logit"] = called | {"output": logits[:, 1] - logits[:, 0]}
        each["one percentage"] = called | {"probability": 100 * probabilities[:, 1]}
    return each


def reference(labels, scores):
    calls, classes = scores.argmax(axis=1), scores.shape[1]
    auroc = roc_auc_score(labels, scores[:, 1]) if classes == 2 else roc_auc_score(labels, scores, multi_class="ovr")
    return pytest.approx([f1_score(labels, calls, average="macro"), balanced_accuracy_score(labels, calls), auroc])


def figures(result, name=None):
    rows = result.metrics.query("subgroup == 'all'").set_index(["model", "metric"])["value"]
    return list(rows[name or result.record["featured"][0]][["macro_f1", "balanced_accuracy", "auroc"]])


def write(path, columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def evaluate(*arguments, **options):
    return dermprobe.evaluate(*arguments, rule="top", resamples=100, **options)


def table(classes):
    return write("table.csv", {"image": IMAGES, "label": NAMES[classes][model(classes)[0]]})


@pytest.mark.parametrize("is_own_data", [True, False])
@pytest.mark.parametrize(("classes", "shape"), [(classes, shape) for classes in (2, 3) for shape in shapes(classes)])
def test_the_top_rule_gives_scikit_learns_figures(classes, shape, is_own_data):
    labels, logits = model(classes)
    write("paper.csv", shapes(classes)[shape])
    result = evaluate("paper.csv") if is_own_data else evaluate(table(classes), "paper.csv")
    scores = np.eye(classes)[logits.argmax(axis=1)] if shape == "calls" else softmax(logits, axis=1)
    assert figures(result) == reference(labels, scores)
    assert ("log_loss" in set(result.metrics["metric"])) == (shape != "calls")


def test_a_class_may_be_named_like_a_score():
    labels, logits = model(3)
    names, probabilities = np.array(["benign", "low risk", "high risk"]), softmax(logits, axis=1)
    columns = {"image": IMAGES, "label": names[labels], "max_prob": probabilities.max(axis=1)}
    frame = pd.DataFrame(columns | dict(zip(names, probabilities.T, strict=True)))
    assert figures(evaluate(frame)) == reference(labels, probabilities)


def test_one_score_for_many_classes_is_said_to_be_unused(capsys):
    evaluate(pd.DataFrame(shapes(3)["calls"] | {"confidence": 0.7}))
    assert "since confidence cannot score 3 classes" in capsys.readouterr().err


def test_files_of_one_name_are_all_scored_under_their_folders_names():
    places = {"vit/a": 1, "vit/b": 2, "cnn/a": 3}
    for place, seed in places.items():
        labels, logits = model(3, seed)
        write(f"{place}/out/test.csv", {"filename": IMAGES, "true_label": labels} | numbered("logit_", logits))
    assert main(["evaluate", *(f"{place}/out/test.csv" for place in places), "--rule", "top", "--out", "all"]) == 0
    for place, seed in places.items():
        expected = reference(labels, softmax(model(3, seed)[1], axis=1))
        assert figures(dermprobe.Result("all"), f"{place.replace('/', '-')}-test") == expected


def test_pictures_of_one_name_are_told_apart_by_their_folders():
    labels, logits = model(3)
    paths = [f"batch{row % 3}/{row // 3}.jpg" for row in range(ROWS)]
    write("table.csv", {"image": [f"photos/{path}" for path in paths], "label": labels})
    write("paper.csv", {"path": [f"/home/author/data/{path}" for path in paths]} | numbered("logit_", logits))
    assert figures(evaluate("table.csv", "paper.csv")) == reference(labels, softmax(logits, axis=1))


def test_rows_need_no_names_but_a_repeated_name_is_not_guessed_at():
    labels, logits = model(3)
    frame = pd.DataFrame({"y_true": labels} | numbered("logit_", logits))
    expected = reference(labels, softmax(logits, axis=1))
    assert figures(evaluate(frame)) == expected
    write("paper.csv", frame.assign(filename=IMAGES[:45] * 2))
    with pytest.raises(dermprobe.InputError, match="row 47.*--image none"):
        evaluate("paper.csv")
    assert figures(evaluate("paper.csv", image="none")) == expected


def test_calling_a_class_that_no_lesion_has_is_a_mistake():
    labels, logits = model(3)
    frame = pd.DataFrame({"filename": IMAGES, "true_label": labels} | numbered("logit_", logits))[labels < 2]
    calls = logits[labels < 2].argmax(axis=1)
    expected = f1_score(frame["true_label"], calls, labels=[0, 1], average="macro")
    assert figures(evaluate(frame))[0] == pytest.approx(expected) and 2 in calls


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", ["logits", "calls"])
def test_numbers_that_nothing_explains_need_a_mapping(classes, shape):
    labels, logits = model(classes)
    data = write("table.csv", {"image": IMAGES, "label": np.array(["melanoma", "nevus", "bcc"])[labels]})
    write("paper.csv", pd.DataFrame(shapes(classes)[shape]).drop(columns="true_label"))
    with pytest.raises(dermprobe.InputError, match="--mapping"):
        evaluate(data, "paper.csv")
    write("map.csv", {"column": range(classes), "class": ["melanoma", "nevus", "bcc"][:classes]})
    accuracy = figures(evaluate(data, "paper.csv", mapping="map.csv"))[1]
    assert accuracy == pytest.approx(balanced_accuracy_score(labels, logits.argmax(axis=1)))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"melanoma": 0.5, "nevus": ""}, "'nevus' is empty"),
        ({"score": np.arange(ROWS) % 5 + 1}, "logit or percent in the header"),
        ({"score": np.r_[[-1] * 20, np.linspace(0, 1, ROWS - 20)]}, "'-1.0' is not a score"),
        ({"score": np.r_[55, np.linspace(0, 1, ROWS - 1)]}, "'55.0' is not a score"),
        ({"score": np.log(np.linspace(0.1, 0.9, ROWS))}, "logit or percent in the header"),
        ({"true_label": model(2)[0], "probability": np.linspace(0, 1, ROWS)}, "Name the columns after the classes"),
        (dict.fromkeys(["p_melanoma", "p_nevus", "score_melanoma", "score_nevus"], 0.5), "several sets of scores"),
    ],
)
def test_an_ambiguous_file_is_refused(columns, message):
    with pytest.raises(dermprobe.InputError, match=message):
        evaluate(table(2), write("paper.csv", {"image": IMAGES} | columns))


def test_a_table_of_lesions_is_not_taken_for_predictions():
    write("table.csv", {"image": IMAGES, "label": model(2)[0], "age": np.linspace(20.5, 80.5, ROWS)})
    with pytest.raises(dermprobe.InputError, match="nothing to evaluate"):
        evaluate("table.csv")
