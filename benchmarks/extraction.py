"""Times extraction from JPEG files beside the usual script: same encoders, same images, start-up included.

python benchmarks/extraction.py FOLDER_OF_JPEGS [--count 1200] [--device cuda] [--megapixels 12] [--random-weights]
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from features import encoders, weights
from features.extract import extract
from features.jobs import Hardware
from features.store import Store

NAMES = {"dino": "dinov2-s@crop55", "clip": "clip-b32"}
MOST_CHECKED = 2048
MOST_ENLARGED = 32


def lay_out(source: Path, folder: Path, count: int, megapixels: int) -> list[Path]:
    """Bytes after a JPEG's end keep repeated pictures distinct, so that the cache cannot skip them."""
    contents = [path.read_bytes() for path in sorted(source.rglob("*.jpg"))[: MOST_ENLARGED if megapixels else count]]
    if megapixels:
        contents = [enlarged(content, megapixels) for content in contents]
    folder.mkdir()
    for number, content in enumerate(islice(cycle(contents), count)):
        (folder / f"{number:06d}.jpg").write_bytes(content + str(number).encode())
    return sorted(folder.iterdir())


def enlarged(content: bytes, megapixels: int) -> bytes:
    """With grain, so that it has a photograph's file size and decoding time."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    pixels = np.asarray(Image.open(io.BytesIO(content)).resize((height * 4 // 3, height)), np.int16)
    grain = np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    file = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()


def random_files(folder: Path) -> dict[str, str]:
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


def lowest_cosine(entries: list[dict[str, np.ndarray]], reference: dict[str, np.ndarray], model: str) -> float:
    parts = sorted(entries[0])
    theirs = np.hstack([reference[f"{model}/{part.replace('class', 'class.12')}"] for part in parts])
    ours = np.stack([np.concatenate([entry[part] for part in parts]) for entry in entries[: len(theirs)]])
    return float(((ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min())


def main(source: Path, count: int, device: str, megapixels: int, random_weights: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        paths = lay_out(source, scratch / "images", count, megapixels)
        local = random_files(scratch) if random_weights else {}
        chosen = [encoders.parse(name, local) for name in NAMES.values()]
        files = [weights.locate(encoder)[0] for encoder in chosen]
        script = [sys.executable, Path(__file__).with_name("usual_extraction.py")]
        started = time.perf_counter()
        pooling = subprocess.check_output(
            [*script, scratch / "images", scratch / "usual.npz", device, *files, str(MOST_CHECKED)]
        )
        usual = time.perf_counter() - started - float(pooling.split()[-1])
        reference = dict(np.load(scratch / "usual.npz"))

        print(f"{count} images on {device}\nusual script: {usual:.1f} s")
        for label, exact in {"half precision": False, "float32": True}.items():
            started, store = time.perf_counter(), Store(scratch / label)
            by_digest = {store.digest(path): str(path) for path in paths}
            targets = extract(by_digest, chosen, store, Hardware(device, exact)).targets
            seconds = time.perf_counter() - started
            found = [target.shelf.get(by_digest) for target in targets]
            cosines = [
                lowest_cosine([own[digest] for digest in by_digest], reference, model)
                for model, own in zip(NAMES, found, strict=True)
            ]
            print(
                f"dermprobe, {label}: {seconds:.1f} s, {usual / seconds:.2f} times as fast, cosine {min(cosines):.5f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--count", type=int, default=1200)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--megapixels", type=int, default=0, help="enlarge the pictures to this size")
    parser.add_argument("--random-weights", action="store_true", help="for a machine that cannot reach the hub")
    main(**vars(parser.parse_args()))
