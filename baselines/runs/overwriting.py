"""What may be written where. A file that is in the way is refused or kept, never lost."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

from dermprobe.features.common import ledger
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import atomic_file, scratch_folder
from dermprobe.features.common.progress import console


def require_usable(folder: Path) -> None:
    """Says now what would otherwise fail after all the work."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is not a folder that you may write in. Choose another.")


def require_free(path: Path, inputs: Collection[Path], is_earlier_output: Callable[[Path], bool]) -> None:
    """A command's file may take the place only of an empty file, or of an earlier output of that command."""
    require_usable(path.parent)
    if not path.exists():
        return
    if is_among(path, inputs):
        raise InputError(f"{path} is an input of this command. Name a new file to write to.")
    for folder in path.resolve().parents:
        if is_among(path, ledger.files(folder)):
            raise InputError(f"{path} is part of the run in {folder}. Name a new file to write to.")
    if not path.is_file() or (path.stat().st_size and not is_earlier_output(path)):
        raise InputError(f"{path} exists, and is not an earlier output of this command. Name a new file to write to.")


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Written whole. An earlier file that differs is set aside."""
    with scratch_folder(path.parent) as scratch:
        staged = scratch / path.name
        with atomic_file(staged) as file:
            yield file
        if path.exists() and path.stat().st_size and file_digest(path) != file_digest(staged):
            set_aside(path)
        staged.replace(path)


def set_aside(path: Path) -> None:
    kept = next(other for number in count(1) if not (other := path.with_stem(f"{path.stem}.kept-{number}")).exists())
    path.rename(kept)
    console.print(f"{path} was in the way, so it is kept as {kept.name}.")


def is_among(path: Path, others: Collection[Path]) -> bool:
    """Under any spelling, and through links."""
    return any(os.path.exists(other) and path.samefile(other) for other in others)
