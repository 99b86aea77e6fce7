"""Loads PanDerm (Yan et al. 2025), alone or as DermLIP's image tower, into timm's plain vision transformer.

The shapes and key names are those of github.com/SiyuanYan1/PanDerm and github.com/SiyuanYan1/Derm1M."""

import re
from pathlib import Path
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import load_state_dict
from timm.models.vision_transformer import VisionTransformer

from dermprobe.features.common.errors import abbreviate
from dermprobe.features.encoders.inference.clip_weights import State

BASE = {"embed_dim": 768, "depth": 12, "num_heads": 12, "num_classes": 0}
# Each one's shape, and the prefixes that its weights may have in a file that also holds other networks.
ARCHITECTURES: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "panderm_base": (BASE, ("encoder.", "")),
    "panderm_large": (BASE | {"embed_dim": 1024, "depth": 24, "num_heads": 16}, ("encoder.", "")),
    "dermlip_panderm_base": (BASE | {"num_classes": 512}, ("visual.",)),
}


def load_panderm(architecture: str, path: Path, size: int) -> VisionTransformer:
    shape, prefixes = ARCHITECTURES[architecture]
    with torch.device("meta"):
        model = VisionTransformer(img_size=size, patch_size=16, init_values=1.0, **shape)
    state, wanted = _under_timm_names(load_state_dict(str(path), weights_only=True), prefixes), model.state_dict()
    if missing := sorted(wanted.keys() - state.keys()):
        raise ValueError(f"it lacks {abbreviate(missing, 3)}")
    if spare := sorted(name for name in state.keys() - wanted.keys() if name.startswith("blocks.")):
        raise ValueError(f"the model has no place for {abbreviate(spare, 3)}")
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], list(model.patch_embed.grid_size))
    model.load_state_dict({name: state[name] for name in wanted}, strict=True, assign=True)
    return model


def _under_timm_names(theirs: State, prefixes: tuple[str, ...]) -> State:
    prefix = next((prefix for prefix in prefixes if f"{prefix}cls_token" in theirs), prefixes[0])
    state = {
        re.sub(r"gamma_(\d)$", r"ls\1.gamma", name.removeprefix(prefix)): tensor.float()
        for name, tensor in theirs.items()
        if name.startswith(prefix)
    }
    for attention in [name.removesuffix("q_bias") for name in state if name.endswith(".q_bias")]:
        query, value = state.pop(f"{attention}q_bias"), state.pop(f"{attention}v_bias")
        state[f"{attention}qkv.bias"] = torch.cat([query, torch.zeros_like(query), value])  # Keys have no bias.
    return state
