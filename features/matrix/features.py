"""The feature matrix. It is never held whole: a caller asks for some blocks and some rows, and copies only those."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.checksums import digest_of, name_of
from dermprobe.features.common.files import write_atomically
from dermprobe.features.matrix.blocks import EMBEDDING, Block, spans

BATCH_CELLS = 2**25
BATCH_ROWS = 4096
REMEMBERED = ".remembered"

Filled = tuple[Block, np.ndarray]


@dataclass(frozen=True)
class Features:
    """A row for each of `rows`, with NaN for what a lesion lacks.

    Each block's values are an array, or a file named by their digest, which other processes and machines can read."""

    blocks: tuple[Block, ...]
    sources: tuple[np.ndarray | Path, ...]
    rows: np.ndarray

    @classmethod
    def of(cls, filled: Iterable[Filled], rows: int, folder: Path | None = None) -> "Features":
        """As float32, with each feature group's blocks side by side. With a `folder`, the values go there one at a
        time."""
        kept = []
        for block, values in filled:
            values = values.astype(np.float32, copy=False)
            kept.append((block, _written(values, folder) if folder else values))
        kept.sort(key=lambda pair: (pair[0].kind != EMBEDDING, pair[0].kind, pair[0].view))
        return cls(tuple(block for block, _ in kept), tuple(source for _, source in kept), np.arange(rows))

    @classmethod
    def split(cls, matrix: np.ndarray, blocks: Sequence[Block]) -> "Features":
        return cls(tuple(blocks), tuple(matrix[:, span] for _, span in spans(blocks)), np.arange(len(matrix)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        return replace(self, rows=self.rows[rows])

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def only(self, blocks: Sequence[Block]) -> "Features":
        """These blocks, in the order given. One that is not here is all missing."""
        here, size = dict(zip(self.blocks, self.sources, strict=True)), self.rows.max(initial=0) + 1
        sources = (here.get(block, np.broadcast_to(np.float32("nan"), (size, block.width))) for block in blocks)
        return Features(tuple(blocks), tuple(sources), self.rows)

    def where(self, **wanted: str) -> "Features":
        """The blocks with these attributes, such as `kind` or `feature_group`."""
        kept = [i for i, block in enumerate(self.blocks) if all(getattr(block, a) == b for a, b in wanted.items())]
        return Features(tuple(self.blocks[i] for i in kept), tuple(self.sources[i] for i in kept), self.rows)

    def parts(self) -> Iterator[np.ndarray]:
        """A copy of each block's values."""
        for source in self.sources:
            # Mapped afresh each time, so that the pages read do not stay in this process's memory.
            yield np.asarray(np.load(source, "r") if isinstance(source, Path) else source)[self.rows]

    def matrix(self) -> np.ndarray:
        return np.hstack([np.empty((len(self), 0), np.float32), *self.parts()])

    def batches(self) -> Iterator["Features"]:
        size = max(1, min(BATCH_ROWS, BATCH_CELLS // self.width))
        return (self[start : start + size] for start in range(0, len(self), size))

    def digests(self) -> list[str]:
        """For each block, a name that any change to its values changes, in any row."""
        return [source.stem if isinstance(source, Path) else digest_of(source) for source in self.sources]

    def remembered(self, question: str, answer: Callable[[], Arrays]) -> Arrays:
        """`answer()`, in C order, which may depend only on `question` and on these blocks' values in these rows.

        Where the values are files it is kept beside them, so that the models of one fold work it out once."""
        if not isinstance(first := self.sources[0], Path):
            return answer()
        path = first.with_name(
            name_of([question, repr(self.blocks), self.digests(), digest_of(self.rows)]) + REMEMBERED
        )
        if not path.exists():
            write_atomically(path, safetensors.numpy.save(answer()))
        return safetensors.numpy.load_file(path)

    def forget(self) -> None:
        """Removes what was remembered, which would otherwise fill the disk over many cross-validations."""
        if isinstance(first := self.sources[0], Path):
            for path in list(first.parent.glob(f"*{REMEMBERED}")):
                path.unlink()


def _written(values: np.ndarray, folder: Path) -> Path:
    path, file = folder / f"{digest_of(values)}.npy", io.BytesIO()
    np.save(file, values)  # Straight to disk, numpy would not say that a failed write means a full disk.
    write_atomically(path, file.getvalue())
    return path
