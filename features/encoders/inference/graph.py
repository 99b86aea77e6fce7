"""DINOv2's and CLIP's image towers as OpenVINO graphs, straight from their published weights.

Converting them from torch gives the same vectors, but importing and tracing takes longer than a small job does."""

from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import safe_open

from dermprobe.features.encoders.catalogue import Encoder
from dermprobe.features.encoders.inference.openvino_engine import IMAGES_PER_REQUEST, openvino
from dermprobe.features.encoders.inference.pooling import kept_patches

HEAD_WIDTH = 64
CLIP_SIZE = 224
QUICK_GELU_SLOPE = 1.702


@dataclass(frozen=True)
class Family:
    """Where a family's file keeps each weight. Those from `first_norm` on are within a block."""

    patches: str
    positions: str
    class_token: str
    input_norm: str | None
    output_norm: str
    block: str
    first_norm: str
    qkv: str
    projection: str
    second_norm: str
    expansion: str
    contraction: str
    scales: tuple[str, str] | tuple[None, None]
    epsilon: float
    quick_gelu: bool


DINOV2 = Family(
    patches="patch_embed.proj.",
    positions="pos_embed",
    class_token="cls_token",
    input_norm=None,
    output_norm="norm.",
    block="blocks.{}.",
    first_norm="norm1.",
    qkv="attn.qkv.",
    projection="attn.proj.",
    second_norm="norm2.",
    expansion="mlp.fc1.",
    contraction="mlp.fc2.",
    scales=("ls1.gamma", "ls2.gamma"),
    epsilon=1e-6,
    quick_gelu=False,
)
CLIP = Family(
    patches="visual.conv1.",
    positions="visual.positional_embedding",
    class_token="visual.class_embedding",
    input_norm="visual.ln_pre.",
    output_norm="visual.ln_post.",
    block="visual.transformer.resblocks.{}.",
    first_norm="ln_1.",
    qkv="attn.in_proj_",
    projection="attn.out_proj.",
    second_norm="ln_2.",
    expansion="mlp.c_fc.",
    contraction="mlp.c_proj.",
    scales=(None, None),
    epsilon=1e-5,
    quick_gelu=True,
)


def family_of(encoder: Encoder, weights: Path) -> Family | None:
    """None for a user's own file too, which only its library's loader can check."""
    if weights.suffix != ".safetensors" or Path(encoder.source).is_absolute() or "output" in encoder.pools:
        return None
    architecture = encoder.architecture or ""
    if architecture.endswith("-quickgelu") and encoder.size == CLIP_SIZE:
        return CLIP
    return DINOV2 if "patch14_dinov2." in architecture else None


def tower(encoder: Encoder, family: Family, weights: Path) -> tuple[Any, list[str]]:
    """A model that takes and gives what a `Network` does, and the names of its outputs."""
    assert encoder.layers and encoder.size
    graph = _Graph(family, weights)
    op = graph.op
    pixels = op.parameter([IMAGES_PER_REQUEST, encoder.size, encoder.size, 3], np.uint8)
    tokens, outputs = graph.embedded(pixels, encoder), {}
    for layer in range(1, max(encoder.layers) + 1):
        tokens = graph.block(tokens, family.block.format(layer - 1))
        if layer in encoder.layers:
            first, patches = op.variadic_split(graph.norm(tokens, family.output_norm), 1, [1, -1]).outputs()
            outputs[f"patches.{layer:02d}"] = patches
            if "class" in encoder.pools:
                outputs["class"] = op.squeeze(first, [1]).output(0)
            if "scene" in encoder.pools:
                scene = op.concat([op.squeeze(first, [1]), op.reduce_mean(patches, [1])], 1)
                outputs[f"scene.{layer:02d}"] = scene.output(0)
    return openvino().Model(list(outputs.values()), [pixels]), list(outputs)


class _Graph:
    def __init__(self, family: Family, weights: Path) -> None:
        self.family, self.op, self.file = family, openvino().opset13, safe_open(weights, "numpy")

    def weight(self, name: str) -> np.ndarray:
        return self.file.get_tensor(name).astype(np.float32, copy=False)

    def constant(self, values: np.ndarray) -> Any:
        return self.op.constant(np.ascontiguousarray(values, np.float32), shared_memory=True)

    def embedded(self, pixels: Any, encoder: Encoder) -> Any:
        assert encoder.normalisation and encoder.size
        op, family = self.op, self.family
        kernel = self.weight(f"{family.patches}weight")
        width, _, patch, _ = kernel.shape
        side = encoder.size // patch
        mean, deviation = 255 * np.array(encoder.normalisation)
        pixels = op.slice(pixels, [0, 0], [side * patch] * 2, [1, 1], [1, 2])  # As a convolution drops what is over.
        scaled = (op.convert(pixels, "f32") - self.constant(mean)) * self.constant(1 / deviation)
        rows = op.transpose(op.reshape(scaled, [0, side, patch, side, -1], True), [0, 1, 3, 2, 4])
        kept = kept_patches(side, encoder.is_round)
        flat = op.gather(op.reshape(rows, [0, side**2, -1], True), kept, 1)
        patches = op.matmul(flat, self.constant(kernel.transpose(0, 2, 3, 1).reshape(width, -1)), False, True)

        positions = self.weight(family.positions).reshape(-1, width)
        bias = self.weight(name) if (name := f"{family.patches}bias") in self.file.keys() else 0  # noqa: SIM118
        first = self.weight(family.class_token).ravel() + positions[0]
        firsts = self.constant(np.tile(first, (IMAGES_PER_REQUEST, 1, 1)))
        tokens = op.concat([firsts, patches + self.constant(_resampled(positions[1:], side)[kept] + bias)], 1)
        return self.norm(tokens, family.input_norm) if family.input_norm else tokens

    def block(self, tokens: Any, prefix: str) -> Any:
        family = self.family
        first_scale, second_scale = (scale and prefix + scale for scale in family.scales)
        attended = self.attention(self.linear(self.norm(tokens, prefix + family.first_norm), prefix + family.qkv))
        tokens += self.linear(attended, prefix + family.projection, first_scale)
        wide = self.linear(self.norm(tokens, prefix + family.second_norm), prefix + family.expansion)
        wide = self.op.swish(wide, np.float32(QUICK_GELU_SLOPE)) if family.quick_gelu else self.op.gelu(wide, "erf")
        return tokens + self.linear(wide, prefix + family.contraction, second_scale)

    def attention(self, qkv: Any) -> Any:
        op, by_head = self.op, [0, 2, 1, 3]
        thirds = op.split(qkv, 2, 3).outputs()
        heads = (op.transpose(op.reshape(third, [0, 0, -1, HEAD_WIDTH], True), by_head) for third in thirds)
        return op.reshape(op.transpose(op.scaled_dot_product_attention(*heads), by_head), [0, 0, -1], True)

    def linear(self, tokens: Any, name: str, scale: str | None = None) -> Any:
        matrix, bias = self.weight(f"{name}weight"), self.weight(f"{name}bias")
        if scale:
            matrix, bias = matrix * self.weight(scale)[:, None], bias * self.weight(scale)
        return self.op.matmul(tokens, self.constant(matrix), False, True) + self.constant(bias)

    def norm(self, tokens: Any, name: str) -> Any:
        standard = self.op.mvn(tokens, [2], True, self.family.epsilon, "inside_sqrt")
        return standard * self.constant(self.weight(f"{name}weight")) + self.constant(self.weight(f"{name}bias"))


def _resampled(positions: np.ndarray, side: int) -> np.ndarray:
    """For another size of grid. Pillow's bicubic filter is the one that timm asks of torch."""
    own = isqrt(len(positions))
    along = np.asarray(Image.fromarray(np.eye(own, dtype=np.float32)).resize((own, side), Image.Resampling.BICUBIC))
    return np.kron(along, along) @ positions
