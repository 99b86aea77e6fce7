"""The content-addressed cache.

Vectors lie in `vectors/<recipe>/<checksum>.safetensors`. A shard is named after its own bytes and written whole, so
a killed run keeps its finished shards, runs can share a cache without a lock, and damage shows on reading.
"""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from dermprobe.features.common.checksums import file_digest, name_of, read_with_checksum, sha256, write_with_checksum
from dermprobe.features.common.files import write_atomically
from dermprobe.features.common.progress import console

FORMAT = 1
REMEMBER_ABOVE_BYTES = 500_000
# File times are coarse: an edit this soon after the last one could leave them unchanged.
SETTLED_SECONDS = 2

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Store:
    root: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", self.root.absolute())  # A cluster's workers have other working folders.

    def digest(self, path: str | Path) -> str:
        """The SHA-256 of a file. That of a large file is remembered until the file is touched."""
        status = Path(path).stat()
        memo = None
        if status.st_size > REMEMBER_ABOVE_BYTES and time.time() - status.st_ctime > SETTLED_SECONDS:
            identity = [str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            memo = self.root / "digests" / name_of(identity)
            if remembered := read_with_checksum(memo):
                return remembered.decode()
        digest = file_digest(path)
        if memo:
            write_with_checksum(memo, digest.encode())
        return digest

    def shard_folder(self, recipe: Mapping[str, object], name: str = "") -> "ShardFolder":
        """The place for vectors made by one recipe: everything that shapes them but the image.

        `name` is only a label, for people."""
        described = {"format": FORMAT, **recipe}
        shard_folder = ShardFolder(self.root / "vectors" / name_of(described))
        if not (shard_folder.folder / "recipe.json").exists():
            write_atomically(
                shard_folder.folder / "recipe.json", json.dumps(described | {"name": name}, indent=1).encode()
            )
        return shard_folder


@dataclass(frozen=True)
class ShardFolder:
    """Each entry is a digest with one row in each of several named arrays."""

    folder: Path

    def shards(self) -> list[Path]:
        return sorted(self.folder.glob("*.safetensors"))

    def put(self, digests: list[str], arrays: Arrays) -> None:
        keys = np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(-1, 32)
        content = safetensors.numpy.save({"digests": keys, **arrays})
        write_atomically(self.folder / f"{sha256(content)}.safetensors", content)

    def read(self, wanted: Collection[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The wanted entries, a shard at a time, each once. A damaged shard is removed, to be computed again."""
        left = set(wanted)
        for shard in self.shards():
            digests = digests_in(shard)
            rows = [row for row, digest in enumerate(digests) if digest in left]
            if rows and (arrays := verified(shard)):
                found = [digests[row] for row in rows]
                left.difference_update(found)
                chosen = rows if len(rows) < len(digests) else slice(None)
                yield found, {name: array[chosen] for name, array in arrays.items() if name != "digests"}

    def fill(self, parts: Arrays, digests: Sequence[object], wanted: Collection[str]) -> frozenset[str]:
        """Puts the wanted entries into `parts`, which has a row for each of `digests`. Returns those that it lacks."""
        rows_of = defaultdict(list)
        for row, digest in enumerate(digests):
            rows_of[digest].append(row)
        lacking = set(wanted)
        for found, arrays in self.read(wanted):
            lacking.difference_update(found)
            into = np.concatenate([rows_of[digest] for digest in found])
            sources = np.repeat(np.arange(len(found)), [len(rows_of[digest]) for digest in found])
            for name, array in arrays.items():
                if name not in parts:
                    parts[name] = np.full((len(digests), array.shape[1]), np.nan, np.float32)
                parts[name][into] = array[sources]
        return frozenset(lacking)

    def unlisted(self, wanted: Collection[str]) -> frozenset[str]:
        """Those that no shard lists. It is quick, as it checks no shard for damage."""
        return frozenset(wanted).difference(*map(digests_in, self.shards()))

    def lacking(self, wanted: Collection[str]) -> frozenset[str]:
        return frozenset(wanted).difference(*(digests for digests, _ in self.read(wanted)))

    def get(self, wanted: Collection[str]) -> dict[str, Arrays]:
        return {
            digest: {name: array[row] for name, array in arrays.items()}
            for digests, arrays in self.read(wanted)
            for row, digest in enumerate(digests)
        }


def digests_in(shard: Path) -> list[str]:
    try:
        with safe_open(shard, "numpy") as file:
            return [row.tobytes().hex() for row in file.get_tensor("digests")]
    except FileNotFoundError:  # Another run pruned it.
        return []
    except SafetensorError:
        _discard(shard)
        return []


def verified(shard: Path) -> Arrays | None:
    try:
        content = shard.read_bytes()
    except FileNotFoundError:
        return None
    if sha256(content) != shard.stem:
        _discard(shard)
        return None
    return safetensors.numpy.load(content)


def _discard(shard: Path) -> None:
    console.print(f"Removing the damaged cache file {shard}; its vectors are computed again when needed.")
    shard.unlink(missing_ok=True)
