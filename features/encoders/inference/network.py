"""One module from a batch of pixels to pooled vectors, so that an engine can compile all of it."""

from math import isqrt
from typing import Any

import torch
from torch import Tensor

from dermprobe.features.encoders.catalogue import PATCH_POOLS, Encoder
from dermprobe.features.encoders.inference.backbones import Backbone
from dermprobe.features.encoders.inference.pooling import Grid


class Network(torch.nn.Module):
    """Takes bytes (batch, size, size, 3), and returns one tensor for each of `parts`.

    With `per_patch`, it returns instead the weights and then the values that each patch pool would sum."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, backbone: Backbone, per_patch: bool = False) -> None:
        super().__init__()
        self.backbone, self.framing, self.per_patch = backbone, backbone.framing, per_patch
        self.turns = 1 if per_patch else encoder.turns
        self.pools = [pool for pool in encoder.pools if pool in PATCH_POOLS]
        for name, values in zip(("mean", "std"), backbone.normalisation, strict=True):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        with torch.no_grad():
            layers, vectors = backbone(torch.zeros(1, 3, self.framing.size, self.framing.size))
        self.grids: Any = torch.nn.ModuleList(Grid(isqrt(tokens.shape[1])) for tokens in layers)
        self.parts = [f"{pool}.{layer:02d}" for layer in backbone.layers[: len(layers)] for pool in self.pools]
        self.parts += [] if per_patch else list(vectors)
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        normalised = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        turned = [self._pooled(_turn(normalised, turn)) for turn in range(self.turns)]
        return tuple(torch.stack(part).mean(0) for part in zip(*turned, strict=True))

    def _pooled(self, normalised: Tensor) -> list[Tensor]:
        layers, vectors = self.backbone(normalised)
        with torch.autocast(normalised.device.type, enabled=False):
            terms = [
                grid.pool(pool)(tokens.float())
                for grid, tokens in zip(self.grids, layers, strict=True)
                for pool in self.pools
            ]
            if self.per_patch:
                return [
                    term for weights, values in terms for term in (weights.expand(len(values), 1, -1)[:, 0], values)
                ]
            return [(weights @ values)[:, 0] for weights, values in terms] + [
                vector.float() for vector in vectors.values()
            ]


def _turn(pixels: Tensor, turn: int) -> Tensor:
    """The eight symmetries of a square, ordered so that the first few differ most."""
    flipped = ((), (2,), (2, 3), (3,))[turn % 4]
    pixels = pixels.transpose(2, 3) if (turn + turn // 4) % 2 else pixels
    return pixels.flip(flipped) if flipped else pixels
