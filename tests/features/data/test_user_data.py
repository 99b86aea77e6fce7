import shutil

import numpy as np
import pandas as pd
import pytest

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.data import loading
from dermprobe.features.data.cohort import is_dermoscopic
from dermprobe.features.data.inspection import inspect_images, refuse_heavy_loss
from dermprobe.features.data.reading.part import view_name
from dermprobe.features.data.reading.request import Request
from tests.helpers import clinic, picture


@pytest.fixture
def table(tmp_path):
    return clinic(tmp_path, lesions=12)


@pytest.fixture
def load(tmp_path):
    def load(table, **request):
        table.to_csv(tmp_path / "table.csv", index=False)
        return loading.load(tmp_path / "table.csv", Request(**request), tmp_path / "cache")

    return load


def reasons(cohort):
    return {item.reason: item.names for item in cohort.exclusions}


def test_the_usual_columns_need_no_flag_and_metadata_is_an_allow_list(table, load):
    cohort = load(table)
    assert (cohort.classes, cohort.views, cohort.grouped_by) == (
        ("benign", "malignant"),
        ["clinical", "dermoscopic"],
        "patient",
    )
    assert list(cohort.lesions.loc["LES003", ["group", "label"]]) == ["PAT001", "malignant"]
    assert cohort.metadata.empty
    assert list(load(table, metadata=("Age", "site")).metadata.loc["LES003"]) == [31.5, "leg"]


@pytest.mark.parametrize(
    "retype",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(image=table["image"].str.removesuffix(".jpg")),
        lambda table: table.assign(image=table["image"].str.upper()),
        lambda table: table.assign(image="photos\\" + table["image"]),
        lambda table: table.assign(image="C:\\Users\\me\\photos\\" + table["image"]),
        lambda table: table.assign(view=table["view"].replace({"dermoscopic": "Dermoscopy"})),
        lambda table: table.assign(
            **{name: table[name].mask(table.index == 5, table[name].str.swapcase()) for name in ("label", "patient_id")}
        ),
        lambda table: table.rename(columns={"lesion_id": "Lesion ID", "patient_id": "PatientID", "image": "file"}),
        lambda table: pd.concat([table, table.head(2)]),
    ],
)
def test_ways_of_typing_give_the_same_cohort(table, load, retype):
    clean, typed = load(table), load(retype(table))
    pd.testing.assert_frame_equal(typed.lesions, clean.lesions)
    pd.testing.assert_frame_equal(typed.images.drop(columns="image"), clean.images.drop(columns="image"))


def test_one_image_column_for_each_view(table, load):
    wide = table.pivot(index=["lesion_id", "patient_id", "label"], columns="view", values="image").reset_index()
    with pytest.raises(InputError, match="--image 'clinical,dermoscopic'"):
        load(wide)
    wide.loc[0, "clinical"] = "n/a"
    cohort = load(wide, image=("clinical", "dermoscopic"))
    pd.testing.assert_frame_equal(cohort.images, load(table.iloc[1:]).images)


@pytest.mark.parametrize("header", ["Patient", "Subject No.", "MRN", "pat_id", "case_number", "Patient #", "patientNr"])
def test_an_unnamed_patient_column_stops_the_run(table, load, header):
    renamed = table.rename(columns={"patient_id": header})
    with pytest.raises(InputError, match="looks like a patient id"):
        load(renamed)
    assert load(renamed, group=header).lesions["group"].nunique() == 6
    assert load(renamed, group="none").lesions["group"].nunique() == 12


def test_lesions_numbered_within_patients(table, load):
    table["lesion_id"] = table.index // 2 % 2
    with pytest.raises(InputError, match="several patients"):
        load(table)
    assert len(load(table, lesion=("patient_id", "lesion_id")).lesions) == 12


def test_contradictions_are_named_and_not_guessed(table, load):
    table.loc[0, "label"], table.loc[2, "age"] = "benign", 99
    table["sex"] = np.where(table.index % 4 < 2, "female", "male")
    cohort = load(table, metadata=("age", "sex"))
    assert reasons(cohort)["its rows disagree on the label"] == ("LES000",)
    assert np.isnan(cohort.metadata.loc["LES001", "age"])
    assert list(cohort.metadata) == ["age"]


def test_the_label_cannot_be_a_feature(table, load):
    with pytest.raises(InputError, match="is the label"):
        load(table, metadata=("Label",))


def test_a_name_that_fits_two_different_files_is_refused(table, load, tmp_path):
    (tmp_path / "other").mkdir()
    picture(99).save(tmp_path / "other" / table["image"][0])
    with pytest.raises(InputError, match="fits several files"):
        load(table)


def test_class_folders_with_a_split_and_hidden_files(tmp_path):
    for number, place in enumerate(["train/mel", "train/NV", "train/nv ", "test/mel"]):
        (tmp_path / "data" / place).mkdir(parents=True)
        picture(number).save(tmp_path / "data" / place / "1.png")
        (tmp_path / "data" / place / "._1.png").write_bytes(b"")
    cohort = loading.load(tmp_path / "data", Request(), tmp_path)
    assert cohort.classes == ("NV", "mel")
    assert cohort.lesions["label"].tolist() == ["mel", "NV", "mel", "NV"]
    assert cohort.lesions["test"].tolist() == [True, False, False, False]


def test_identical_images_join_groups_in_chains(table, load, tmp_path):
    photos = tmp_path / "photos"
    shutil.copy(photos / "shot000c.jpg", photos / "shot004c.jpg")
    shutil.copy(photos / "shot005d.jpg", photos / "shot011c.jpg")
    groups = inspect_images(load(table), Store(tmp_path / "cache"), True).lesions["group"]
    assert list(groups.index[groups == "PAT000"]) == ["LES000", "LES001", "LES004", "LES005", "LES010", "LES011"]
    assert groups.nunique() == 4


def test_a_test_lesion_whose_patient_is_in_training_is_not_scored(table, load, tmp_path):
    table["split"] = np.where(table["lesion_id"] >= "LES009", "Test", "train")
    cohort = inspect_images(load(table), Store(tmp_path / "cache"), True)
    assert list(cohort.lesions.index[cohort.lesions["test"]]) == ["LES010", "LES011"]
    assert list(reasons(cohort).values()) == [("LES009",)]


def test_a_patient_is_recognised_in_an_external_set_however_it_is_typed(table, load, tmp_path):
    table.iloc[:18].replace({"PAT000": "12"}).to_csv("training.csv", index=False)
    table.iloc[18:].replace({"PAT004": "pat004", "PAT005": "12.0"}).to_csv("external.csv", index=False)
    cohort = loading.load("training.csv", Request(), tmp_path / "cache", tmp_path / "external.csv")
    assert cohort.lesions["test"].sum() == 3
    assert not inspect_images(cohort, Store(tmp_path / "cache"), True).lesions["test"].any()


def test_a_few_missing_images_are_named_and_many_stop_the_run(table, load, tmp_path):
    (tmp_path / "photos" / "shot001c.jpg").unlink()
    cohort = inspect_images(load(table), Store(tmp_path / "cache"), True)
    refuse_heavy_loss(cohort)
    assert reasons(cohort) == {"the file was not found": ("shot001c.jpg",)}
    assert len(cohort.lesions) == 12
    (tmp_path / "photos" / "shot002c.jpg").unlink()
    with pytest.raises(InputError, match="2 of the 24 images"):
        refuse_heavy_loss(inspect_images(load(table), Store(tmp_path / "cache"), True))


@pytest.mark.parametrize("header", ["Dermoscopy photo", "derm_image", "Polarised dermatoscopic", "dscope2", "Derm"])
def test_a_dermoscopic_view_is_known_under_a_users_own_name(header):
    assert is_dermoscopic(view_name(header))
    assert not any(is_dermoscopic(view_name(other)) for other in ("Dermatology photo", "Non-dermoscopic", "epiderm"))


def test_a_table_with_no_label_column_names_the_flag(tmp_path):
    clinic(tmp_path, lesions=2).rename(columns={"label": "Histology"}).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match="Give --label .*Histology"):
        loading.load("table.csv", Request(), tmp_path)
