"""From the names in a table to the picture files that they mean."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.pictures.images import has_picture_suffix
from dermprobe.features.data.reading.inventory import Inventory, is_companion
from dermprobe.features.data.tables.table import key

# What Label Studio puts before a name, and Roboflow and ISIC after one.
DECORATION = re.compile(r"^[0-9a-f]{8}-(?![0-9a-f]{4}-)|(_[a-z]{3,4})?\.rf\.\w+$|_downsampled$")


def stem(name: str) -> str:
    """A name with forward slashes and without a picture's extension. Other dots are part of the name."""
    path = name.replace("\\", "/")
    return os.path.splitext(path)[0] if has_picture_suffix(path) else path


def identity(name: str) -> str:
    """What a table's name and a file's name usually share."""
    return unicodedata.normalize("NFKC", stem(name).rpartition("/")[2]).casefold()  # macOS splits accents off.


def undecorated(name: str) -> str:
    """What they still share after an export has made a web address of one, or added to it."""
    address = re.sub(r"\?(?!d=).*", "", unquote(name))
    return key(DECORATION.sub("", re.sub(r"^(\d+)\.0$", r"\1", identity(address))))


def _folders(name: str) -> list[str]:
    """From the nearest outwards."""
    parts = unicodedata.normalize("NFKC", name.replace("\\", "/")).casefold().split("/")
    return [part for part in reversed(parts[:-1]) if part not in ("", ".", "..")]


class Index:
    """Pictures by what `reduce` makes of their names."""

    def __init__(self, pictures: Mapping[str, str], reduce: Callable[[str], str]) -> None:
        self.pictures, self.reduce = pictures, reduce
        self.by_name: defaultdict[str, list[str]] = defaultdict(list)
        for name in pictures:
            self.by_name[reduce(name)].append(name)
        parents = {name.rpartition("/")[0] for name in pictures}
        self.folders = {folder for parent in parents for folder in _folders(f"{parent}/")}

    def candidates(self, name: str) -> list[str]:
        return [found for found in self.by_name.get(self.reduce(name), ()) if not self._contradicts(name, found)]

    def _contradicts(self, name: str, found: str) -> bool:
        """A folder in the name may be stale, but not if it is there, or is numbered like the file's own."""
        ours, theirs = _folders(name), _folders(found)
        for folder, other in zip(ours, theirs, strict=False):
            if folder not in theirs:
                return folder in self.folders or re.sub(r"\d+", "0", folder) == re.sub(r"\d+", "0", other)
        return False

    def closest(self, name: str, candidates: list[str]) -> str:
        def likeness(found: str) -> tuple[tuple[int, int], bool, bool]:
            same_suffix = found.casefold().endswith(os.path.splitext(name)[1].casefold())
            return _agreement(name, found), is_companion(found) == is_companion(name), same_suffix

        if len(candidates) > 1:
            best = max(map(likeness, candidates))
            candidates = [found for found in candidates if likeness(found) == best]
        if len(candidates) > 1 and len({Path(self.pictures[found]).read_bytes() for found in candidates}) > 1:
            raise InputError(
                f"The image name '{name}' fits several files: {abbreviate(candidates)}. Write its path in the table."
            )
        return candidates[0]


def _agreement(name: str, found: str) -> tuple[int, int]:
    """How many folders the two have in common from the nearest outwards, and how many in all."""
    ours, theirs = _folders(name), _folders(found)
    return len(os.path.commonprefix([ours, theirs])), len(set(ours) & set(theirs))


class Finder:
    """Finds a picture anywhere in an inventory, whatever its case or extension. No file stands in for another."""

    def __init__(self, inventory: Inventory, loosely: Callable[[str], str] = undecorated) -> None:
        self.inventory, self.loosely = inventory, loosely

    @cached_property
    def exact(self) -> Index:
        return Index(self.inventory.pictures, identity)

    @cached_property
    def _loose(self) -> Index:
        return Index(self.inventory.pictures, self.loosely)

    @cached_property
    def _packed(self) -> Index:
        members = {name: path for own in self.inventory.packed.values() for name, path in own.items()}
        return Index(members, identity)

    def _indexes(self) -> Iterable[Index]:
        """Each is made only when those before it fail."""
        yield self.exact
        yield self._packed
        yield self._loose

    def knows(self, name: str) -> bool:
        return bool(self.exact.by_name.get(identity(name)))

    def __call__(self, names: pd.Series) -> pd.Series:
        """Each name's file; missing where it is not found."""
        paths: dict[str, str] = {}
        claims: defaultdict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
        distinct = names.dropna().unique()
        for name in distinct:
            direct = os.path.normpath(os.path.join(self.inventory.root, name.replace("\\", "/")))
            if os.path.isfile(direct):
                claims[direct][name] = (1,)
                continue
            for rank, index in enumerate(self._indexes()):
                if candidates := index.candidates(name):
                    found = index.closest(name, candidates)
                    claims[index.pictures[found]][name] = (-rank, *_agreement(name, found))
                    break
        for path, claimants in claims.items():
            paths |= dict.fromkeys(_rightful(claimants), path)

        paths = self._without_masks(paths)
        self.inventory.used.update(paths.values())
        return names.map(paths).astype("str")

    def _without_masks(self, paths: dict[str, str]) -> dict[str, str]:
        """A mask has its picture's name, so it would be found in place of a missing one."""
        masks = {name for name, path in paths.items() if is_companion(self.inventory.relative(path))}
        strays = {name for name in masks if not is_companion(name)}
        return paths if len(masks) > len(paths) / 2 else {name: paths[name] for name in paths if name not in strays}


def _rightful(claimants: dict[str, tuple[float, ...]]) -> list[str]:
    """Of several names that lead to one file: the closest, and those that are only other ways to write it."""
    if len(claimants) == 1:
        return list(claimants)

    def same(first: str, second: str) -> bool:
        pairs = zip(_folders(first), _folders(second), strict=False)
        return identity(first) == identity(second) and all(ours == theirs for ours, theirs in pairs)

    best = [name for name, closeness in claimants.items() if closeness == max(claimants.values())]
    is_clear = max(claimants.values()) == (1,) or all(same(best[0], name) for name in best)
    return [name for name in claimants if is_clear and (name in best or same(best[0], name))]
