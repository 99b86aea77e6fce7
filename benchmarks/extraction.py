"""Extraction from JPEG files beside the usual script: same encoders, same images, start-up included."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import Row, dermprobe, python

from dermprobe.features.encoders import catalogue, weights

NAMES = {"dino": "dinov2-s@crop55", "clip": "clip-b32"}
MOST_CHECKED = 2048


def rows(what: str, images: Path, scratch: Path, device: str, random_weights: bool) -> Iterator[Row]:
    local = _random_files(scratch) if random_weights else {}
    files = [weights.locate(catalogue.parse(name, local))[0] for name in NAMES.values()]
    script = Path(__file__).with_name("usual_extraction.py")
    usual = python(script, images, scratch / "usual.npz", device, *files, MOST_CHECKED)
    usual = replace(usual, seconds=usual.seconds - float(usual.output.split()[-1]))
    options = {"device": device, "weights": ",".join(f"{name}={file}" for name, file in local.items())}
    cache, export = scratch / "embedding-cache", scratch / "ours.npz"
    shutil.rmtree(cache, ignore_errors=True)
    trials = {", first use": {}, "": {}, ", `--float32`, first use": {"float32": True}}
    for label, more in trials.items() if device == "cpu" else [("", {})]:
        shutil.rmtree(cache / "vectors", ignore_errors=True)  # The compiled encoders stay.
        ours = dermprobe("embed", images, cache=cache, **options, **more)
        dermprobe("embed", images, cache=cache, export=export, **options, **more)
        cosine = min(_lowest_cosine(export, scratch / "usual.npz", model) for model in NAMES)
        yield Row(f"`embed`, {what}{label}", ours, "usual script", usual, f"cosine {cosine:.4f}")


def _lowest_cosine(exported: Path, reference: Path, model: str) -> float:
    with np.load(exported) as found, np.load(reference) as expected:
        parts = {name: name.removeprefix(f"{NAMES[model]}.") for name in found if name.startswith(NAMES[model])}
        theirs = np.hstack([expected[f"{model}/{part.replace('class', 'class.12')}"] for part in parts.values()])
        ours = np.hstack([found[name][: len(theirs)] for name in parts])
    return float(((ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min())


def _random_files(folder: Path) -> dict[str, str]:
    import open_clip
    import safetensors.torch
    import timm

    models = {
        "dinov2-s": timm.create_model("vit_small_patch14_dinov2.lvd142m", init_values=0.3),
        "clip-b32": open_clip.CLIP(**open_clip.get_model_config("ViT-B-32-quickgelu")),
    }
    for name, model in models.items():
        safetensors.torch.save_file(model.state_dict(), folder / f"{name}.safetensors")
    return {name: str(folder / f"{name}.safetensors") for name in models}
