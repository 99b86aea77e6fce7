import pandas as pd
import pytest

from dermprobe.features.common.errors import InputError
from dermprobe.features.data import loading
from dermprobe.features.data.layouts import midas
from dermprobe.features.data.reading.request import Request
from tests.midas import release


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_every_trap_is_handled(tmp_path, suffix):
    release(tmp_path, suffix, with_images=True)
    cohort = loading.load(tmp_path, Request(), tmp_path)
    assert (len(cohort.lesions), cohort.lesions["group"].nunique()) == (48, 24)
    assert cohort.lesions["label"].value_counts().to_dict() == {"benign": 28, "malignant": 20}
    assert cohort.images["view"].value_counts().to_dict() == {"dermoscopic": 49, "15cm": 48, "30cm": 46}
    assert list(cohort.images["image"][cohort.images["path"].isna()]) == ["s-prd-1000.jpg"]
    assert list(cohort.metadata) == ["age", "fitzpatrick", "melanoma_history", "region", "length_mm", "width_mm"]
    assert cohort.metadata["length_mm"].isna().sum() == 2
    assert cohort.metadata["region"].value_counts().to_dict() == {"trunk": 25, "hand or foot": 23}
    assert cohort.subgroups["size"].value_counts().to_dict() == {"large": 38, "small": 8}
    assert cohort.subgroups["fitzpatrick"].value_counts().to_dict() == {"I-II": 24, "III-VI": 24}
    assert [len(item.names) for item in cohort.exclusions] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("task", "counts"),
    [
        ("melanoma", {"other": 40, "melanoma": 8}),
        ("melanocytic", {"other": 24, "melanoma": 8}),
        ("3-class", {"benign": 24, "malignant": 24}),
        ("7-class", {"nv": 24, "bcc": 12, "mel": 8, "akiec": 4}),
        ("9-class", {"benign melanocytic": 24, "malignant epidermal": 16, "malignant melanocytic": 8}),
        ("11-class", {"NV": 24, "BCC": 12, "MEL": 8, "AKIEC": 4}),
    ],
)
def test_each_task(tmp_path, task, counts):
    release(tmp_path, ".csv")
    assert loading.load(tmp_path, Request(task=task), tmp_path).lesions["label"].value_counts().to_dict() == counts


def test_a_users_mapping_replaces_ours(tmp_path):
    release(tmp_path, ".csv")
    ours = midas.LABELS.read_text()
    (tmp_path / "midas_labels.csv").write_text(ours.replace("10-malignant-ak,benign", "10-malignant-ak,malignant"))
    assert (loading.load(tmp_path, Request(), tmp_path).lesions["label"] == "malignant").sum() == 24
    (tmp_path / "midas_labels.csv").write_text(ours.replace("malignant- bcc", "something else"))
    with pytest.raises(InputError, match="'malignant- bcc' is not in the label mapping"):
        loading.load(tmp_path, Request(), tmp_path)


def test_a_patient_number_with_a_decimal_point_divides_no_lesion(tmp_path):
    release(tmp_path, ".csv")
    expected = loading.load(tmp_path, Request(), tmp_path).lesions
    table = pd.read_csv(tmp_path / "release_midas.csv", dtype=str, keep_default_na=False)
    table.loc[::2, "midas_record_id"] += ".0"
    table.to_csv(tmp_path / "release_midas.csv", index=False)
    pd.testing.assert_frame_equal(loading.load(tmp_path, Request(), tmp_path).lesions, expected)
