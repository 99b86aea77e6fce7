"""Short names for files and folders that a user sets side by side."""

import os
from collections.abc import Sequence
from pathlib import Path


def names_apart(paths: Sequence[Path]) -> list[str]:
    """Each path's own name. Namesakes get the nearest folder that tells them all apart or, if no one folder does,
    every folder in which they differ."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    return [_name(own, {other for other in parts if other[-1] == own[-1]}) for own in parts]


def _name(own: tuple[str, ...], namesakes: set[tuple[str, ...]]) -> str:
    differing = []
    for depth in range(2, len(own)):
        folders = {other[-depth] if depth < len(other) else "" for other in namesakes}
        if len(folders) == len(namesakes) > 1:
            return f"{own[-depth]}-{own[-1]}"
        if len(folders) > 1:
            differing.append(own[-depth])
    return "-".join([*reversed(differing), own[-1]])
