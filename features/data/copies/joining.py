"""Keeps the copies of a picture in one group, so that no model is tested on what it was trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.groups import joined_groups

# Roboflow names every augmented copy after its source, and then adds a hash.
AUGMENTED = r"([^/\\]+)\.rf\.\w+\.\w+$"
MOST_AUGMENTED = 50
SHOWN = ["lesion_id", "image", "path"]


def known_copies(images: pd.DataFrame) -> pd.DataFrame:
    """Identical files, and those whose names say that they are copies, as pairs of rows of `images`."""
    sources = images["image"].str.extract(AUGMENTED, expand=False)
    sources = sources.mask(sources.groupby(sources).transform("size") > MOST_AUGMENTED)
    rows = pd.Series(np.arange(len(images)), images.index)
    firsts = [
        rows.groupby(key).transform("first").dropna() for key in (images["digest"].fillna(images["image"]), sources)
    ]
    pairs = pd.concat(firsts).astype(int)
    return pd.DataFrame({"first": pairs.to_numpy(), "second": pairs.index, "likeness": 1.0})


def with_copies_joined(cohort: Cohort, pairs: pd.DataFrame) -> Cohort:
    """`pairs` has the rows of `cohort.images` that are `first` and `second`, and their `likeness`."""
    lesions, images = cohort.lesions, cohort.images
    groups = images["lesion_id"].map(lesions["group"]).to_numpy()
    pairs = pairs[groups[pairs["first"]] != groups[pairs["second"]]].drop_duplicates(["first", "second"])
    first, second = (images.iloc[pairs[side]][SHOWN].reset_index(drop=True) for side in ("first", "second"))
    copies = first.join(second.add_suffix("_other")).assign(likeness=pairs["likeness"].to_numpy())
    link = pd.concat([pd.Series(side.index, side["lesion_id"]) for side in (first, second)])
    joined = joined_groups(lesions["group"], [link])
    cohort = replace(
        _in_one_fold(cohort, joined), copies=pd.concat([cohort.copies, copies], ignore_index=True).astype(copies.dtypes)
    )
    return _without_test_overlap(cohort)


def _in_one_fold(cohort: Cohort, joined: pd.Series) -> Cohort:
    """Where the user's own folds part two copies, both go to the first fold. A patient in two folds is an error, which
    is left for the folds' own check."""
    lesions, folds = cohort.lesions, cohort.lesions["fold"]
    is_whole = (folds.groupby(lesions["group"]).transform("nunique") <= 1).groupby(joined).transform("all")
    first = folds.groupby(joined).transform("first")
    moved = is_whole & folds.notna() & (folds != first)
    cohort = cohort.noting("folds", "the lesion moved to the fold of a copy of its picture", lesions.index[moved])
    return replace(cohort, lesions=lesions.assign(group=joined, fold=folds.mask(moved, first)))


def _without_test_overlap(cohort: Cohort) -> Cohort:
    """A labelled test lesion is scored, so it must share no patient and no image with training."""
    lesions = cohort.lesions
    seen = lesions["group"].isin(lesions["group"][~lesions["test"]])
    leaking = lesions.index[lesions["test"] & lesions["label"].notna() & seen]
    return cohort.without_lesions(
        leaking, "a test lesion that shares a patient, an image or a copy of one with training"
    )
