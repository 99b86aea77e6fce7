"""Training rows as a saved model keeps them: rounded, and compressed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow
from sklearn.utils import gen_batches

# The rounding errors of many columns average out, so a step may grow with the root of their number. In standard
# deviations, it is 0.085 for the default encoders' 10,368 columns, which takes under six bits a value.
STEP_PER_ROOT_OF_WIDTH = 1 / 1200
# One byte holds a value if it reaches this many standard deviations.
REACH = 6
# So many rows, as floats, stay in the processor's cache.
BATCH_ROWS = 128


@dataclass(frozen=True)
class Quantised:
    """A matrix as whole multiples of each column's step. `packed` holds those, as `dtype`, under Zstandard."""

    packed: np.ndarray
    dtype: str
    rows: int
    steps: np.ndarray

    @classmethod
    def of(cls, centred: np.ndarray) -> Self:
        step = STEP_PER_ROOT_OF_WIDTH * centred.shape[1] ** 0.5
        dtype = "<i1" if step * np.iinfo(np.int8).max >= REACH else "<i2"
        # A column with an outlier gets longer steps, so that nothing is clipped.
        steps = np.maximum(step * centred.std(axis=0), np.abs(centred).max(axis=0) / np.iinfo(dtype).max)
        codes = np.rint(centred / np.where(steps, steps, 1)).astype(dtype)
        packed = pyarrow.compress(codes.tobytes(), "zstd")
        return cls(np.frombuffer(packed, np.uint8), dtype, len(codes), steps.astype(np.float32))

    def codes(self) -> np.ndarray:
        size = self.rows * len(self.steps) * np.dtype(self.dtype).itemsize
        content = pyarrow.decompress(self.packed.data, size, "zstd")
        return np.frombuffer(content, self.dtype).reshape(self.rows, -1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.codes() * self.steps, dtype)


@dataclass(frozen=True)
class CorrectedRows:
    """Quantised matrices side by side, plus the part of their rounding errors that matters: `basis @ errors`."""

    parts: tuple[Quantised, ...]
    basis: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, parts: list[Quantised], exact: np.ndarray, weights: np.ndarray) -> Self:
        """The sum of the rows under each column of `weights` is that of the `exact` rows."""
        basis = np.linalg.qr(weights).Q.astype(np.float32)
        rounded = np.hstack([basis.T @ np.asarray(part) for part in parts])
        return cls(tuple(parts), basis, (basis.T @ exact - rounded).astype(np.float32))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.basis @ self.errors
        for part, own in zip(self.parts, self._split(values), strict=True):
            own += np.asarray(part)
        return np.asarray(values, dtype)

    def inner_products(self, rows: np.ndarray) -> np.ndarray:
        products = (rows @ self.errors.T) @ self.basis.T
        for part, own in zip(self.parts, self._split(rows), strict=True):
            if own.any():  # A view that every row lacks need not be unpacked.
                products += inner_products(own * part.steps, part.codes())
        return products

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(values, np.cumsum([len(part.steps) for part in self.parts[:-1]], dtype=int))


def inner_products(rows: np.ndarray, kept: np.ndarray | CorrectedRows) -> np.ndarray:
    """`rows @ kept.T`. Making floats of all that is kept at once would take longer than the product of a few rows."""
    if isinstance(kept, CorrectedRows):
        return kept.inner_products(rows)
    if kept.dtype == rows.dtype:
        return rows @ kept.T
    return np.hstack([rows @ kept[batch].astype(rows.dtype).T for batch in gen_batches(len(kept), BATCH_ROWS)])
