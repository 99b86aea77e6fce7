"""Vectors that another program made, from an .npz or Parquet file, matched to images by name."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.inspection import TOLERATED_LOSS
from dermprobe.features.data.limits import refuse_expansion, refuse_zip_expansion
from dermprobe.features.data.pictures import containers
from dermprobe.features.data.reading.finder import stem
from dermprobe.features.data.tables.table import key

SUFFIXES = (".npz", ".parquet")
NAME_COLUMNS = (
    "image",
    "images",
    "name",
    "names",
    "file",
    "files",
    "filename",
    "filenames",
    "path",
    "paths",
    "id",
    "ids",
)
LABEL_LIKE = re.compile(
    r"(.*_)?(labels?|targets?|y|classes|class_?(id|idx|index)|diagnosis|dx|truth|malignant|folds?)|class"
)
FEWEST_TO_TELL = 5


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
    except InputError:
        raise
    except (OSError, ValueError, KeyError, MemoryError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read as vectors ({error}). It needs one array for each image's name, or `image`, the "
            "names as text, and numbers for each."
        ) from error
    if np.isinf(vectors).any():
        raise InputError(f"{path} holds infinite values. Compute the vectors again in float32.")
    positions = match_names(images, names)
    lacking = (positions < 0) | np.isnan(vectors).any(axis=1)[positions]
    if lacking.mean() > TOLERATED_LOSS:
        raise InputError(
            f"{path} has no vector, or several, for {lacking.sum()} of the {len(images)} images, such as "
            f"{abbreviate(images[lacking], 3)}. Its own names begin {abbreviate(names, 3)}."
        )
    return np.where(lacking[:, None], np.float32("nan"), vectors[positions])


def refuse_label_among(path: Path, vectors: np.ndarray, labels: pd.Series) -> None:
    """A column that has one value for all of a class, and for no other image, is the label itself."""
    known = labels.notna().to_numpy() & ~np.isnan(vectors[:, 0])
    for name in labels[known].unique():
        own = known & (labels == name).to_numpy()
        if min(own.sum(), (known & ~own).sum()) < FEWEST_TO_TELL:
            continue
        rows = np.flatnonzero(own)
        for column in np.flatnonzero((vectors[rows[:FEWEST_TO_TELL]] == vectors[rows[0]]).all(axis=0)):
            if ((vectors[:, column] == vectors[rows[0], column]) == own)[known].all():
                raise InputError(
                    f"In {path}, number {column + 1} of each vector is the label: it has one value for every image of "
                    f"the class {name}, and for no other. Remove that column."
                )


def _read(path: Path) -> tuple[pd.Series, np.ndarray]:
    names, columns = (_read_npz if path.suffix.lower() == ".npz" else _read_parquet)(path)
    vectors = np.hstack(_without_labels(columns), dtype=np.float32)
    if vectors.shape[0] != len(names) or not vectors.size:
        raise ValueError("there is not one row of numbers for each name")
    return pd.Series(np.asarray(names).astype(str), dtype="str"), vectors


def _without_labels(arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    """What is named like a label is none of the vector. Nor are whole numbers beside fractions, which are labels or
    ids, unless they are one of a numbered series such as f0, f1, f2."""
    arrays = {name: array for name, array in arrays.items() if not LABEL_LIKE.fullmatch(key(name))}
    series = pd.Series({name: re.sub(r"\d+", "", name) for name in arrays}, dtype="str")
    is_whole = {name: bool((np.nan_to_num(array) % 1 == 0).all()) for name, array in arrays.items()}
    fractional = set(series[[name for name in arrays if not is_whole[name]]])
    return [array for name, array in arrays.items() if not fractional or series[name] in fractional]


def _read_npz(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    refuse_zip_expansion(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = {name: file[name] for name in sorted(file.files) if not name.startswith("concept")}
    texts = [name for name in NAME_COLUMNS if name in arrays and arrays[name].ndim == 1]
    if texts:
        matrices = {name: array for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiu"}
        return arrays[texts[0]], matrices
    by_name = {name: array.ravel() for name, array in arrays.items() if not LABEL_LIKE.fullmatch(key(name))}
    return np.array(list(by_name)), {"vectors": np.stack(list(by_name.values()))}


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and pa.types.is_primitive(kind.value_type)


def _read_parquet(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    refuse_expansion(path, np.dtype(float).itemsize * containers.value_count(pq.read_metadata(path)))
    schema = pq.read_schema(path)
    name = next(filter(schema.names.__contains__, NAME_COLUMNS), "image")
    lists = [field.name for field in schema if _is_list_of_numbers(field.type)]
    floats = [field.name for field in schema if pa.types.is_floating(field.type) and field.name != name]
    table = pq.read_table(path, columns=[name, *(lists or floats)])
    if lists:
        return table[name].to_numpy(), {column: np.stack(table[column].to_numpy()) for column in lists}
    return table[name].to_numpy(), {column: table[column].to_numpy()[:, None] for column in floats}
