"""Finds an encoder's files on disk, downloading them the first time."""

import os
from dataclasses import replace
from pathlib import Path

from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders.catalogue import ENCODERS, FINDER, Encoder

WEIGHT_FILES = {
    "timm": ("model.safetensors", "pytorch_model.bin"),
    "open_clip": (
        "open_clip_model.safetensors",
        "model.safetensors",
        "open_clip_pytorch_model.bin",
        "pytorch_model.bin",
    ),
}
CONFIG_FILES = {"timm": "config.json", "open_clip": "open_clip_config.json"}


def locate(encoder: Encoder) -> list[Path]:
    """The weights, then the config where the encoder's row does not name its architecture."""
    if _is_web_page(encoder):
        raise InputError(
            f"{encoder.name} does not download by itself. Get its weights by the link at {encoder.source}, "
            f"then pass {_own_copy(encoder)}."
        )
    wanted = [_weight_files(encoder)] + ([] if encoder.architecture else [(CONFIG_FILES[encoder.library],)])
    source = Path(encoder.source)
    if not source.is_absolute():
        return [_downloaded(encoder, names) or _from_hub(encoder, names) for names in wanted]
    if source.is_file() and encoder.architecture:
        return [source]
    return [_first(source, names) for names in wanted]


def with_library(encoder: Encoder) -> Encoder:
    """`hf-hub:owner/name` is open_clip's if it has open_clip's config, and otherwise timm's."""
    if encoder.library != "hf-hub":
        return encoder
    name, source = CONFIG_FILES["open_clip"], Path(encoder.source)
    if source.is_absolute():
        return replace(encoder, library="open_clip" if (source / name).is_file() else "timm")
    found = _cached(encoder, name) or _download(encoder, name)
    return replace(encoder, library="open_clip" if isinstance(found, str) else "timm")


def is_on_disk(encoder: Encoder) -> bool:
    if encoder.finder and not is_on_disk(encoder.finder):
        return False
    if Path(encoder.source).is_absolute():
        return True
    if _is_web_page(encoder):
        return False
    if encoder.library == "hf-hub" and not _cached(encoder, CONFIG_FILES["open_clip"]):
        return False
    return _downloaded(encoder, _weight_files(with_library(encoder))) is not None


def _is_web_page(encoder: Encoder) -> bool:
    return encoder.source.startswith("https://") and encoder.architecture is not None


def _own_copy(encoder: Encoder) -> str:
    """How to pass weights that the user has fetched."""
    if (name := encoder.name.partition("@")[0]) in (*ENCODERS, FINDER.name):
        return f"--weights {name}={'FILE' if encoder.architecture else 'FOLDER'}"
    return f"{encoder.library}:FOLDER" if encoder.library in WEIGHT_FILES else "timm:FOLDER or open_clip:FOLDER"


def _weight_files(encoder: Encoder) -> tuple[str, ...]:
    """In an open_clip repository the plain names are other libraries' files, such as timm's image tower alone."""
    names = WEIGHT_FILES[encoder.library]
    if encoder.library == "timm" or encoder.source == ENCODERS["monet"].source or Path(encoder.source).is_absolute():
        return names
    return tuple(name for name in names if name.startswith("open_clip"))


def _first(source: Path, names: tuple[str, ...]) -> Path:
    for name in names:
        if (source / name).is_file():
            return source / name
    raise InputError(f"{source} is not a model's folder: it holds no {' or '.join(names)}.")


def _downloaded(encoder: Encoder, names: tuple[str, ...]) -> Path | None:
    """What is on disk is used without asking the hub for a newer copy."""
    found = (_cached(encoder, name) for name in names)
    return next((Path(path) for path in found if isinstance(path, str)), None)


def _from_hub(encoder: Encoder, names: tuple[str, ...]) -> Path:
    for name in names:
        if path := _download(encoder, name):
            return Path(path)
    raise InputError(f"{encoder.source} is not a model for {encoder.library}: it holds no {' or '.join(names)}.")


def _cached(encoder: Encoder, name: str) -> object:
    """The file's path, or a marker if the hub once said that there is none, or None if it was never asked."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import try_to_load_from_cache

    try:
        return try_to_load_from_cache(encoder.source, name)
    except ValueError as error:
        raise InputError(f"{encoder.source} is neither a folder nor the name of a model on the hub.") from error


def _download(encoder: Encoder, name: str) -> str | None:
    """None if the repository has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError

    try:
        return hf_hub_download(encoder.source, name)
    except RemoteEntryNotFoundError:
        return None
    except GatedRepoError as error:
        raise InputError(
            f"{encoder.name} is gated. Ask for access at huggingface.co/{encoder.source}, then run: hf auth login"
        ) from error
    except Exception as error:  # The hub's client lets its transport's own errors through.
        raise InputError(
            f"Could not download {encoder.name} from huggingface.co/{encoder.source} ({type(error).__name__}). "
            f"Check the name and the connection, or download it yourself and pass {_own_copy(encoder)}."
        ) from error
