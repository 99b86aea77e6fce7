"""From a grid of patch tokens to a vector. Every pool is a weighted sum over patches, so evidence can be mapped back.

centre: Gaussian weights about the middle of the picture, where the lesion usually is.
lesion: the centre weights, raised for patches that differ from the skin at the picture's rim.
spread: the standard deviation of the tokens under the centre weights, which measures how uneven the lesion is.
"""

from collections.abc import Callable

import torch
from torch import Tensor

SIGMA = 0.35
RIM_SIGMA = 0.6
EPSILON = 1e-6


def gaussian(side: int, sigma: float) -> Tensor:
    axis = torch.linspace(-1, 1, side) if side > 1 else torch.zeros(1)
    weights = torch.exp(-(axis[:, None] ** 2 + axis**2) / (2 * sigma**2)).reshape(1, -1)
    return weights / weights.sum()


class Grid(torch.nn.Module):
    """The fixed weights for one size of grid. Pools take tokens (batch, patches, width) and return the weights
    (batch or 1, 1, patches) and the values whose product is the pooled vector."""

    centre_weights: Tensor
    rim_weights: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        rim = (1 / side**2 - gaussian(side, RIM_SIGMA)).clamp(min=0) + EPSILON**2
        self.register_buffer("centre_weights", gaussian(side, SIGMA)[None])
        self.register_buffer("rim_weights", (rim / rim.sum())[None])

    def centre(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self.centre_weights, tokens

    def lesion(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        unlike_skin = ((tokens - self.rim_weights @ tokens) ** 2).mean(-1)[:, None] + EPSILON
        weights = self.centre_weights * (unlike_skin / unlike_skin.mean(-1, keepdim=True)) ** 2
        return weights / weights.sum(-1, keepdim=True), tokens

    def spread(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        squares = (tokens - self.centre_weights @ tokens) ** 2
        return self.centre_weights, squares * (self.centre_weights @ squares + EPSILON).rsqrt()

    def pool(self, name: str) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        return {"centre": self.centre, "lesion": self.lesion, "spread": self.spread}[name]
