"""From a grid of patch tokens to a vector. Every pool is a weighted sum over patches, so evidence can be mapped back.

centre: Gaussian weights about the lesion where it has been found, and otherwise about the middle of the picture.
lesion: the centre weights, raised for patches that differ from the skin around them.
spread: the standard deviation of the tokens under the centre weights, which measures how uneven the lesion is.

Tokens are numpy's arrays or torch's tensors, so that a GPU pools its own.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import count
from math import isqrt
from typing import Any

import numpy as np

from dermprobe.features.encoders.catalogue import PATCH_POOLS, Encoder

# As shares of the frame's side, and of the lesion's.
SIGMA, LESION_SIGMA = 0.175, 1 / 3.5
# The skin lies where a Gaussian this much wider falls below uniform.
RIM_WIDENING = 0.6 / 0.35
EPSILON = 1e-6

Tokens = Any
# The weights (batch or 1, 1, patches) and the values (batch, patches, width) whose product is a pooled vector.
Terms = tuple[Tokens, Tokens]


def kept_patches(side: int, is_round: bool) -> np.ndarray:
    """The positions, row by row, of the patches that an encoder works on."""
    axis = np.arange(side) - (side - 1) / 2
    return np.flatnonzero(np.hypot(axis[:, None], axis) < (side / 2 if is_round else side))


@cache
def side_of(patches: int, is_round: bool) -> int:
    return next(side for side in count(isqrt(patches)) if len(kept_patches(side, is_round)) >= patches)


def pooled(outputs: Mapping[str, Tokens], encoder: Encoder, places: np.ndarray | None) -> dict[str, Tokens]:
    """From a network's outputs to an encoder's parts. `places` has each lesion's x, y, width and height, as shares of
    its frame."""
    parts = {name: (weights @ values)[:, 0] for name, (weights, values) in terms(outputs, encoder, places)}
    return parts | {name: vector for name, vector in outputs.items() if not name.startswith("patches")}


def terms(outputs: Mapping[str, Tokens], encoder: Encoder, places: np.ndarray | None) -> Iterator[tuple[str, Terms]]:
    for name, tokens in outputs.items():
        kind, _, layer = name.partition(".")
        if kind == "patches":
            grid = _Grid(tokens, encoder.is_round, places)
            yield from ((f"{pool}.{layer}", getattr(grid, pool)()) for pool in encoder.pools if pool in PATCH_POOLS)


class _Grid:
    def __init__(self, tokens: Tokens, is_round: bool, places: np.ndarray | None) -> None:
        side = side_of(tokens.shape[1], is_round)
        if places is None:
            axis, middles, sigmas = np.linspace(0, 1, side), np.full((1, 2), 0.5), np.full((1, 2), SIGMA)
        else:
            axis, middles, sigmas = (np.arange(side) + 0.5) / side, places[:, :2], LESION_SIGMA * places[:, 2:]
        across, down = np.moveaxis(((axis - middles[..., None]) / sigmas[..., None]) ** 2, 1, 0)
        squares = (across[:, None] + down[..., None]).reshape(len(middles), 1, -1)[..., kept_patches(side, is_round)]
        squares -= squares.min(-1, keepdims=True)
        wide = _normalised(np.exp(-squares / (2 * RIM_WIDENING**2)))
        rim = np.maximum(1 / tokens.shape[1] - wide, 0) + EPSILON**2
        beside_tokens = getattr(tokens, "new_tensor", np.float32)
        self.tokens, self.rim_weights = tokens, beside_tokens(_normalised(rim))
        self.centre_weights = beside_tokens(_normalised(np.exp(-squares / 2)))

    def centre(self) -> Terms:
        return self.centre_weights, self.tokens

    def lesion(self) -> Terms:
        unlike_skin = ((self.tokens - self.rim_weights @ self.tokens) ** 2).mean(-1)[:, None] + EPSILON
        return _normalised(self.centre_weights * _normalised(unlike_skin) ** 2), self.tokens

    def spread(self) -> Terms:
        squares = (self.tokens - self.centre_weights @ self.tokens) ** 2
        squares *= (self.centre_weights @ squares + EPSILON) ** -0.5
        return self.centre_weights, squares


def _normalised(weights: Tokens) -> Tokens:
    return weights / weights.sum(-1)[..., None]
