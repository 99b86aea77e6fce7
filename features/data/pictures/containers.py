"""Pictures inside Parquet and HDF5 files. They are unpacked into the cache once, and are then files like any other."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import write_atomically
from dermprobe.features.data.limits import refuse_expansion

HDF5 = (".hdf5", ".h5", ".hdf")
SUFFIXES = (".parquet", *HDF5)
NAMES = "names.txt"
ROWS_AT_ONCE = 16


def unpack(path: Path, store: Store) -> dict[str, str]:
    """The file of each picture, by its name in the container."""
    try:
        if path.suffix.lower() not in HDF5 and not picture_columns(pq.read_schema(path)):
            return {}
        folder = store.root / "unpacked" / store.digest(path)[:32]
        if not (folder / NAMES).exists():
            _write_members(path, folder)
    except InputError:
        raise
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"The pictures in {path} cannot be read ({error}). Unpack them into files.") from error
    # Parquet's pictures are named after their file, which the cache does not know them by.
    prefix = "" if path.suffix.lower() in HDF5 else f"{path.stem}/"
    names = (folder / NAMES).read_text("utf-8").splitlines()
    return {prefix + name: str(folder / str(number)) for number, name in enumerate(names)}


def _write_members(path: Path, folder: Path) -> None:
    """Files are numbered, because a member's name may not be safe as a path. The list of names comes last."""
    names: list[str] = []
    unpacked = 0
    for name, content in (_hdf5_members if path.suffix.lower() in HDF5 else _parquet_members)(path):
        unpacked += len(content)
        refuse_expansion(path, unpacked)
        write_atomically(folder / str(len(names)), content)
        names.append(" ".join(name.split()))
    write_atomically(folder / NAMES, "\n".join(names).encode())


def value_count(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(column).num_values for group in groups for column in range(group.num_columns))


def picture_columns(schema: pa.Schema) -> list[str]:
    """Columns of bytes, or of Hugging Face's pairs of bytes and path."""
    kinds = {field.name: field.type for field in schema}
    paired = [name for name, kind in kinds.items() if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0]
    return paired + [name for name, kind in kinds.items() if kind in (pa.binary(), pa.large_binary())]


def parquet_names(path: Path, column: str) -> list[str]:
    """What stands for a column's pictures in the table."""
    return [f"{path.stem}/{name}" for name in _member_names(pq.ParquetFile(path), column)]


def _member_names(file: pq.ParquetFile, column: str) -> list[str]:
    """The pictures' own paths if each has one of its own, or else their rows' numbers."""
    stored = file.read([f"{column}.path"]).flatten()
    paths = stored.column(0).to_pylist() if stored.num_columns else []
    prefix = f"{column}/" if len(picture_columns(file.schema_arrow)) > 1 else ""
    if all(paths) and len(set(paths)) == file.metadata.num_rows:
        return [prefix + path for path in paths]
    return [f"{prefix}{row}" for row in range(file.metadata.num_rows)]


def _parquet_members(path: Path) -> Iterator[tuple[str, bytes]]:
    with pq.ParquetFile(path) as file:
        for column in picture_columns(file.schema_arrow):
            batches = file.iter_batches(ROWS_AT_ONCE, columns=[column])
            cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
            for name, cell in zip(_member_names(file, column), cells, strict=True):
                if content := cell["bytes"] if isinstance(cell, dict) else cell:
                    yield name, content


def _hdf5_members(path: Path) -> Iterator[tuple[str, bytes]]:
    """One data set for each picture, or one stack of them beside a list of their names."""
    import h5py  # Few runs need it.

    if not h5py.is_hdf5(path):
        raise ValueError("it is not an HDF5 file")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        lists, stacks = [], []
        for name in names:
            data = file[name]
            if not isinstance(data, h5py.Dataset) or data.external or data.is_virtual:  # Those lie in other files.
                continue
            refuse_expansion(path, data.nbytes)
            if data.ndim == 1 and h5py.check_string_dtype(data.dtype):
                lists.append(data)
            elif data.ndim == 4 or (data.ndim == 1 and h5py.check_vlen_dtype(data.dtype)):
                stacks.append(data)
            elif data.dtype == np.uint8 or data.dtype.kind in "SVO":
                yield name, _encoded(data[()])
        for stack in stacks:
            distinct = [texts.asstr()[()] for texts in lists if len(set(texts[()])) == len(stack)]
            for row, name in enumerate(distinct[0] if distinct else map(str, range(len(stack)))):
                yield name, _encoded(stack[row])


def _encoded(value: np.ndarray | bytes) -> bytes:
    """A file's own bytes, or an array of pixels as a PNG."""
    if isinstance(value, bytes) or value.ndim < 2:
        return bytes(value)
    channels_first = value.ndim == 3 and value.shape[0] == 3 and value.shape[2] > 4
    file = io.BytesIO()
    Image.fromarray(np.moveaxis(value, 0, 2) if channels_first else value).save(file, "PNG", compress_level=1)
    return file.getvalue()
