"""Puts a run's files in place: all of them or none, and never at the cost of a file that a run did not write."""

import os
import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from filelock import FileLock

from features.errors import InputError
from features.files import write_whole
from features.progress import console
from features.store import sha256

MANIFEST = "run.json"
# One line for each file that a run wrote here: its checksum, a space and its name.
LEDGER = ".written"


def require_usable(folder: Path) -> None:
    """Says now what would otherwise fail after all the work."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is not a folder that you may write in. Choose another.")


def publish(files: Mapping[str, bytes], folder: Path) -> None:
    """Everything is first written aside. A new folder then appears in one rename. In an existing one, `run.json` goes
    first and comes back last, so a folder that has it is whole."""
    ledger = {f"{sha256(content)} {name}" for name, content in files.items()}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=folder if folder.exists() else folder.parent, prefix=".unfinished-"
    ) as scratch:
        staged = Path(scratch, "run")
        for name, content in {**files, LEDGER: _lines(ledger)}.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content)
        if not folder.exists():
            staged.rename(folder)
            return
        with FileLock(folder / ".lock"):
            _replace(staged, folder, sorted(files, key=lambda name: name == MANIFEST), ledger)


def _replace(staged: Path, folder: Path, names: list[str], ledger: set[str]) -> None:
    earlier = set((folder / LEDGER).read_text("utf-8").splitlines()) if (folder / LEDGER).exists() else set()
    suspects = {line.partition(" ")[2] for line in earlier | ledger}
    present = [
        name
        for name in suspects
        if (folder / name).is_file() and ".." not in Path(name).parts and not Path(name).is_absolute()
    ]
    ours = {name for name in present if f"{sha256((folder / name).read_bytes())} {name}" in earlier | ledger}
    write_whole(folder / LEDGER, _lines(earlier | ledger))
    for name in sorted(ours, key=lambda name: name != MANIFEST):
        (folder / name).unlink()
    for name in names:
        if (folder / name).exists():
            _set_aside(folder / name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).rename(folder / name)
    (staged / LEDGER).replace(folder / LEDGER)


def _set_aside(path: Path) -> None:
    kept = next(other for number in count(1) if not (other := path.with_stem(f"{path.stem}.kept-{number}")).exists())
    path.rename(kept)
    console.print(f"{path} was not as a run had left it, so it is kept as {kept.name}.")


def _lines(ledger: set[str]) -> bytes:
    return "\n".join(sorted(ledger)).encode()
