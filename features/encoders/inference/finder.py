"""Finds the lesion: its place and its size, as x, y, width and height in shares of the picture.

The first blocks of DINOv2-S see the whole picture, coarsely. A small network then has each patch vote for where the
lesion's middle is and how large it is, and the votes that agree most win. scripts/fit_finder.py fits that network."""

from collections.abc import Sequence
from functools import cache
from math import isqrt

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from dermprobe.features.cache.store import Arrays
from dermprobe.features.data.pictures.framing import Picture, frame, shares_of, square_about
from dermprobe.features.encoders.catalogue import FINDER_HEAD
from dermprobe.features.encoders.inference.engines import Engine

# Two votes agree if they are within about this share of the lesion's size.
AGREEMENT = 1 / 3
# A lesion under this share of the picture spans too few patches to be measured, so a window about it is searched again.
SMALL = 0.2
WINDOW_ZOOM = 3.0


def find(pictures: Sequence[Picture], engine: Engine) -> np.ndarray:
    places = _look(np.stack([frame(picture.reduced, engine.framing) for picture in pictures]), engine)
    if small := np.flatnonzero(np.sqrt(places[:, 2] * places[:, 3]) < SMALL).tolist():
        boxes = np.array([square_about(places[row], pictures[row].reduced.size, WINDOW_ZOOM) for row in small])
        closer = np.stack([pictures[row].cut(box, engine.framing.size) for row, box in zip(small, boxes, strict=True)])
        places[small] = shares_of(_look(closer, engine), boxes)
    return places


def patch_tokens(pixels: np.ndarray, engine: Engine) -> np.ndarray:
    """(batch, patches, width), with the layers side by side."""
    layers = engine(pixels, lambda outputs, _: outputs)
    return np.concatenate([layers[name] for name in sorted(layers)], axis=2)


def patch_middles(side: int) -> np.ndarray:
    axis = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def _look(pixels: np.ndarray, engine: Engine) -> np.ndarray:
    return elected(votes(patch_tokens(pixels, engine), _head()))


@cache
def _head() -> Arrays:
    return safetensors.numpy.load_file(FINDER_HEAD)


def votes(tokens: np.ndarray, head: Arrays) -> np.ndarray:
    """For each patch: its vote's logit, the way to the lesion's middle in patches, and the log of the lesion's size."""
    count, side = len(tokens), isqrt(tokens.shape[1])
    own = tokens @ head["patch"] + tokens.mean(axis=1, keepdims=True) @ head["picture"] + head["patch_bias"]
    own = np.maximum(own, 0)
    padded = np.pad(own.reshape(count, side, side, -1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    around = sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(count, side**2, -1)
    hidden = own + np.maximum(around @ head["around"] + head["around_bias"], 0)
    return hidden @ head["vote"] + head["vote_bias"]


def elected(ballots: np.ndarray) -> np.ndarray:
    """The mean of the votes that agree with the best supported one. A mean of all would fall between two lesions."""
    side = isqrt(ballots.shape[1])
    middles, log_sizes = patch_middles(side) + ballots[..., 1:3] / side, ballots[..., 3:]
    apart = (middles[:, :, None] - middles[:, None]) / (AGREEMENT * np.exp(log_sizes)[:, :, None])
    support = np.exp(-(apart**2).sum(axis=-1) / 2) * softmax(ballots[..., 0], axis=1)[:, None]
    weights = support[np.arange(len(support)), support.sum(axis=2).argmax(axis=1)][..., None]
    weights /= weights.sum(axis=1, keepdims=True)
    return np.hstack([(weights * middles).sum(axis=1).clip(0, 1), np.exp((weights * log_sizes).sum(axis=1))])
