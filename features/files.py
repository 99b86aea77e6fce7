"""Writing files whole, scratch folders, and finding files under a folder."""

import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

PARTIAL = ".partial"
# Some shared file systems do not show one machine another's locks, so each machine clears only its own scratch folders.
SCRATCH = f".unfinished-{zlib.crc32(platform.node().encode()):08x}-"


def write_whole(path: Path, *contents: bytes) -> None:
    with whole_file(path) as file:
        file.writelines(contents)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:  # A failed write does not say which disk is full.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards or, if this process is killed, by the next one to want a folder here."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_scratch(parent)
    folder = parent.absolute() / f"{SCRATCH}{uuid.uuid4().hex}"
    try:
        with FileLock(f"{folder}.lock"):
            folder.mkdir()
            yield folder
    finally:
        _remove_scratch(folder)


def clear_scratch(parent: Path) -> None:
    """Removes the scratch folders of killed processes."""
    for folder in parent.glob(SCRATCH + "[0-9a-f]" * 32):
        with suppress(OSError):  # It is in use, or another user's.
            with FileLock(f"{folder}.lock", blocking=False):
                pass
            _remove_scratch(folder)


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(f"{folder}.lock").unlink(missing_ok=True)


def is_hidden(name: str) -> bool:
    """Dot files, and what archivers and spreadsheets leave beside the user's files."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def walk(root: Path) -> Iterator[Path]:
    """Every visible file under `root`, in a fixed order. Linked folders are followed once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        parent = Path(folder)
        yield from (parent / name for name in sorted(names) if not is_hidden(name))
