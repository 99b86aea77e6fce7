"""Splits a linear function of an encoder's pooled vectors into one term for each patch."""

from collections.abc import Iterator
from math import isqrt
from pathlib import Path

import numpy as np

from features import images
from features.inference.engines import engine_for
from features.jobs import Hardware, Probe, Target

BATCH = 8


def trace(jobs: list[tuple[Target, list[Probe]]], hardware: Hardware) -> Iterator[int]:
    for target, probes in jobs:
        engine = engine_for(target, hardware)
        for start in range(0, len(probes), BATCH):
            batch = probes[start : start + BATCH]
            pictures = [images.decode(Path(probe.path).read_bytes()) for probe in batch]
            outputs = engine(np.stack([images.frame(picture, engine.framing) for picture in pictures]))
            terms = dict(zip(engine.parts, zip(outputs[::2], outputs[1::2], strict=True), strict=True))
            grids = np.stack(
                [
                    _grid(probe, {part: (w[row], v[row]) for part, (w, v) in terms.items()})
                    for row, probe in enumerate(batch)
                ]
            )
            boxes = [np.array(images.box(picture.size, engine.framing)) / (picture.size * 2) for picture in pictures]
            target.shelf.put([probe.key for probe in batch], {"grid": grids.astype(np.float32), "box": np.stack(boxes)})
            yield len(batch)


def _grid(probe: Probe, terms: dict[str, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The terms of all parts, summed on the finest part's grid."""
    grids = [weights * ((values - probe.means[part]) @ probe.slopes[part]) for part, (weights, values) in terms.items()]
    side = max(isqrt(len(grid)) for grid in grids)
    total = np.zeros((side, side))
    for grid in grids:
        own = isqrt(len(grid))
        cells = np.arange(side) * own // side
        total += grid.reshape(own, own)[np.ix_(cells, cells)] * (own / side) ** 2
    return total
