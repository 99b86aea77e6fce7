"""Squared distances to a fold's training rows, which all its kernel models share.

One encoder's part of a distance, in one view, is the same in every model but for a factor. So it is worked out once."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.checksums import digest_of
from dermprobe.features.matrix.blocks import Block, spans
from dermprobe.features.matrix.features import Features

# A shared part is a file of rows² numbers, which is quicker to read than to compute only for wide blocks.
MOST_ROWS, FEWEST_COLUMNS = 6000, 2048


@dataclass(frozen=True)
class Part:
    """Blocks that keep their proportions in every model, their own scaler, and their share of one model's variance."""

    support: Features
    alone: BlockScaler
    share: float

    def points(self, rows: Features) -> tuple[np.ndarray, np.ndarray]:
        """As `KernelHead._points`, but with one length for each row."""
        scaled, lacking = self.alone.scale(rows.only(self.support.blocks))
        return scaled, (np.einsum("ij,ij->i", scaled, scaled) + sum(lacking.values())).astype(scaled.dtype)


@dataclass(frozen=True)
class SharedDistances:
    support: Features
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, support: Features, scaler: BlockScaler) -> Self | None:
        """None where there is nothing to gain. `scaler` was fitted on `support`."""
        if len(support) > MOST_ROWS or support.width < FEWEST_COLUMNS or not isinstance(support.sources[0], Path):
            return None
        owned: dict[tuple[str, ...], dict[Block, float]] = {}
        for block, span in spans(support.blocks):
            owned.setdefault((block.kind, block.view, block.source), {})[block] = scaler.variance_[span].sum()
        parts = []
        for variances in owned.values():
            alone = BlockScaler().fit(own := support.only(list(variances)))
            parts.append(Part(own, alone, float(sum(variances.values()) / (alone.variance_.sum() or 1))))
        return cls(support, tuple(parts))

    def __call__(self, rows: Features) -> np.ndarray:
        narrow = [part for part in self.parts if part.support.width < FEWEST_COLUMNS]
        total = _summed(narrow, [part.share for part in narrow], rows, self.support)
        for part in self.parts:
            if part.support.width >= FEWEST_COLUMNS:
                own = rows.only(part.support.blocks)
                question = f"distances from {own.digests()} {digest_of(own.rows)}"
                distances = part.support.remembered(question, partial(_unweighted, part, rows, self.support))["squares"]
                distances *= part.share
                total += distances
        return total


def _unweighted(part: Part, rows: Features, support: Features) -> Arrays:
    return {"squares": _summed([part], [1], rows, support)}


def _summed(parts: list[Part], shares: list[float], rows: Features, support: Features) -> np.ndarray:
    if not parts:
        return np.zeros((len(rows), len(support)), np.float32)

    def weighted(own: Features) -> tuple[np.ndarray, np.ndarray]:
        points, norms = zip(*(part.points(own) for part in parts), strict=True)
        for values, share in zip(points, shares, strict=True):
            values *= share**0.5
        return np.hstack(points) if points[1:] else points[0], np.array(shares, np.float32) @ norms

    first, first_norms = weighted(rows)
    # A matrix times its own transpose takes half the time.
    second, second_norms = (first, first_norms) if rows is support else weighted(support)
    return squared_distances(first @ second.T, first_norms, second_norms)


def squared_distances(products: np.ndarray, first_norms: np.ndarray, second_norms: np.ndarray) -> np.ndarray:
    """From two sets of rows' inner products, which it overwrites, and their squared lengths."""
    products *= -2
    products += first_norms[:, None]
    products += second_norms
    return products
