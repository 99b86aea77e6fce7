"""Finds an encoder's files on disk, downloading them the first time."""

import os
from pathlib import Path

from features.encoders import Encoder
from features.errors import InputError

WEIGHT_FILES = {
    "timm": ("model.safetensors", "pytorch_model.bin"),
    "open_clip": (
        "open_clip_model.safetensors",
        "model.safetensors",
        "open_clip_pytorch_model.bin",
        "pytorch_model.bin",
    ),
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
    return [_first(source, names) for names in wanted]


def is_on_disk(encoder: Encoder) -> bool:
    return Path(encoder.source).is_absolute() or _downloaded(encoder, WEIGHT_FILES[encoder.library]) is not None


def _downloaded(encoder: Encoder, names: tuple[str, ...]) -> Path | None:
    """What is on disk is used without asking the hub for a newer copy."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import try_to_load_from_cache

    try:
        found = [try_to_load_from_cache(encoder.source, name) for name in names]
    except ValueError as error:
        raise InputError(f"{encoder.source} is neither a folder nor the name of a model on the hub.") from error
    return next((Path(path) for path in found if isinstance(path, str)), None)


def _first(source: Path, names: tuple[str, ...]) -> Path:
    for name in names:
        if (source / name).is_file():
            return source / name
    raise InputError(f"{source} is not a model's folder: it holds no {' or '.join(names)}.")


def _from_hub(encoder: Encoder, names: tuple[str, ...]) -> Path:
    if path := _downloaded(encoder, names):
        return path
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    problem: Exception | None = None
    try:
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
