"""One module from a batch of pixels to an encoder's tokens, so that an engine can compile all of it."""

import torch
from torch import Tensor

from dermprobe.features.encoders.inference.backbones import Backbone


class Network(torch.nn.Module):
    """Takes bytes (batch, size, size, 3), and returns one tensor for each of `outputs`: each layer's patch tokens, then
    the vectors of the whole image."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.framing = backbone, backbone.framing
        for name, values in zip(("mean", "std"), backbone.normalisation, strict=True):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        with torch.no_grad():
            layers, vectors = backbone(torch.zeros(1, 3, self.framing.size, self.framing.size))
        self.outputs = [*(f"patches.{layer:02d}" for layer in backbone.layers[: len(layers)]), *vectors]
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        layers, vectors = self.backbone((pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        return tuple(output.float() for output in (*layers, *vectors.values()))
