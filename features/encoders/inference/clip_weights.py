"""Loads CLIP weights, MONET's among them, under OpenAI's key names or transformers'."""

import re
from pathlib import Path

import safetensors.torch
import torch

State = dict[str, torch.Tensor]

RENAMED = {
    r"^vision_model\.embeddings\.class_embedding": "visual.class_embedding",
    r"^vision_model\.embeddings\.patch_embedding": "visual.conv1",
    r"^vision_model\.embeddings\.position_embedding\.weight": "visual.positional_embedding",
    r"^vision_model\.pre_layrnorm": "visual.ln_pre",
    r"^vision_model\.post_layernorm": "visual.ln_post",
    r"^vision_model\.encoder\.layers": "visual.transformer.resblocks",
    r"^text_model\.embeddings\.token_embedding": "token_embedding",
    r"^text_model\.embeddings\.position_embedding\.weight": "positional_embedding",
    r"^text_model\.final_layer_norm": "ln_final",
    r"^text_model\.encoder\.layers": "transformer.resblocks",
    r"layer_norm(\d)": r"ln_\1",
    r"mlp\.fc1": "mlp.c_fc",
    r"mlp\.fc2": "mlp.c_proj",
    r"self_attn": "attn",
}
NOT_WEIGHTS = ("input_resolution", "context_length", "vocab_size", "position_ids")


def read_state(path: Path) -> State:
    """The tensors under open_clip's names. A pickled file is read without running its code."""
    if path.suffix == ".safetensors":
        state = safetensors.torch.load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True)
    state = {name: tensor.float() for name, tensor in state.items() if not name.endswith(NOT_WEIGHTS)}
    return _from_transformers(state) if "visual_projection.weight" in state else state


def _from_transformers(theirs: State) -> State:
    # The text projection is square, so a forgotten transpose would load without complaint.
    state = {
        "visual.proj": theirs.pop("visual_projection.weight").T.contiguous(),
        "text_projection": theirs.pop("text_projection.weight").T.contiguous(),
    }
    for name, tensor in theirs.items():
        for pattern, replacement in RENAMED.items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    for query in [name for name in state if ".q_proj." in name]:
        stacked = [state.pop(query.replace(".q_proj.", f".{part}_proj.")) for part in "qkv"]
        state[query.replace(".q_proj.", ".in_proj_")] = torch.cat(stacked)
    return state
