"""timm's and open_clip's models behind one interface. Weights load strictly: never a random one."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor

from features.encoders import Encoder
from features.errors import InputError
from features.images import Framing
from features.inference.clip_weights import read_state

TOKEN_DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)
MOST_STAGES = 6


class Backbone(torch.nn.Module):
    """Gives each chosen layer's tokens as (batch, patches, width), and whichever whole-image vectors are asked for."""

    def __init__(self, encoder: Encoder, model: Any, config: dict[str, Any], depth: int) -> None:
        super().__init__()
        self.model = model
        self.pools = encoder.pools
        self.normalisation = encoder.normalisation or (config["mean"], config["std"])
        self.framing = Framing(encoder.size or config["size"], encoder.crop, config["squash"] and encoder.crop == 1)
        staged = depth <= MOST_STAGES
        usual = {max(depth - 1, 1), depth} if staged else {round(depth * share) for share in TOKEN_DEPTHS}
        self.layers = list(encoder.layers or sorted(usual))
        self.indices = [layer - 1 for layer in self.layers]


class TimmBackbone(Backbone):
    def forward(self, pixels: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        if not hasattr(self.model, "forward_intermediates"):  # Some older families give only their own embedding.
            return [], {"output": self.model(pixels)}
        if "class" in self.pools and hasattr(self.model, "cls_token"):
            outputs = self.model.forward_intermediates(
                pixels, self.indices, return_prefix_tokens=True, norm=True, output_fmt="NLC", intermediates_only=True
            )
            return [tokens for tokens, _ in outputs], {"class": outputs[-1][1][:, 0]}
        maps = self.model.forward_intermediates(pixels, indices=self.indices, norm=True, intermediates_only=True)
        return _tokens(maps), {}


class ClipBackbone(Backbone):
    def forward(self, pixels: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        whole, plain = "output" in self.pools, hasattr(self.model, "class_embedding")
        outputs = self.model.forward_intermediates(
            pixels,
            self.indices,
            stop_early=not whole,
            normalize_intermediates=True,
            intermediates_only=not whole,
            output_fmt="NLC" if plain else "NCHW",
            output_extra_tokens=plain,
        )
        vectors = {"output": outputs["image_features"]} if whole else {}
        layers, prefixes = _tokens(outputs["image_intermediates"]), outputs.get("image_intermediates_prefix")
        if "class" in self.pools and prefixes:
            vectors["class"] = prefixes[-1][:, 0]
        if "scene" in self.pools:
            for layer, tokens, prefix in zip(self.layers, layers, prefixes, strict=True):
                vectors[f"scene.{layer:02d}"] = torch.cat([prefix[:, 0], tokens.mean(1)], dim=1)
        return layers, vectors


def _tokens(maps: Sequence[Tensor]) -> list[Tensor]:
    """A convolutional stage has no final norm of its own, so its maps get a plain one."""
    return [
        grid if grid.ndim == 3 else torch.nn.functional.layer_norm(grid.flatten(2).transpose(1, 2), grid.shape[1:2])
        for grid in maps
    ]


@contextmanager
def loading(encoder: Encoder, files: list[Path]) -> Iterator[None]:
    try:
        yield
    except (
        RuntimeError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OSError,
        EOFError,
        SafetensorError,
        pickle.PickleError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{files[0]} does not load as {encoder.name} ({reason}). Check that it is that model's whole weights file."
        ) from error


def load_backbone(encoder: Encoder, files: list[Path]) -> Backbone:
    with loading(encoder, files):
        return (_timm if encoder.library == "timm" else _open_clip)(encoder, files).eval()


def _timm(encoder: Encoder, files: list[Path]) -> Backbone:
    name = encoder.architecture or f"local-dir:{files[1].parent}"
    options: dict[str, Any] = {"pretrained": True, "num_classes": 0}
    if encoder.architecture:
        options["pretrained_cfg_overlay"] = {"file": str(files[0])}
    try:
        model: Any = timm.create_model(name, img_size=encoder.size, **options)
    except TypeError:  # A convolutional model takes any size, and so has no such argument.
        model = timm.create_model(name, **options)
    own = model.pretrained_cfg
    config = {
        "mean": own["mean"],
        "std": own["std"],
        "size": own["input_size"][-1],
        "squash": own.get("crop_mode") == "squash",
    }
    return TimmBackbone(encoder, model, config, _depth(model))


def load_clip(encoder: Encoder, files: list[Path], device: str = "cpu") -> Any:
    """The whole model. On the `meta` device it skips random initialisation, and only its image tower can run."""
    import open_clip  # It takes seconds to import, and timm's models do without it.

    if encoder.architecture is None:
        return open_clip.create_model_from_pretrained(f"local-dir:{files[1].parent}", return_transform=False).eval()
    with torch.device(device):
        model = open_clip.CLIP(**open_clip.get_model_config(encoder.architecture))
    model.load_state_dict(read_state(files[0]), strict=True, assign=True)
    return model.eval()


def _open_clip(encoder: Encoder, files: list[Path]) -> Backbone:
    tower = load_clip(encoder, files, "meta").visual
    own = getattr(tower, "preprocess_cfg", {})
    size = tower.image_size if isinstance(tower.image_size, int) else tower.image_size[0]
    if encoder.size not in (None, size):
        raise InputError(f"{encoder.name}: open_clip's models run only at their own size, here {size} pixels.")
    config = {
        "mean": own.get("mean"),
        "std": own.get("std"),
        "size": size,
        "squash": own.get("resize_mode") == "squash",
    }
    return ClipBackbone(encoder, tower, config, _depth(getattr(tower, "trunk", tower)))


def _depth(model: Any) -> int:
    """How many layers `forward_intermediates` can return."""
    if hasattr(model, "transformer"):
        return len(model.transformer.resblocks)
    return len(model.feature_info) if hasattr(model, "feature_info") else 5
