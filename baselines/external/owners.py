"""Which lesion, and which view of it, each row of a prediction file is about."""

import numpy as np
import pandas as pd

from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.layouts.midas import plain_name
from dermprobe.features.data.reading.finder import stem
from dermprobe.features.encoders.imported import match_names


def owners_of(ids: pd.Series, cohort: Cohort, by_lesion: bool) -> pd.DataFrame:
    """`lesion_id` and `view` for each of `ids`, missing where it matches nothing."""
    images = cohort.images
    if ids.equals(images["image"]):
        return images[["lesion_id", "view"]]
    owners = pd.DataFrame({"lesion_id": np.nan, "view": np.nan}, index=ids.index, dtype="str")
    if not by_lesion:
        distinct = images.drop_duplicates("image").reset_index(drop=True)
        positions = _positions(ids, distinct["image"])
        owners = distinct[["lesion_id", "view"]].reindex(positions).set_axis(ids.index)
    if owners["lesion_id"].isna().all():
        lesions = dict(zip(cohort.lesions.index.str.casefold(), cohort.lesions.index, strict=True))
        owners["lesion_id"] = ids.map(
            lambda name: lesions.get(name.casefold(), lesions.get(stem(name).casefold()))
        ).astype("str")
    return owners


def _positions(wanted: pd.Series, offered: pd.Series) -> np.ndarray:
    """Paths from another machine share only their ends with ours, so ever shorter ends are tried."""
    paths = [names.str.replace("\\", "/").str.split("/") for names in (wanted, offered)]
    positions = match_names(wanted.map(plain_name), offered.map(plain_name))
    for depth in range(min(own.str.len().max() for own in paths), 1, -1):
        ours, theirs = (own.str[-depth:].str.join("|").map(stem).str.casefold() for own in paths)
        is_clear = wanted.groupby(ours).transform("nunique") == 1
        positions = np.where((positions < 0) & is_clear, match_names(ours, theirs), positions)
    return positions
