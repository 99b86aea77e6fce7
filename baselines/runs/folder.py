"""Puts a run's files in place, never at the cost of an earlier run or of a file that a run did not write."""

import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from dermprobe.baselines.runs.overwriting import is_among, require_usable, set_aside
from dermprobe.features.common import ledger
from dermprobe.features.common.checksums import sha256
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import clear_scratch, lock, scratch_folder, write_atomically
from dermprobe.features.common.progress import console

MANIFEST = "run.json"
CARD = "model/model.json"
EARLIER = "earlier"
# While one run takes another's place, this file holds the number of the earlier one's copy.
REPLACING = ".replacing"


def require_replaceable(folder: Path, inputs: Collection[Path], names: Collection[str] = ()) -> None:
    """Refuses a folder in which writing a run, with these file `names`, would displace an input or break a run."""
    require_usable(folder)
    ours = ledger.files(folder)
    in_the_way = {folder / name for name in (MANIFEST, CARD, *names) if (folder / name).exists()} - ours
    for path in sorted(ours | in_the_way):
        places = [path, *path.resolve().parents] if path in in_the_way else [path]
        if any(is_among(place, inputs) for place in places):
            raise InputError(f"Writing to {folder} would replace the input {path}. Choose another --out.")
    if in_the_way & {folder / MANIFEST, folder / CARD}:
        raise InputError(
            f"{folder} seems to hold a run, but not the list of its files ({ledger.LEDGER}), so that run could not be "
            "kept whole. Choose another --out."
        )


def publish(files: Mapping[str, bytes], folder: Path, inputs: Collection[Path] = ()) -> None:
    """Everything is first written aside. A new folder then appears in one rename. In an existing one, a different
    run is first copied to `earlier/`, and `run.json` comes last, so a folder that has it is whole."""
    lines = {f"{sha256(content)} {name}" for name, content in files.items()}
    clear_scratch(folder.parent)
    with scratch_folder(folder if folder.exists() else folder.parent) as scratch:
        staged = scratch / "run"
        for name, content in files.items():
            write_atomically(staged / name, content)
        ledger.write(staged, lines)
        if not folder.exists():
            with suppress(OSError):  # Another run may have made it just now.
                staged.rename(folder)
                return
        with lock(folder / ".lock"):
            require_replaceable(folder, inputs, files)
            _replace(staged, folder)


def whole_run(folder: Path) -> Path:
    """The folder or, if a command was stopped while it replaced the run there, that run's copy."""
    if (folder / MANIFEST).exists() or not (folder / REPLACING).exists():
        return folder
    kept = folder / EARLIER / (folder / REPLACING).read_text()
    console.print(f"The last run in {folder} was stopped as it wrote. The one before it is whole, in {kept}.")
    return kept


def is_current(folder: Path, fingerprint: str) -> bool:
    """Whether the folder holds, whole and unaltered, the run with this fingerprint."""
    clear_scratch(folder)
    try:
        if json.loads((folder / MANIFEST).read_bytes())["fingerprint"] != fingerprint:
            return False
    except (OSError, ValueError, LookupError, TypeError):
        return False
    lines = ledger.read(folder)
    return bool(lines) and all(ledger.is_unaltered(folder, line) for line in lines)


def _replace(staged: Path, folder: Path) -> None:
    new = ledger.read(staged)
    both = ledger.read(folder) | new
    unaltered = {line for line in both if ledger.is_unaltered(folder, line)}
    ours, names = set(map(ledger.name, unaltered)), set(map(ledger.name, new))
    # The manifest holds timings, so it alone does not make a run a different one.
    results = {line for line in unaltered if ledger.name(line) != MANIFEST}
    if whole_run(folder) == folder and not results <= new:
        _keep(folder, results, staged.with_name(EARLIER))
        if MANIFEST in ours:
            (folder / MANIFEST).unlink()
        elif (folder / MANIFEST).exists():
            set_aside(folder / MANIFEST)
    ledger.write(folder, both)
    for name in ours - names:
        (folder / name).unlink()
    for name in sorted(names, key=lambda name: name == MANIFEST):
        if name not in ours and (folder / name).exists():
            set_aside(folder / name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(folder / name)
    (folder / REPLACING).unlink(missing_ok=True)
    ledger.write(folder, new)


def _keep(folder: Path, results: set[str], copy: Path) -> None:
    """Copies the folder's run to `earlier/`, unless it is there already."""
    for number in count(1):
        kept = folder / EARLIER / str(number)
        if not kept.exists() or ((kept / MANIFEST).exists() and all(ledger.is_unaltered(kept, own) for own in results)):
            break
    if not kept.exists():
        for path in (*ledger.files(folder), folder / ledger.LEDGER):
            target = copy / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
        kept.parent.mkdir(exist_ok=True)
        copy.rename(kept)
    write_atomically(folder / REPLACING, kept.name.encode())
    console.print(f"{folder} held a different run, which is kept in {kept}.")
