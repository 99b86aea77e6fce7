"""Puts a run's files in place: all of them or none, and never at the cost of a file that a run did not write."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

from features.checksums import file_digest, sha256
from features.errors import InputError
from features.files import clear_scratch, scratch_folder, write_whole
from features.progress import console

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
    clear_scratch(folder.parent)
    with scratch_folder(folder if folder.exists() else folder.parent) as scratch:
        staged = scratch / "run"
        for name, content in {**files, LEDGER: _lines(ledger)}.items():
            write_whole(staged / name, content)
        if not folder.exists():
            with suppress(OSError):  # Another run may have made it just now.
                staged.rename(folder)
                return
        with FileLock(folder / ".lock"):
            _replace(staged, folder, sorted(files, key=lambda name: name == MANIFEST), ledger)


def is_current(folder: Path, fingerprint: str) -> bool:
    """Whether the folder holds, whole and unaltered, the run with this fingerprint."""
    clear_scratch(folder)
    try:
        if json.loads((folder / MANIFEST).read_bytes())["fingerprint"] != fingerprint:
            return False
    except (OSError, ValueError, LookupError, TypeError):
        return False
    ledger = _ledger(folder)
    return bool(ledger) and len(_unaltered(folder, ledger)) == len(ledger)


def _ledger(folder: Path) -> set[str]:
    return set((folder / LEDGER).read_text("utf-8").splitlines()) if (folder / LEDGER).exists() else set()


def _unaltered(folder: Path, ledger: set[str]) -> set[str]:
    """The names of the ledger's files that are as a run wrote them."""
    names = {line.partition(" ")[2] for line in ledger}
    inside = (name for name in names if ".." not in Path(name).parts and not Path(name).is_absolute())
    return {name for name in inside if (folder / name).is_file() and f"{file_digest(folder / name)} {name}" in ledger}


def _replace(staged: Path, folder: Path, names: list[str], ledger: set[str]) -> None:
    both = _ledger(folder) | ledger
    ours = _unaltered(folder, both)
    write_whole(staged.with_name(LEDGER), _lines(both))
    staged.with_name(LEDGER).replace(folder / LEDGER)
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
