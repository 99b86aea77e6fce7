"""timm's and open_clip's models behind one interface. Weights load strictly: never a random one."""

import inspect
import json
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isqrt
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.pictures.framing import Framing
from dermprobe.features.encoders.catalogue import OPENAI, Encoder, timm_corrections
from dermprobe.features.encoders.inference import panderm
from dermprobe.features.encoders.inference.clip_weights import read_state
from dermprobe.features.encoders.inference.pooling import kept_patches

TOKEN_DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)
MOST_STAGES = 6
# The names of timm's layers. A file may hold spare weights elsewhere, such as those of its classifiers.
TIMM_LAYERS = ("blocks", "stages", "layer")
LAYERS_ONLY = {"norm": True, "stop_early": True, "intermediates_only": True}
NO_TEXT = {"layers": 1, "width": 8, "heads": 1, "vocab_size": 8}


class Backbone(torch.nn.Module):
    """Gives each chosen layer's tokens as (batch, patches, width), and whichever whole-image vectors are asked for."""

    def __init__(self, encoder: Encoder, model: Any, config: dict[str, Any], depth: int) -> None:
        super().__init__()
        self.model = model
        self.pools = encoder.pools
        self.normalisation = encoder.normalisation or (config["mean"], config["std"])
        squash = (encoder.squash or config["squash"]) and encoder.crop == 1
        self.framing = Framing(encoder.size or config["size"], encoder.crop, squash, encoder.bilinear)
        staged = depth <= MOST_STAGES
        usual = {max(depth - 1, 1), depth} if staged else {round(depth * share) for share in TOKEN_DEPTHS}
        self.layers = list(encoder.layers or sorted(usual))
        self.indices = [layer - 1 for layer in self.layers]
        if encoder.is_round:  # Both libraries have a place for dropping patches, which they use only in training.
            setattr(model, "patch_drop" if encoder.library == "timm" else "patch_dropout", _WithoutCorners())


class _WithoutCorners(torch.nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        """The first token is the class token."""
        return tokens[:, [0, *(1 + kept_patches(isqrt(tokens.shape[1]), is_round=True)).tolist()]]


class TimmBackbone(Backbone):
    def forward(self, pixels: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        if not hasattr(self.model, "forward_intermediates"):  # Some older families give only their own embedding.
            return [], {"output": self.model(pixels)}
        if "class" in self.pools and _gives_class_token(self.model):
            outputs = self.model.forward_intermediates(
                pixels, self.indices, return_prefix_tokens=True, output_fmt="NLC", **LAYERS_ONLY
            )
            return [tokens for tokens, _ in outputs], {"class": outputs[-1][1][:, 0]}
        maps = self.model.forward_intermediates(pixels, indices=self.indices, **LAYERS_ONLY)
        return _tokens(maps), {}


class PanDermBackbone(Backbone):
    def forward(self, pixels: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        outputs = self.model.forward_intermediates(
            pixels, self.indices, return_prefix_tokens=True, norm=True, output_fmt="NLC", intermediates_only=True
        )
        layers = [tokens for tokens, _ in outputs]
        vectors = {"class": outputs[-1][1][:, 0]} if "class" in self.pools else {}
        if "output" in self.pools:  # DermLIP applies the final norm twice: to the last tokens, and to their mean.
            vectors["output"] = self.model.head(self.model.norm(layers[-1].mean(1)))
        return layers, vectors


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


def _gives_class_token(model: Any) -> bool:
    """Where `cls_token` is None, the first of the prefix tokens is a register."""
    options = inspect.signature(model.forward_intermediates).parameters
    return getattr(model, "cls_token", None) is not None and "return_prefix_tokens" in options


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
        if encoder.architecture in panderm.ARCHITECTURES:
            return _panderm(encoder, files).eval()
        return (_timm if encoder.library == "timm" else _open_clip)(encoder, files).eval()


def _panderm(encoder: Encoder, files: list[Path]) -> Backbone:
    assert encoder.architecture and encoder.size
    model = panderm.load_panderm(encoder.architecture, files[0], encoder.size)
    return PanDermBackbone(encoder, model, {"squash": False}, _depth(model))


def _timm(encoder: Encoder, files: list[Path]) -> Backbone:
    name = encoder.architecture or f"local-dir:{files[1].parent}"
    options: dict[str, Any] = {"pretrained": True, "num_classes": 0}
    options |= (
        {"pretrained_cfg_overlay": {"file": str(files[0])}} if encoder.architecture else timm_corrections(files[1])
    )
    with _unmatched_weights() as (missing, unexpected):
        try:
            model: Any = timm.create_model(name, img_size=encoder.size, **options)
        except TypeError:  # A convolutional model takes any size, and so has no such argument.
            model = timm.create_model(name, **options)
    if spare := sorted(key for key in unexpected if key.startswith(TIMM_LAYERS)):
        raise ValueError(f"the model has no place for {abbreviate(spare, 3)}")
    own = model.pretrained_cfg
    config = {
        "mean": own["mean"],
        "std": own["std"],
        "size": own["input_size"][-1],
        "squash": own.get("crop_mode") == "squash",
    }
    backbone = TimmBackbone(encoder, model, config, _depth(model)).eval()
    if missing and _depends_on(backbone, missing):
        raise ValueError(f"it lacks {abbreviate(sorted(missing), 3)}")
    return backbone


@contextmanager
def _unmatched_weights() -> Iterator[tuple[set[str], set[str]]]:
    """The missing and the unexpected weights of models built in this block. timm only logs them once it drops a
    classifier, and leaves the missing ones random."""
    missing: set[str] = set()
    unexpected: set[str] = set()

    def note(_: torch.nn.Module, keys: Any) -> None:
        missing.update(keys.missing_keys)
        unexpected.update(keys.unexpected_keys)

    def watch(parent: torch.nn.Module, *_: object) -> None:
        parent.register_load_state_dict_post_hook(note)

    with torch.nn.modules.module.register_module_module_registration_hook(watch):
        yield missing, unexpected


def _depends_on(backbone: Backbone, names: set[str]) -> bool:
    """Fills these weights with NaN, and sees whether it reaches an output. A head's weights, for one, may not."""
    for name, weight in backbone.model.state_dict().items():
        if name in names and weight.is_floating_point():
            weight.fill_(torch.nan)
    with torch.no_grad():
        layers, vectors = backbone(torch.zeros(1, 3, backbone.framing.size, backbone.framing.size))
    return any(output.isnan().any() for output in [*layers, *vectors.values()])


def load_clip(encoder: Encoder, files: list[Path], device: str = "cpu") -> Any:
    """The whole model. On the `meta` device it skips random initialisation, and only its image tower can run."""
    import open_clip  # It takes seconds to import, and timm's models do without it.

    if encoder.architecture is None:
        config = json.loads(files[1].read_bytes())
        if "hf_model_name" in config["model_cfg"].get("text_cfg", {}):
            return _without_text(config, files[0])
        return open_clip.create_model_from_pretrained(f"local-dir:{files[1].parent}", return_transform=False).eval()
    with torch.device(device):
        model = open_clip.CLIP(**open_clip.get_model_config(encoder.architecture))
    model.load_state_dict(read_state(files[0]), strict=True, assign=True)
    return model.eval()


def _without_text(config: dict[str, Any], weights: Path) -> Any:
    """Building a Hugging Face text tower would contact the hub, and images do not need it."""
    import open_clip

    own = config["model_cfg"]
    vision = own["vision_cfg"] | {"timm_model_pretrained": False}
    model = open_clip.CLIP(own["embed_dim"], vision, NO_TEXT, quick_gelu=own.get("quick_gelu", False))
    state = open_clip.factory.load_state_dict(str(weights))
    visual = {name.removeprefix("visual."): value for name, value in state.items() if name.startswith("visual.")}
    model.visual.load_state_dict(visual)
    model.visual.preprocess_cfg = {"mean": OPENAI[0], "std": OPENAI[1]} | config.get("preprocess_cfg", {})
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
