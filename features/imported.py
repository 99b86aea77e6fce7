"""Vectors that another program made, from an .npz or Parquet file, matched to images by name."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from features.datasets.finder import stem
from features.errors import InputError, few
from features.survey import TOLERATED_LOSS

SUFFIXES = (".npz", ".parquet")


def is_imported(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def match_names(wanted: pd.Series, offered: pd.Series) -> np.ndarray:
    """For each wanted name the position of the offered one that means it, or -1.

    Names match whatever their case and extension; and without their folders, where that leaves no doubt."""
    positions = np.full(len(wanted), -1)
    paths = [names.map(stem).str.casefold() for names in (wanted, offered)]
    for ours, theirs in (paths, [names.str.rpartition("/")[2] for names in paths]):
        single = pd.Series(np.arange(len(theirs)), theirs.to_numpy())[~theirs.duplicated(keep=False).to_numpy()]
        clear = paths[0].groupby(ours).transform("nunique") == 1
        positions = np.where(positions < 0, ours.where(clear).map(single).fillna(-1).astype(int), positions)
    return positions


def imported_vectors(path: Path, images: pd.Series) -> np.ndarray:
    """A row for each of `images`, NaN where the file has none."""
    try:
        names, vectors = _read(path)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as vectors ({error}). It needs `image`, the names as text, and numbers for each."
        ) from error
    if np.isinf(vectors).any():
        raise InputError(f"{path} holds infinite values. Compute the vectors again in float32.")
    positions = match_names(images, names)
    lacking = (positions < 0) | np.isnan(vectors).any(axis=1)[positions]
    if lacking.mean() > TOLERATED_LOSS:
        raise InputError(
            f"{path} has no vector, or several, for {lacking.sum()} of the {len(images)} images, such as "
            f"{few(images[lacking], 3)}. Its own names begin {few(names, 3)}."
        )
    return np.where(lacking[:, None], np.float32("nan"), vectors[positions])


def _read(path: Path) -> tuple[pd.Series, np.ndarray]:
    if path.suffix.lower() == ".npz":
        with np.load(path, allow_pickle=False) as file:
            names = file["image"]
            arrays = [file[name] for name in sorted(file.files) if name != "image" and not name.startswith("concept")]
        arrays = [array for array in arrays if array.ndim == 2]
    else:
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=frame.index.names == [None])
        names = frame.pop("image").to_numpy()
        # Whole numbers beside the vectors are labels or ids, which must never become features.
        lists = [np.stack(column) for _, column in frame.select_dtypes("object", exclude="str").items()]
        arrays = lists or [frame.select_dtypes("floating").to_numpy()]
    vectors = np.hstack(arrays, dtype=np.float32)
    if vectors.shape[0] != len(names) or not vectors.size:
        raise ValueError("there is not one row of numbers for each name")
    return pd.Series(names.astype(str), dtype="str"), vectors
