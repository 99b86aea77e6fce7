"""What a notebook needs: a DataFrame as DATA, and results that show themselves."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dermprobe
from dermprobe.baselines.runs.notebook import first_screen
from dermprobe.features.data import loading
from dermprobe.features.data.reading.request import Request
from tests.helpers import clinic


@pytest.mark.parametrize("folder", ["", "clinic/photos/"])
def test_a_data_frame_is_read_as_its_file_is(tmp_path, folder):
    table = clinic(tmp_path / "clinic", lesions=12)
    table = table.assign(
        age=table["age"].astype("Float64").mask(table.index < 2), site=table["site"].astype("category")
    )
    table.to_csv("clinic/table.csv", index=False)
    frame = table.assign(image=folder + table["image"]).set_index("lesion_id")
    request = Request(metadata=("age", "site"))
    ours, theirs = (loading.load(data, request, Path("cache")) for data in (frame, "clinic/table.csv"))
    pd.testing.assert_frame_equal(ours.lesions, theirs.lesions)
    pd.testing.assert_frame_equal(ours.metadata, theirs.metadata)
    assert list(ours.images["path"]) == list(theirs.images["path"]) and not ours.exclusions


def test_a_fault_in_a_data_frame_is_named_by_its_index():
    frame = pd.DataFrame({"image": ["a.jpg", "b.jpg"], "label": "x", "risk": [0.5, 7]}, index=[10, 20])
    with pytest.raises(dermprobe.InputError, match="DataFrame, index 20, column 'risk'"):
        dermprobe.evaluate(frame, scores="risk")


def test_a_run_on_a_data_frame_calls_the_top_class_and_shows_itself():
    random = np.random.default_rng(0)
    labels = random.choice(3, 150, p=[0.6, 0.3, 0.1])
    images = [f"{row}.jpg" for row in range(150)]
    frame = pd.DataFrame({"image": images, "label": labels, "size": random.normal(labels)})
    options = {"encoders": "none", "metadata": "size", "heads": "logistic", "folds": 2, "resamples": 100, "workers": 1}
    result = dermprobe.run(frame, rule="top", **options)
    probabilities = result.predictions["final"][["0", "1", "2"]].to_numpy()
    np.testing.assert_array_equal(result.decisions > 0.5, np.eye(3)[probabilities.argmax(axis=1)])
    predicted = dermprobe.predict(result.folder, frame)
    assert list(predicted["call"]) == list(predicted[["0", "1", "2"]].idxmax(axis=1))
    assert result.figures["roc"].svg == (result.folder / "figures" / "roc.svg").read_bytes()
    assert re.findall(r"<(\w+)", result._repr_html_() + result.figures["roc"]._repr_html_()) == ["iframe", "img"]


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ('<style>p {}</style><header id="summary"><h2>"First"</h2></header>', "<p>Second</p>"),
        ("<style>p {}</style><h1>An older report</h1><p>First</p>", "<nav>Second</nav><h2>Second</h2>"),
    ],
)
def test_the_first_screen_comes_with_its_styles_and_without_the_rest(first, rest):
    shown = html.unescape(re.search('srcdoc="([^"]*)"', first_screen(first + rest))[1])
    assert shown.startswith(first) and "Second" not in shown
