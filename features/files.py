"""Writing files whole, and finding them under a folder."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

PARTIAL = ".partial"


def write_whole(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
