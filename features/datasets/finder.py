"""From the name in a table to the image file that it means."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from features.errors import InputError, few
from features.files import walk
from features.images import SUFFIXES


def stem(name: str) -> str:
    """A name with forward slashes and without an image extension. Other dots are part of the name."""
    path = name.replace("\\", "/")
    base, suffix = os.path.splitext(path)
    return base if suffix.lower() in SUFFIXES else path


def images_under(root: Path) -> list[Path]:
    return [path for path in walk(root) if path.suffix.lower() in SUFFIXES]


class Finder:
    """Finds a file anywhere under `root`, whatever its case or extension."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def identity(self, name: str) -> str:
        """What a table's name and a file's name must share."""
        return unicodedata.normalize("NFKC", stem(name).rpartition("/")[2]).casefold()  # macOS splits accents off.

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in images_under(self.root):
            files[self.identity(path.name)].append(path.as_posix())
        return files

    def __call__(self, name: str) -> str | None:
        posix = name.replace("\\", "/")
        direct = os.path.normpath(os.path.join(self.root, posix))
        if os.path.isfile(direct):
            return direct
        found = self._files.get(self.identity(name), [])
        if len(found) > 1:
            found = self._closest(posix, found)
        return found[0] if found else None

    def _closest(self, name: str, candidates: list[str]) -> list[str]:
        wanted = stem(name).casefold().split("/")[::-1]

        def likeness(path: str) -> tuple[int, bool]:
            parts = stem(path).casefold().split("/")[::-1]
            shared = next((i for i, (a, b) in enumerate(zip(wanted, parts, strict=False)) if a != b), len(wanted))
            return shared, path.casefold().endswith(os.path.splitext(name)[1].casefold())

        best = max(map(likeness, candidates))
        closest = [path for path in candidates if likeness(path) == best]
        if len(closest) > 1 and len({Path(path).read_bytes() for path in closest}) > 1:
            raise InputError(
                f"The image name '{name}' fits several files: {few(closest)}. Write its path in the table."
            )
        return closest
