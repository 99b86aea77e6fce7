import shutil

import pandas as pd
import pytest

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.data import loading
from dermprobe.features.data.inspection import inspect_images
from dermprobe.features.data.layouts.demo import draw_demo
from dermprobe.features.data.reading.request import Request
from tests.helpers import SHARED, needs_shared


def load(path, **request):
    return loading.load(path, Request(**request), path / "unused")


@pytest.fixture
def milk(tmp_path):
    return draw_demo(tmp_path / "milk", training=8, test=2)


def test_the_archive_layout_gives_what_the_challenge_layout_does(milk):
    challenge = load(milk)
    (milk / "supplements").mkdir()
    (milk / "MILK10k_Training_Metadata.csv").rename(milk / "supplements" / "training_input.csv")
    truth = (milk / "MILK10k_Training_GroundTruth.csv").rename(milk / "supplements" / "training_gt.csv")
    truth.write_text(truth.read_text().replace(".0", ""))
    (milk / "metadata.csv").write_text("isic_id,attribution,diagnosis_1\nx,y,Benign\n")
    archive = load(milk)
    for part in ("lesions", "images", "metadata"):
        pd.testing.assert_frame_equal(getattr(archive, part), getattr(challenge, part))


def test_images_are_found_in_a_doubled_folder_and_the_test_table_may_lack_its_images(milk, tmp_path):
    shutil.move(milk / "images", milk / "X_Input" / "X_Input")
    for path in milk.rglob("SYNTHETIC_00[89]_*"):
        path.unlink()
    cohort = inspect_images(load(milk), Store(tmp_path / "cache"), needs_images=True)
    assert cohort.images["digest"].notna().sum() == 16
    assert cohort.exclusions[0].names == ("SYNTHETIC_008", "SYNTHETIC_009")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda truth: truth.iloc[1:], "SYNTHETIC_000' has no row in MILK10k_Training_GroundTruth"),
        (lambda truth: truth.assign(VASC=1), "exactly one class"),
        (lambda truth: truth.drop(columns="DF"), "no column 'DF'"),
    ],
)
def test_faulty_ground_truth_is_refused(milk, edit, message):
    path = milk / "MILK10k_Training_GroundTruth.csv"
    edit(pd.read_csv(path)).to_csv(path, index=False)
    with pytest.raises(InputError, match=message):
        load(milk)


def test_isic_2020_is_grouped_by_patient(tmp_path):
    (tmp_path / "ISIC_2020_Training_GroundTruth.csv").write_text(
        "image_name,patient_id,sex,age_approx,anatom_site_general_challenge,diagnosis,benign_malignant,target\n"
        "ISIC_1,IP_1,male,45,torso,unknown,benign,0\nISIC_2,IP_1,male,45,,melanoma,malignant,1\n"
    )
    cohort = load(tmp_path)
    assert cohort.lesions[["group", "label"]].to_numpy().tolist() == [["IP_1", "other"], ["IP_1", "melanoma"]]
    assert list(cohort.metadata) == ["age_approx", "sex", "anatom_site_general_challenge"]


def test_isic_2018_takes_its_lesion_groupings(tmp_path):
    (tmp_path / "ISIC2018_Task3_Training_GroundTruth.csv").write_text("image,MEL,NV\nA,1.0,0.0\nB,1.0,0.0\nC,0.0,1.0\n")
    (tmp_path / "ISIC2018_Task3_Training_LesionGroupings.csv").write_text(
        "image,lesion_id,diagnosis_confirm_type\nC,H2,x\nA,H1,y\nB,H1,y\n"
    )
    cohort = load(tmp_path)
    assert cohort.lesions["label"].to_dict() == {"H1": "MEL", "H2": "NV"}
    assert cohort.metadata.empty


@needs_shared
def test_the_complete_milk10k_tables_give_the_published_counts():
    cohort = load(SHARED / "milk10k-tables")
    assert cohort.lesions["label"].value_counts().sort_index().tolist() == [
        303,
        2522,
        44,
        544,
        52,
        50,
        9,
        450,
        746,
        473,
        47,
    ]
    training = cohort.metadata[~cohort.lesions["test"]]
    assert training.isna().sum().to_dict() == {"age_approx": 20, "sex": 0, "skin_tone_class": 0, "site": 31}
    assert (cohort.lesions["test"].sum(), len(cohort.concepts)) == (479, 7)
    malignant = load(SHARED / "milk10k-tables", task="malignant").lesions["label"] == "malignant"
    assert malignant.sum() == 2522 + 9 + 450 + 473 + 180


@needs_shared
@pytest.mark.parametrize(
    ("path", "images", "features"),
    [
        ("ham10000", 10015, ["age", "sex", "localization"]),
        ("pad-ufes-20", 2298, ["age", "region", "itch", "grew", "hurt", "changed", "bleed", "elevation"]),
        ("isic-2019", 1000, ["age_approx", "sex", "anatom_site_general"]),
        ("isic-archive/ham10000-metadata.csv", 1000, ["age_approx", "sex", "anatom_site_1"]),
        ("isic-archive/milk10k-metadata.csv", 1000, ["age_approx", "sex", "anatom_site_general"]),
        ("isic-archive/older-schema-metadata.csv", 1000, ["age_approx", "sex", "anatom_site_general"]),
    ],
)
def test_every_real_table_loads_with_no_leaking_feature(path, images, features):
    cohort = load(SHARED / "other-tables" / path)
    assert (len(cohort.images), list(cohort.metadata)) == (images, features)
    assert cohort.lesions["label"].nunique() > 2
    assert len(cohort.lesions) == 7470 or path != "ham10000"
