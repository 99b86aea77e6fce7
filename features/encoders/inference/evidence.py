"""Splits a linear function of an encoder's pooled vectors into one term for each patch."""

from collections.abc import Iterator
from math import isqrt
from pathlib import Path

import numpy as np

from dermprobe.features.data.pictures import images
from dermprobe.features.encoders.inference.engines import engine_for
from dermprobe.features.encoders.jobs import Hardware, MapRequest, Target

BATCH = 8


def trace(jobs: list[tuple[Target, list[MapRequest]]], hardware: Hardware) -> Iterator[int]:
    for target, requests in jobs:
        engine = engine_for(target, hardware)
        for start in range(0, len(requests), BATCH):
            batch = requests[start : start + BATCH]
            pictures = [images.decode(Path(request.path).read_bytes()) for request in batch]
            outputs = engine(np.stack([images.frame(picture, engine.framing) for picture in pictures]))
            terms = dict(zip(engine.parts, zip(outputs[::2], outputs[1::2], strict=True), strict=True))
            grids = np.stack(
                [
                    _grid(request, {part: (w[row], v[row]) for part, (w, v) in terms.items()})
                    for row, request in enumerate(batch)
                ]
            )
            boxes = [np.array(images.box(picture.size, engine.framing)) / (picture.size * 2) for picture in pictures]
            target.shard_folder.put(
                [request.key for request in batch], {"grid": grids.astype(np.float32), "box": np.stack(boxes)}
            )
            yield len(batch)


def _grid(request: MapRequest, terms: dict[str, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The terms of all parts, summed on the finest part's grid."""
    grids = [
        weights * ((values - request.means[part]) @ request.slopes[part]) for part, (weights, values) in terms.items()
    ]
    side = max(isqrt(len(grid)) for grid in grids)
    total = np.zeros((side, side))
    for grid in grids:
        own = isqrt(len(grid))
        cells = np.arange(side) * own // side
        total += grid.reshape(own, own)[np.ix_(cells, cells)] * (own / side) ** 2
    return total
