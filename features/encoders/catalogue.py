"""Encoders as rows of data. Nothing here imports torch, so a cached run never pays for it."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dermprobe.features.common.errors import InputError, unknown
from dermprobe.features.data.pictures import images

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPENAI = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
# The first deviation is not ImageNet's 0.229, but it is what PanDerm's authors evaluate with.
PANDERM = IMAGENET[0], (0.228, 0.224, 0.225)
# Part of every cache key: raise it when a change in `dermprobe.features.encoders.inference` alters any vector.
VERSION = 1
# A part's share of its encoder's weight in fusion, relative to the others.
POOL_WEIGHTS = {"lesion": 1.0, "centre": 1.0, "spread": 0.5, "class": 0.5, "output": 1.0, "scene": 0.5}
PATCH_POOLS = ("centre", "lesion", "spread")
# Trained with QuickGELU, though their timm configs name the architecture with plain GELU.
QUICK_GELU = re.compile(
    r"vit_[a-z]+_patch\d+_clip_\d+\.(openai|metaclip_400m|metaclip_2pt5b|dfn[25]b)"
    r"|vit_base_patch32_clip_224\.laion400m_e32|vit_huge_patch14_clip_224\.metaclip2_worldwide"
)
# timm counts the width of a CLIP tower's projection as its number of classes.
CLIP_WIDTHS = (512, 768, 1024, 1280)


@dataclass(frozen=True)
class Encoder:
    """`source` is a hub repository, a folder, a weights file, or the web page from which users must fetch the weights.
    What is `None` comes from the source's own config.

    layers: the blocks (or stages) whose patch tokens are pooled, counted from 1.
    pools: see `dermprobe.features.encoders.inference.pooling`; `class` is the last layer's class token, `output` the
        model's own embedding, and `scene` each layer's class token beside its plain mean.
    turns: how many of the picture's flips and rotations are averaged.
    cost: the time that an image takes, relative to DINOv2-S, for `check`'s estimate. Unknown models count as DINOv2-B.
    squash: resize the whole picture to a square, in place of cutting one out.
    is_round: drop the patches in the corners, before the first block.
    zoom: frame the lesion that `finder` finds, in a square this many times as wide as it is.
    bilinear: resize with that filter, in place of the bicubic one.
    """

    name: str
    library: str
    source: str
    architecture: str | None = None
    layers: tuple[int, ...] | None = None
    pools: tuple[str, ...] = ("lesion",)
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    size: int | None = None
    crop: float = 1.0
    turns: int = 1
    cost: float = 3.5
    squash: bool = False
    bilinear: bool = False
    is_round: bool = False
    zoom: float | None = None
    finder: "Encoder | None" = None

    @property
    def from_timm_config(self) -> bool:
        return self.library == "timm" and self.architecture is None

    def recipe(self, file_digests: list[str]) -> dict[str, Any]:
        """Everything that shapes a vector. The weights count by their bytes, not by where they lie."""
        shaping = {name: value for name, value in asdict(self).items() if name not in ("name", "source", "cost")}
        del shaping["finder"]  # It has files of its own, so `jobs.target_for` adds it.
        # Caches and saved models are keyed on recipes from before these fields.
        for name in ("squash", "bilinear", "is_round", "zoom"):
            if not shaping[name]:
                del shaping[name]
        return shaping | {"weights": file_digests, "version": [VERSION, images.VERSION]}


def timm_corrections(config_file: Path) -> dict[str, str]:
    """The arguments that a timm model needs beyond those in its config."""
    try:
        config = json.loads(config_file.read_bytes())
        name = f"{config['architecture']}.{config['pretrained_cfg']['tag']}"
    except (ValueError, LookupError, TypeError):  # If timm cannot read it either, loading says so.
        return {}
    # A model that a user has fine-tuned keeps its tag, but has learned to suit the activation that it was given.
    fine_tuned = config.get("num_classes", 0) not in (0, *CLIP_WIDTHS)
    chosen = "act_layer" in (config.get("model_args") or {})
    return {"act_layer": "quick_gelu"} if QUICK_GELU.fullmatch(name) and not (fine_tuned or chosen) else {}


def _dino(name: str, size: str, layers: tuple[int, ...], cost: float) -> Encoder:
    architecture, pools = f"vit_{size}_patch14_dinov2.lvd142m", ("lesion", "spread", "class")
    return Encoder(name, "timm", f"timm/{architecture}", architecture, layers, pools, IMAGENET, 224, cost=cost)


def _dinov3(name: str, size: str, layers: tuple[int, ...], cost: float) -> Encoder:
    architecture = f"vit_{size}_patch16_dinov3.lvd1689m"
    like = _dino(name, size, layers, cost)
    return replace(like, source=f"timm/{architecture}", architecture=architecture, size=256, squash=True, bilinear=True)


def _panderm(name: str, size: str, layers: tuple[int, ...], cost: float) -> Encoder:
    page, pools = "https://github.com/SiyuanYan1/PanDerm", ("lesion", "class")
    return Encoder(
        name, "timm", page, f"panderm_{size}", layers, pools, PANDERM, 224, 224 / 256, cost=cost, bilinear=True
    )


def _dermlip(name: str, repository: str, layers: tuple[int, ...], **known: Any) -> Encoder:
    source = f"redlessone/DermLIP_{repository}"
    return Encoder(name, "open_clip", source, layers=layers, pools=("lesion", "output"), size=224, cost=2.7, **known)


def _clip(name: str, architecture: str, repository: str, layers: tuple[int, ...], cost: float) -> Encoder:
    # OpenAI's weights also load without `-quickgelu`, and then give wrong vectors.
    source = f"timm/{repository}_clip_224.openai"
    return Encoder(name, "open_clip", source, f"{architecture}-quickgelu", layers, ("lesion",), OPENAI, 224, cost=cost)


_CLIP_L14 = _clip("clip-l14", "ViT-L-14", "vit_large_patch14", (12, 16, 20), 10)
ROWS = (
    _dino("dinov2-s", "small", (6, 8, 10, 12), 1),
    _dino("dinov2-b", "base", (6, 8, 10, 12), 3.5),
    _dino("dinov2-l", "large", (12, 16, 20, 24), 12),
    _dinov3("dinov3-s", "small", (6, 8, 10, 12), 0.8),
    _dinov3("dinov3-b", "base", (6, 8, 10, 12), 2.7),
    _dinov3("dinov3-l", "large", (12, 16, 20, 24), 9),
    replace(_clip("clip-b32", "ViT-B-32", "vit_base_patch32", (6, 8, 10), 0.6), pools=("lesion", "scene")),
    _clip("clip-b16", "ViT-B-16", "vit_base_patch16", (6, 8, 10), 2.3),
    _CLIP_L14,
    replace(_CLIP_L14, name="monet", source="suinleelab/monet", pools=("lesion", "output"), normalisation=IMAGENET),
    _panderm("panderm-b", "base", (6, 8, 10, 12), 2.7),
    _panderm("panderm-l", "large", (12, 16, 20, 24), 9),
    # Its own config decides the activation and the normalisation, as it does in its authors' code.
    _dermlip("dermlip-b16", "ViT-B-16", (6, 8, 10)),
    _dermlip(
        "dermlip-panderm",
        "PanDerm-base-w-PubMed-256",
        (6, 8, 10, 12),
        architecture="dermlip_panderm_base",
        normalisation=OPENAI,
    ),
)
ENCODERS = {row.name: row for row in ROWS}
# What `@lesion` stands for. Saved models name these, so they never change.
ON_THE_LESION = {
    "dinov2-s": "zoom95@196px@blocks8@round",
    "dinov2-b": "zoom90@blocks10@round",
    "clip-b32": "zoom300@blocks8@round",
}
FINDER_MODEL = "dinov2-s"
FINDER = replace(ENCODERS[FINDER_MODEL], name="finder", layers=(2, 4), pools=(), size=126, squash=True, cost=0.1)
FINDER_HEAD = Path(__file__).parents[1] / "resources" / "finder.safetensors"
# `hf-hub:owner/name` leaves the library to `dermprobe.features.encoders.weights.with_library`.
LIBRARIES = ("timm", "open_clip", "hf-hub")


def parse(text: str, weights: Mapping[str, str] | None = None) -> Encoder:
    """A name such as `dinov2-s`, `dinov2-s@crop55@336px` or `timm:resnet50.a1_in1k`.

    `weights` gives local files to use in place of the hub's, by the encoder's plain name."""
    base, *modifiers = re.split(r"@(?=[^/\\]*$)", text)
    library, _, source = base.partition(":")
    if library in LIBRARIES and source:
        source = re.sub("^(hf-hub|local-dir):", "", source)  # As the libraries themselves write it.
        on_hub = source if "/" in source else f"timm/{source}"
        encoder = Encoder(text, library, str(Path(source).absolute()) if Path(source).exists() else on_hub)
    elif base in ENCODERS:
        encoder = replace(ENCODERS[base], name=text)
    else:
        raise unknown("encoder", base, [*ENCODERS, "timm:NAME", "open_clip:NAME", "FILE.npz", "none"])
    encoder = _with_weights(encoder, base, weights or {})
    if "lesion" in modifiers and base in ON_THE_LESION:
        modifiers = [*ON_THE_LESION[base].split("@"), *(own for own in modifiers if own != "lesion")]
    for modifier in modifiers:
        encoder = _modified(encoder, modifier)
    if encoder.zoom:
        if any(modifier.startswith("crop") for modifier in modifiers):
            raise InputError(f"'{text}' asks for both the lesion and the central square. Drop @crop.")
        name = next((name for name in (FINDER.name, FINDER_MODEL) if name in (weights or {})), FINDER.name)
        encoder = replace(encoder, finder=_with_weights(replace(FINDER, name=name), name, weights or {}))
    return encoder


def _with_weights(encoder: Encoder, name: str, weights: Mapping[str, str]) -> Encoder:
    if name not in weights:
        return encoder
    path = Path(weights[name]).expanduser().absolute()
    if not path.exists():
        raise InputError(f"The weights for {name}, {path}, do not exist. Check the path.")
    return replace(encoder, source=str(path))


def _modified(encoder: Encoder, modifier: str) -> Encoder:
    if crop := re.fullmatch(r"crop([1-9]\d)", modifier):
        return replace(encoder, crop=int(crop[1]) / 100)
    if size := re.fullmatch(r"([1-9]\d\d)px", modifier):
        return replace(encoder, size=int(size[1]), cost=encoder.cost * (int(size[1]) / (encoder.size or 224)) ** 2)
    if turns := re.fullmatch(r"turns([1-8])", modifier):
        return replace(encoder, turns=int(turns[1]), cost=encoder.cost * int(turns[1]) / encoder.turns)
    if modifier == "centre":
        return replace(encoder, pools=("centre", "class"))
    if modifier == "round" and encoder.name.startswith(("dinov2-", "clip-")):
        return replace(encoder, is_round=True, cost=encoder.cost * math.pi / 4)
    if zoom := re.fullmatch(r"zoom([5-9]\d|[1-4]\d\d)", modifier):
        return replace(encoder, zoom=int(zoom[1]) / 100)
    if (depth := re.fullmatch(r"blocks([4-9]|[1-9]\d)", modifier)) and encoder.layers:
        if (last := int(depth[1])) <= max(encoder.layers):
            return replace(
                encoder, layers=tuple(range(last, 3, -2))[::-1], cost=encoder.cost * last / max(encoder.layers)
            )
        raise InputError(f"'{encoder.name}' asks for more blocks than the {max(encoder.layers)} that it uses.")
    raise InputError(
        f"'@{modifier}' in '{encoder.name}' is not a variant of it. Any encoder takes @zoom140, @crop55, @336px, "
        f"@turns2 and @centre; DINOv2 and CLIP also @blocks8 and @round; and {', '.join(ON_THE_LESION)} also @lesion."
    )
