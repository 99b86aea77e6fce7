"""Extraction from files beside the usual script: the same images, start-up and first compiling included."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import Row, dermprobe, python

from dermprobe.features.encoders import catalogue, weights

THROUGH_EMBEDDER = """
import sys, pathlib, dermprobe
dermprobe.Embedder(cache=sys.argv[2], device=sys.argv[3]).transform(sorted(pathlib.Path(sys.argv[1]).rglob("*.*")))
"""


def rows(what: str, images: Path, scratch: Path, device: str, random_weights: bool, embedder: bool) -> Iterator[Row]:
    local = _random_files(scratch) if random_weights else {}
    files = [weights.locate(catalogue.parse(name, local))[0] for name in ("dinov2-s", "clip-b32")]
    usual = python(Path(__file__).with_name("usual_extraction.py"), images, scratch / "usual.npy", device, *files)
    cache = scratch / "embedding-cache"
    options = {"device": device, "weights": ",".join(f"{name}={file}" for name, file in local.items())}
    yield Row(f"`embed`, {what}", dermprobe("embed", images, cache=cache, **options), "usual script", usual)
    shutil.rmtree(cache)
    if embedder and not random_weights:
        yield Row(f"`Embedder`, {what}", python("-c", THROUGH_EMBEDDER, images, cache, device), "usual script", usual)
        shutil.rmtree(cache)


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
    return {name: str(folder / f"{name}.safetensors") for name in models} | {
        "finder": str(folder / "dinov2-s.safetensors")
    }
