"""From one row per image to a Cohort: the rules that every layout shares."""

import re

import numpy as np
import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import SCORE, Cohort
from dermprobe.features.data.groups import joined_groups

PER_PATIENT = re.compile(r"(^|_)(sex|gender|race|ethnicity|fitzpatrick|fitspatrick|skin_tone|skin_type)($|_)")
TOLERATED_CONTRADICTIONS = 0.05
MAX_SUBGROUP_LEVELS = 12
AGE_BANDS = {"under 40": 40, "40 to 59": 60, "60 to 74": 75, "75 and over": np.inf}


def assemble(
    name: str, rows: pd.DataFrame, facts: pd.DataFrame, reported_by: pd.DataFrame, concepts: tuple[str, ...]
) -> Cohort:
    """`rows` has `image`, `path`, `view`, `lesion_id`, the columns of `Cohort.lesions` but for `label`, the `concepts`,
    and `carried`, a group that a row may belong to. `facts` is the metadata of the same rows, and
    `reported_by` further columns for subgroups."""
    texts = ("image", "path", "view", "lesion_id", "diagnosis", "patient", "group", "carried", "fold", "hospital")
    rows = rows.astype(dict.fromkeys(texts, "str"))
    by_lesion = rows.groupby("lesion_id")
    _refuse_divided_lesions(name, by_lesion[["patient", "test", "fold"]].nunique())
    lesions = by_lesion[["group", "patient", "diagnosis", "test", "fold", "has_id"]].first()
    lesions["hospital"] = by_lesion["hospital"].first().mask(by_lesion["hospital"].nunique() > 1)
    known = lesions["group"].notna() | lesions["patient"].notna()
    carried = ~known & by_lesion["carried"].first().notna()
    own = lesions.index.to_series()
    lesions["group"] = lesions["group"].fillna(lesions["patient"]).fillna("lesion " + own if known.any() else own)
    links = [rows.set_index("lesion_id")[column] for column in ("patient", "carried")]
    lesions["group"] = joined_groups(lesions["group"], links)

    disputed = by_lesion["diagnosis"].nunique() > 1
    lesions["diagnosis"] = lesions["diagnosis"].mask(disputed)
    lesions["test"] |= lesions["diagnosis"].isna()

    patients = rows["lesion_id"].map(lesions["patient"])
    unreliable = [column for column in facts if _contradicts_itself(facts[column], patients)]
    facts_by_lesion = facts.drop(columns=unreliable).groupby(rows["lesion_id"])
    conflicts = facts_by_lesion.nunique() > 1
    metadata = facts_by_lesion.first().mask(conflicts).reindex(lesions.index)

    scores = [*concepts, *(column for column in rows if column.startswith(SCORE))]
    listed = rows.loc[rows["image"].notna(), ["image", "lesion_id", "view", "path", *scores]]
    listed = listed.sort_values(["lesion_id", "view", "image", *scores])
    repeated = listed.duplicated(["lesion_id", "view", "image"])
    cohort = Cohort(
        name=name,
        task="",
        classes=(),
        lesions=lesions,
        images=listed[~repeated].reset_index(drop=True),
        metadata=metadata,
        subgroups=subgroups_of(metadata).assign(**_asked_for(reported_by.groupby(rows["lesion_id"]).first())),
        concepts=concepts,
    )
    cohort = cohort.noting("rows", "the image is listed twice", listed["image"][repeated])
    cohort = cohort.noting("columns", "it differs between the rows of one patient, in many patients", unreliable)
    for column in conflicts:
        cohort = cohort.noting("values", f"a lesion's rows disagree on {column}", conflicts.index[conflicts[column]])
    if known.any():
        cohort = cohort.noting("values", "no patient id, so the lesion is its own group", own[~known & ~carried])
        cohort = cohort.noting("values", "no patient id, as under a merged cell: kept with the row above", own[carried])
    return cohort.without_lesions(lesions.index[disputed], "its rows disagree on the label")


def _refuse_divided_lesions(name: str, counts: pd.DataFrame) -> None:
    divided = counts > 1
    if divided["patient"].any():
        raise InputError(
            f"In {name}, the lesions {abbreviate(counts.index[divided['patient']])} each belong to several patients. "
            "Correct "
            "the ids or, if lesions are numbered within each patient, name both columns: --lesion PATIENT,LESION."
        )
    if divided.any(axis=None):
        raise InputError(
            f"In {name}, the images of {abbreviate(counts.index[divided.any(axis=1)])} lie on both sides of the split, "
            "which would leak. Keep each lesion on one side, or pass --split none."
        )


def _contradicts_itself(column: pd.Series, patients: pd.Series) -> bool:
    if not PER_PATIENT.search(str(column.name)):
        return False
    return bool((column.groupby(patients).nunique() > 1).mean() > TOLERATED_CONTRADICTIONS)


def _asked_for(facts: pd.DataFrame) -> dict[str, pd.Series]:
    """Every column gives subgroups: a measurement with many values, in thirds."""
    usual, subgroups = subgroups_of(facts), {}
    for name, column in facts.items():
        if name in usual or column.dtype != float:
            subgroups[str(name)] = usual.get(name, column)
        else:
            low, high = (float(f"{cut:.3g}") for cut in column.quantile([1 / 3, 2 / 3]))
            bands = pd.Series(f"{low:g} to {high:g}", column.index).mask(column < low, f"under {low:g}")
            subgroups[str(name)] = bands.mask(column > high, f"over {high:g}").mask(column.isna())
    return subgroups


def subgroups_of(metadata: pd.DataFrame) -> pd.DataFrame:
    """Age in bands, and every column with few enough values to tabulate."""
    subgroups = pd.DataFrame(index=metadata.index)
    for name, column in metadata.items():
        if column.dtype == float and "age" in str(name).split("_"):
            bands = pd.cut(column, [-np.inf, *AGE_BANDS.values()], right=False, labels=list(AGE_BANDS))
            subgroups[name] = bands.astype("str")
        elif column.nunique() <= MAX_SUBGROUP_LEVELS:
            subgroups[name] = as_text(column)
    return subgroups


def as_text(column: pd.Series) -> pd.Series:
    return (column.map("{:g}".format, na_action="ignore") if column.dtype == float else column).astype("str")
