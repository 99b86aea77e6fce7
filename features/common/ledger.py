"""The list of the files that a run wrote in its folder. Each line is a checksum, a space and a name."""

from pathlib import Path

from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.files import write_atomically

LEDGER = ".written"


def read(folder: Path) -> set[str]:
    lines = (folder / LEDGER).read_text("utf-8").splitlines() if (folder / LEDGER).is_file() else []
    return {line for line in lines if ".." not in Path(name(line)).parts and not Path(name(line)).is_absolute()}


def write(folder: Path, lines: set[str]) -> None:
    write_atomically(folder / LEDGER, "\n".join(sorted(lines)).encode())


def name(line: str) -> str:
    return line.partition(" ")[2]


def files(folder: Path) -> set[Path]:
    """The listed files that are still there, altered or not."""
    return {path for line in read(folder) if (path := folder / name(line)).is_file()}


def is_unaltered(folder: Path, line: str) -> bool:
    path = folder / name(line)
    return path.is_file() and line.startswith(file_digest(path))
