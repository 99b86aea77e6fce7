"""Finds an encoder's files on disk, downloading them the first time."""

import os
from collections.abc import Callable
from pathlib import Path

from features.encoders import Encoder
from features.errors import InputError

WEIGHT_FILES = {
    "timm": ("model.safetensors", "pytorch_model.bin"),
    "open_clip": ("open_clip_model.safetensors", "model.safetensors", "open_clip_pytorch_model.bin", "pytorch_model.bin"),
}
CONFIG_FILES = {"timm": ("config.json",), "open_clip": ("open_clip_config.json",)}


def locate(encoder: Encoder) -> list[Path]:
    """The weights, then the config where the encoder's row does not name its architecture."""
    wanted = [WEIGHT_FILES[encoder.library]] + ([] if encoder.architecture else [CONFIG_FILES[encoder.library]])
    source = Path(encoder.source)
    if not source.is_absolute():
        return [_from_hub(encoder, names) for names in wanted]
    if source.is_file() and encoder.architecture:
        return [source]
    return [_first(names, lambda name: source / name, source) for names in wanted]


def _first(names: tuple[str, ...], place: Callable[[str], Path], source: Path) -> Path:
    for name in names:
        if place(name).is_file():
            return place(name)
    raise InputError(f"{source} is not a model's folder: it holds no {' or '.join(names)}.")


def _from_hub(encoder: Encoder, names: tuple[str, ...]) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    problem: Exception | None = None
    try:
        for name in names:  # What is on disk is used without asking the hub for a newer copy.
            if isinstance(cached := try_to_load_from_cache(encoder.source, name), str):
                return Path(cached)
        for name in names:
            try:
                return Path(hf_hub_download(encoder.source, name))
            except RemoteEntryNotFoundError as error:
                problem = error
    except Exception as error:  # The hub's client lets its transport's own errors through.
        problem = error
    cure = f"--weights {encoder.name.partition('@')[0]}=FILE" if encoder.architecture else f"{encoder.library}:FOLDER"
    raise InputError(
        f"Could not download {encoder.name} from huggingface.co/{encoder.source} ({type(problem).__name__}). "
        f"Check the name and the connection, or download it yourself and pass {cure}."
    ) from problem
