"""Data sets in the shapes in which people keep them. Each has 12 lesions of 6 patients, half of them melanomas."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dermprobe.baselines.commands.common import load_cohort
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation.checks import data_checks
from dermprobe.features.common.errors import InputError
from dermprobe.features.data.pictures.images import decode
from tests.helpers import encoded, picture

ROWS = pd.DataFrame({"id": [f"IMG_{row:02}" for row in range(12)], "label": ["melanoma", "nevus"] * 6})
ROWS = ROWS.assign(image=ROWS["id"] + ".png", patient_id=[f"P{row // 2}" for row in range(12)], target=[1, 0] * 6)
ROWS = ROWS.assign(split=["train"] * 8 + ["test"] * 4, age=np.arange(12) // 2 + 40, seed=range(12))


def place(name):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save(pattern="images/{image}", rows=ROWS):
    for row in rows.to_dict("records"):
        picture(row["seed"]).save(place(pattern.format(**row)))
    return rows


def write(rows, columns, name="table.csv"):
    rows[columns.split()].to_csv(place(name), index=False)


def load(data="data", **options):
    return load_cohort(data, settings_for("check", options))


def left_out(cohort):
    return {item.reason: item.names for item in cohort.exclusions}


def failed(cohort):
    return " ".join(check.message for check in data_checks(cohort, 2) if not check.passed)


def assert_right(cohort, test=0, groups=6):
    """Each picture is with its own label, whatever the two are now called."""
    seeds = {picture(seed).tobytes(): seed for seed in range(12)}
    found = [seeds[decode(Path(path).read_bytes()).tobytes()] for path in cohort.images["path"]]
    assert sorted(found) == list(range(12))
    lesions = cohort.lesions.loc[cohort.images["lesion_id"]].set_axis(found).sort_index()
    assert list(lesions["label"].isin(["melanoma", "MEL", "malignant", "1"])) == [True, False] * 6
    assert list(lesions["test"]) == [False] * (12 - test) + [True] * test
    assert lesions["group"].nunique() == groups


@pytest.mark.parametrize(
    ("pattern", "test"),
    [
        ("unzipped/v2/{label}/{image}", 0),
        ("{label}/images/{image}", 0),
        ("set/{split}/images/{label}/{image}", 4),
        ("{label}/{split}/{image}", 4),
        ("{split}_data/{label}/{image}", 4),
    ],
)
def test_class_folders_at_any_depth(pattern, test):
    save(pattern)
    place("README.txt").write_text('Some "prose, with\ncommas, and, quotes')
    cohort = load()
    assert_right(cohort, test, groups=12)
    assert not cohort.exclusions


def test_a_folder_for_each_patient_within_the_classes():
    save("{label}/{id}/{image}")
    save("{label}/{id}/second.png", ROWS.assign(seed=ROWS["seed"] + 20))
    assert load().lesions["group"].nunique() == 12
    assert load(group="none").lesions["group"].nunique() == 24


@pytest.mark.parametrize("pattern", ["masks/{image}", "{label}/{id}_segmentation.png", "{label}/{id}_lesion.bmp"])
def test_masks_are_not_lesions(pattern):
    save("{label}/{image}")
    for row in ROWS.to_dict("records"):
        picture(row["seed"]).convert("1").save(place(pattern.format(**row)))
    cohort = load()
    assert_right(cohort, groups=12)
    assert len(left_out(cohort)["a mask or another companion of a picture"]) == 12


def test_a_mask_does_not_stand_in_for_a_missing_picture():
    write(save(rows=ROWS.iloc[1:]).pipe(lambda _: save("masks/{image}")), "id label")
    assert list(load().images["path"].isna()) == [True] + [False] * 11


@pytest.mark.parametrize(
    ("pattern", "table"),
    [("{split}/{label}/{image}", "{}/labels.csv"), ("{split}/{image}", "{}.csv"), ("all/{image}", "x/y/{}_set.tsv")],
)
def test_a_table_for_each_split_even_where_file_names_repeat(pattern, table):
    rows = ROWS if pattern.startswith("all") else ROWS.assign(image=[f"{row % 8}.png" for row in range(12)])
    for split, part in save(pattern, rows).groupby("split"):
        write(part, "image label patient_id", table.format(split))
    write(rows.assign(label="nevus"), "image label", "sample_submission.csv")
    cohort = load()
    assert_right(cohort, test=4)
    assert left_out(cohort) == {"a table that was not used": ("sample_submission.csv",)}
    assert not load(split="none").lesions["test"].any()


def test_a_sheet_for_each_split():
    with pd.ExcelWriter(place("book.xlsx")) as book:
        for split, part in save().groupby("split"):
            part[["image", "label", "patient_id"]].to_excel(book, sheet_name=split.title(), index=False)
    assert_right(load("data/book.xlsx"), test=4)


def test_tables_of_labels_of_pictures_and_of_patients_are_joined():
    write(save(), "id label", "labels.csv")
    write(ROWS[::-1], "image patient_id", "pictures.csv")
    write(ROWS[::2], "patient_id age", "patients.csv")
    place("test.txt").write_text("\n".join(ROWS["image"][8:]))
    cohort = load(metadata="age")
    assert_right(cohort, test=4)
    assert list(cohort.metadata["age"]) == list(ROWS["age"])


def test_tables_that_disagree_are_refused():
    write(save(), "image label")
    write(ROWS.assign(label="nevus"), "image label", "second.csv")
    with pytest.raises(InputError, match=r"second.csv, row 2 and .*table.csv, row 2 disagree on 'label'"):
        load()


def test_a_table_that_cannot_be_tied_to_the_pictures_is_not_passed_over():
    write(save("{label}/{image}"), "patient_id age")
    with pytest.raises(InputError, match="no column 'image'"):
        load()


def test_folders_give_the_label_only_when_asked():
    write(save("{label}/{image}"), "image patient_id")
    with pytest.raises(InputError, match="--label folder"):
        load()
    assert_right(load(label="folder"))


def test_every_file_is_used_or_named():
    write(save()[1:], "image label")
    place("more.zip").touch()
    write(ROWS, "age", "other.csv")
    assert set(left_out(load("data/table.csv")).values()) == {("images/IMG_00.png",), ("more.zip",), ("other.csv",)}


@pytest.mark.parametrize("folder", ["patient{}", "ward/{}x/derm", "name{:c}"])
def test_no_picture_stands_in_for_another_patients(folder):
    rows = ROWS.assign(image=[f"{folder.format(97 + row)}/{min(row, 1) * row or 1}.png" for row in range(12)])
    write(save("{image}", rows[1:]).pipe(lambda _: rows), "image label")
    images = load().images
    assert list(images["image"][images["path"].isna()]) == [rows["image"][0]]


@pytest.mark.parametrize(
    "cell",
    ["/data/upload/3/8f1c2a9b-{}.png", "https://example.org/a%20b/{}.png?token=1", "/data/local-files/?d=x/{}.png"],
)
def test_names_as_exports_write_them(cell):
    write(save().assign(image=ROWS["id"].map(cell.format)), "image label patient_id")
    assert_right(load())


def test_one_hot_labels_but_not_one_hot_sex():
    rows = save().assign(male=[1] * 6 + [0] * 6, female=[0] * 6 + [1] * 6, melanoma=ROWS["target"])
    write(rows.assign(nevus=1 - rows["target"]), "image male female melanoma nevus patient_id")
    assert_right(load())
    write(rows.assign(Histology=rows["label"]), "image male female Histology")
    with pytest.raises(InputError, match="Give --label"):
        load()


def test_a_patients_facts_on_a_base_row():
    rows = pd.concat([ROWS[::2][["patient_id", "age"]], save().drop(columns="age")])
    write(rows.sort_values("patient_id"), "patient_id age image label")
    cohort = load(metadata="age")
    assert_right(cohort)
    assert list(cohort.metadata["age"]) == list(ROWS["age"]) and not cohort.exclusions


def test_merged_patient_cells_saved_as_csv_share_a_fold_without_a_claim():
    write(save().assign(patient_id=ROWS["patient_id"][::2]), "patient_id image label")
    assert_right(load())
    assert "6 of the 12 lesions have no patient id" in failed(load())


def test_blank_patient_ids_are_not_called_patients():
    write(save().assign(patient_id=["P1", "P1"] + ["unknown"] * 10), "patient_id image label")
    assert_right(load(), groups=11)
    assert load().grouped_by == "group" and "10 of the 12 lesions have no patient id" in failed(load())


def test_a_wider_group_keeps_patients_whole_too():
    write(save().assign(clinic=list("aaabbbccddee")), "patient_id clinic image label")
    cohort = load(group="clinic")
    assert list(cohort.lesions["group"]) == list("aaaaaaccddee") and cohort.grouped_by == "group"
    write(ROWS.assign(clinic=list("aaabbbccddee")), "clinic image label")
    assert "No column is known to hold patient ids" in failed(load(group="clinic"))


@pytest.mark.parametrize("has_paths", [True, False])
def test_pictures_inside_parquet(has_paths):
    cells = [
        {"bytes": encoded(picture(row), "PNG"), "path": f"{row % 8}.png" if has_paths else None} for row in range(12)
    ]
    for split, part in ROWS.assign(photo=cells).groupby("split"):
        part[["photo", "label", "patient_id"]].to_parquet(place(f"data/{split}-00000-of-00001.parquet"))
    cohort = load()
    assert_right(cohort, test=4)
    assert not cohort.exclusions


@pytest.mark.parametrize("kind", ["bytes", "pixels", "stack"])
def test_pictures_inside_hdf5(kind):
    with h5py.File(place("pictures.h5"), "w") as file:
        if kind == "stack":
            file["names"], file["x"] = list(ROWS["id"]), np.stack([picture(row) for row in range(12)])
        for row, name in enumerate(ROWS["id"] if kind != "stack" else ()):
            file[name] = np.void(encoded(picture(row), "PNG")) if kind == "bytes" else np.asarray(picture(row))
    write(ROWS.assign(isic_id=ROWS["id"]), "isic_id label patient_id")
    assert_right(load())


def test_every_picture_format_is_a_lesion():
    for row, suffix in zip(ROWS.itertuples(), ["jfif", "gif", "avif", "ppm", "jp2", "tga"] * 2, strict=True):
        picture(row.seed).save(place(f"{row.label}/{row.id}.{suffix}"))
    paths = load().images["path"]
    assert [isinstance(decode(Path(path).read_bytes()), Image.Image) for path in paths] == [True] * 12


def test_isic_2019_with_its_test_part():
    for split, part in save().assign(MEL=ROWS["target"], NV=1 - ROWS["target"], UNK=0, score_weight=1).groupby("split"):
        prefix = "ISIC_2019_Training" if split == "train" else "ISIC_2019_Test"
        rows = part.assign(image=part["id"], age_approx=part["age"], remarks="checked")
        write(rows, "image MEL NV UNK remarks" + " score_weight" * (split == "test"), f"{prefix}_GroundTruth.csv")
        write(rows, "image age_approx", f"{prefix}_Metadata.csv")
    cohort = load()
    assert_right(cohort, test=4, groups=12)
    assert list(cohort.metadata["age_approx"]) == list(ROWS["age"])


def test_isic_2018_without_its_groupings_fails_a_check():
    rows = save().assign(image=ROWS["id"], MEL=ROWS["target"], NV=1 - ROWS["target"])
    write(rows, "image MEL NV", "ISIC2018_Task3_Training_GroundTruth.csv")
    assert "ISIC2018_Task3_Training_LesionGroupings.csv" in failed(load())
    assert load().classes == ("NV", "MEL")


def test_isic_2020_with_another_label_and_its_test_table():
    rows = save().assign(
        image_name=ROWS["id"], benign_malignant=["malignant", "benign"] * 6, patient=ROWS["patient_id"]
    )
    write(rows[:8], "image_name patient_id benign_malignant target", "ISIC_2020_Training_GroundTruth.csv")
    write(rows[8:].assign(image=rows["id"]), "image patient", "ISIC_2020_Test_Metadata.csv")
    cohort = load(label="benign_malignant")
    assert cohort.classes == ("benign", "malignant") and cohort.lesions["test"].sum() == 4
    assert list(cohort.lesions["patient"]) == list(ROWS["patient_id"])


def test_isic_2024_from_kaggle_and_from_the_challenge():
    rows = save().assign(isic_id=ROWS["id"], attribution="x", iddx_1=ROWS["label"], malignant=ROWS["target"])
    write(rows, "isic_id target patient_id attribution iddx_1", "train-metadata.csv")
    assert_right(load())
    assert load().metadata.empty
    Path("data/train-metadata.csv").unlink()
    write(rows, "isic_id malignant", "ISIC_2024_Training_GroundTruth.csv")
    write(rows, "isic_id patient_id", "ISIC_2024_Training_Input/metadata.csv")
    assert_right(load())


def test_an_archive_row_that_is_only_benign_is_not_melanoma():
    rows = save().assign(isic_id=ROWS["id"], attribution="x", diagnosis_1=["Malignant", "Benign"] * 6)
    rows["diagnosis_3"] = ["Melanoma in situ", ""] * 6
    write(rows, "isic_id attribution diagnosis_1 diagnosis_3", "metadata.csv")
    assert_right(load(task="melanoma"), groups=12)


def test_columns_that_give_the_label_away_and_near_spellings_fail_checks():
    rows = pd.DataFrame({"image": [f"{row}.png" for row in range(40)], "label": ["melanoma", "nevus"] * 20})
    rows["how"] = ["lab", "eye"] * 12 + ["lab"] * 16
    write(rows.assign(dx_type="x", site=["a", "a", "b", "b"] * 10), "image label how dx_type site")
    assert "given away by: how, dx_type." in failed(load(metadata="how,dx_type,site"))
    write(rows.assign(label=["melanoma", "melanom", "BCC", "basal cell carcinoma"] * 10), "image label")
    assert "BCC and basal cell carcinoma, melanom and melanoma" in failed(load())


def test_several_data_make_one_study_whatever_their_order():
    for hospital, part in ROWS.assign(image=[f"{row % 6}.png" for row in range(12)]).groupby(ROWS.index // 6):
        part = save(f"h{hospital}/{{image}}", part)
        write(
            part.assign(label=part["label"].str.upper()) if hospital else part,
            "image label patient_id",
            f"h{hospital}/t.csv",
        )
    cohort = load(["data/h1/t.csv", "data/h0/t.csv"], classes="melanoma,nevus")
    assert_right(cohort)
    assert cohort.name == "h0+h1" and cohort.images["image"].is_unique
    pd.testing.assert_frame_equal(load(["data/h0", "data/h1"], classes="melanoma,nevus").lesions, cohort.lesions)
    shutil.rmtree("data/h1")
    save("h1/{label}/{image}", ROWS[6:])
    assert_right(load(["data/h0", "data/h1"]), groups=9)


def test_keep_and_classes():
    rows = save().assign(label=["mel", "nv", "BCC", "Nevus, blue"] * 3, site=["Arm"] * 4 + ["leg", "back"] * 4)
    write(rows, "image label site age")
    assert len(load(keep="site=arm|leg").lesions) == 8
    assert list(load(keep="site=arm|leg,age=40|45").lesions.index) == ["IMG_00", "IMG_01", "IMG_10"]
    assert load(classes="nv,MEL").lesions["label"].value_counts().to_dict() == {"MEL": 3, "nv": 3}
    for classes in ("malignant=mel|bcc,benign=nv|Nevus, blue", {"malignant": ["mel", "bcc"], "benign": "*"}):
        assert_right(load(classes=classes), groups=12)
    assert load(classes="a=mel,b=nv,c=*", task="b").classes == ("not b", "b")
    for option, message in (
        ({"keep": "site=foot"}, "no row has 'foot'"),
        ({"classes": "mell,nv"}, "Did you mean 'mel'"),
    ):
        with pytest.raises(InputError, match=message):
            load(**option)


def test_keep_may_leave_one_of_several_data_empty_and_lesion_ids_may_be_ignored():
    write(save().assign(site="arm", lesion_id=1), "image label site lesion_id")
    write(save("more/{image}", ROWS.assign(image="x" + ROWS["image"])).assign(site="leg"), "image label site", "b.csv")
    assert_right(load(["data/table.csv", "data/b.csv"], keep="site=arm", lesion="none"), groups=12)
