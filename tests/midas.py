"""A made-up MIDAS release with every trap of the real one, and counts that are known beforehand.

Each of 24 patients has two lesions, with three views each.
  The first is a BCC (patients 0 to 11), a melanoma (12 to 19) or an actinic keratosis (20 to 23).
  The second is a nevus, or for patients 22 and 23 the re-excision class, in its two spellings.
So 20 of the 48 lesions are malignant. The first impression is wrong for five of them (patients 0 to 4, of whom 0 to 2
are saved by the second impression) and for seven of the 28 others (patients 0 to 6, none saved).
"""

import pandas as pd

from tests.helpers import picture

NEVUS, BCC = "1-benign-melanocytic nevus", "7-malignant-bcc"
RE_EXCISION = {
    22: "other- melanocytic lesion, possible re-excision (severe, spitz, aimp)",
    23: "melanocytic tumor, possible re-excision (severe, spitz, aimp)",
}
SPELLINGS = ("s-prd-{}.jpg", "s-prd-{}.JPG", "s-prd-{}.jpeg", "S-prd-{}_cropped.JPG")


def _lesions(patient):
    first = "malignant- bcc" if patient < 12 else "malignant- melanoma" if patient < 20 else "malignant- ak"
    guess = NEVUS if patient < 5 else BCC if patient < 20 else "10-malignant-ak"
    # The first lesion of patient 0 shares its location with the second, and differs only in its pathology.
    yield ("l upper back" if patient == 0 else "r dorsal hand"), first, guess, BCC if patient < 3 else None
    yield (
        "l upper back",
        RE_EXCISION.get(patient, "benign-melanocytic nevus"),
        "11-malignant-melanoma" if patient < 7 else NEVUS,
        None,
    )


def release(folder, suffix, with_images=False):
    rows = []

    def add(patient, location, path, distance, first=NEVUS, second=None, control="no"):
        rows.append(
            {
                "midas_record_id": patient,
                "midas_file_name": f"s-prd-{1000 + len(rows)}.jpg",
                "midas_iscontrol": control,
                "midas_distance": distance,
                "midas_location": location,
                "midas_path": path,
                "midas_pathreport": f"A report that says\n{path}",
                "midas_gender": ("male", "female")[len(rows) % 2],
                "midas_age": 40 + patient,
                "midas_fitzpatrick": "ii fair skin, blue eyes" if patient % 2 else "iv light brown skin",
                "midas_melanoma": ("yes", "no")[patient % 3 > 0],
                "clinical_impression_1": first,
                "clinical_impression_2": second,
                "clinical_impression_3": None,
                "length_(mm)": 0 if patient == 1 else 4 + patient / 2,
                "width_(mm)": 7,
            }
        )

    for patient in range(24):
        for location, path, first, second in _lesions(patient):
            for distance in ("dscope", "6in", "1ft")[: 2 if patient == 9 else 3]:
                add(patient, location, path, distance, first, second)
    add(10, "l upper back", "benign-melanocytic nevus", "dscope")
    add(11, "l upper back", "benign-melanocytic nevus", "n/a - virtual")
    add(3, "l forearm", None, "n/a - virtual", control="yes")
    add(4, "l forearm", 0, "dscope")
    table = pd.DataFrame(rows)
    folder.mkdir(exist_ok=True)
    if suffix == ".csv":
        table.columns = table.columns.str.replace(r"[()]", "_", regex=True)
        table.to_csv(folder / "release_midas.csv", index_label="_unnamed_var")
    else:
        table.to_excel(folder / "release_midas.xlsx")
    if with_images:
        (folder / "images" / "more").mkdir(parents=True)
        for number, path in list(enumerate(table["midas_path"]))[1:]:  # The first file is missing.
            place = folder / "images" / ("more" if number % 2 else "") / SPELLINGS[number % 4].format(1000 + number)
            picture(number, colour=(90, 60, 60) if "malignant" in str(path) else (190, 150, 130)).save(place, "JPEG")
    return table
