"""Splits a linear function of an encoder's pooled vectors into one term for each patch."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dermprobe.features.cache.store import Arrays
from dermprobe.features.data.pictures.framing import shares_of
from dermprobe.features.encoders.inference.batches import in_batches
from dermprobe.features.encoders.inference.devices import device_type
from dermprobe.features.encoders.inference.pooling import Terms, kept_patches, side_of, terms
from dermprobe.features.encoders.inference.views import Batch, Viewer
from dermprobe.features.encoders.jobs import Hardware, MapRequest, Target


def trace(jobs: list[tuple[Target, list[MapRequest]]], hardware: Hardware) -> Iterator[int]:
    for target, requests in jobs:
        work = partial(_traced, Viewer.start(target, hardware))
        for keys, arrays in in_batches(work, requests, device_type(hardware.device)):
            target.shard_folder.put(keys, arrays)
            yield len(keys)


def _traced(viewer: Viewer, requests: Sequence[MapRequest]) -> tuple[list[str], Arrays]:
    batch, encoder = Batch([viewer]), viewer.target.encoder
    for request in requests:
        batch.add(Path(request.path).read_bytes())
    frames = batch.frames(viewer, list(range(len(requests))))

    layers = viewer.engine(frames.pixels, lambda outputs, _: outputs)
    grids = []
    for row, request in enumerate(requests):
        own = slice(row, row + 1)
        tokens = {name: values[own] for name, values in layers.items()}
        grids.append(_grid(request, dict(terms(tokens, encoder, frames.places_of(own))), encoder.is_round))
    arrays = {"grid": np.stack(grids).astype(np.float32), "box": frames.boxes}
    if frames.places is not None:
        arrays["place"] = shares_of(frames.places, frames.boxes)
    return [request.key for request in requests], arrays


def _grid(request: MapRequest, parts: dict[str, Terms], is_round: bool) -> np.ndarray:
    """The terms of all parts, summed on the finest part's grid."""
    side = max(side_of(values.shape[1], is_round) for _, values in parts.values())
    total = np.zeros((side, side))
    for part, (weights, values) in parts.items():
        own = side_of(values.shape[1], is_round)
        grid, cells = np.zeros(own**2), np.arange(side) * own // side
        grid[kept_patches(own, is_round)] = weights.ravel() * ((values[0] - request.means[part]) @ request.slopes[part])
        total += grid.reshape(own, own)[np.ix_(cells, cells)] * (own / side) ** 2
    return total
