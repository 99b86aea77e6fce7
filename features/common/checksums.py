"""Names that follow from content, and files that carry their own checksum."""

import hashlib
import json
from pathlib import Path

import numpy as np

from dermprobe.features.common.files import write_atomically


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def name_of(description: object) -> str:
    """A short name that any change to a JSON value changes."""
    return sha256(json.dumps(description, sort_keys=True).encode())[:32]


def digest_of(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def write_with_checksum(path: Path, content: bytes) -> None:
    """Write a cache file that begins with its own checksum."""
    write_atomically(path, hashlib.sha256(content).digest(), content)


def read_with_checksum(path: Path) -> bytes | None:
    """What `write_sealed` wrote, or None if the file is absent or damaged."""
    try:
        with path.open("rb") as file:
            checksum, content = file.read(32), file.read()
    except FileNotFoundError:
        return None
    return content if hashlib.sha256(content).digest() == checksum else None
