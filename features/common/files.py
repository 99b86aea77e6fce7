"""Writing files whole, locks, scratch folders, and finding files under a folder."""

import errno
import os
import platform
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, SoftFileLease

PARTIAL = ".partial"
# Some shared file systems do not show one machine another's locks, so a scratch folder is named after its machine.
SCRATCH = f".unfinished-{zlib.crc32(platform.node().encode()):08x}-"
ANY_SCRATCH = f".unfinished-{'[0-9a-f]' * 8}-{'[0-9a-f]' * 32}"
# What was touched more lately may belong to a run that is still going.
ABANDONED_SECONDS = 3600
# How Lustre, NFS and others say that they have no flock. 524 is Linux's ENOTSUPP, which Python does not name.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524)


def write_atomically(path: Path, *contents: bytes) -> None:
    with atomic_file(path) as file:
        file.writelines(contents)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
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


def lock(path: str | Path, blocking: bool = True) -> AbstractContextManager[object]:
    """For a `with` block that one process enters at a time. A killed process does not keep the lock."""
    try:
        return FileLock(path, fallback_to_soft=False).acquire(blocking=blocking)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
    return SoftFileLease(f"{path}.lease").acquire(blocking=blocking)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards or, if this process is killed, by the next one to want a folder here."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_scratch(parent)
    folder = parent.absolute() / f"{SCRATCH}{uuid.uuid4().hex}"
    try:
        with lock(f"{folder}.lock"):
            folder.mkdir()
            with SoftFileLease(folder / ".alive"):  # It is touched every few seconds, which other machines can see.
                yield folder
    finally:
        _remove_scratch(folder)


def clear_scratch(parent: Path) -> None:
    """Removes the scratch folders of this machine's killed processes."""
    for folder in parent.glob(SCRATCH + "[0-9a-f]" * 32):
        with suppress(OSError):  # It is in use, or another user's.
            with lock(f"{folder}.lock", blocking=False):
                pass
            _remove_scratch(folder)


def prune_scratch(parent: Path) -> None:
    """Also removes those that other machines have abandoned."""
    clear_scratch(parent)
    for folder in parent.glob(ANY_SCRATCH):
        with suppress(OSError):  # Its run has just ended, or is another user's.
            if not folder.name.startswith(SCRATCH) and all(map(is_abandoned, [folder, *folder.iterdir()])):
                _remove_scratch(folder)


def is_abandoned(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > ABANDONED_SECONDS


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
