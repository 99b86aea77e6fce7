"""Data sets of any size, made from MILK10k. They are for timing: their accuracy means nothing."""

import io
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit, logit
from sklearn.utils import gen_batches

from dermprobe.baselines.commands.common import load_cohort, recipe_for
from dermprobe.baselines.commands.settings import Settings
from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import sha256
from dermprobe.features.data.layouts import milk10k
from dermprobe.features.matrix import build

MOST_ENLARGED = 4
SAVED_AS = {
    ".jpg": {"format": "JPEG", "quality": 92},
    ".png": {"format": "PNG", "compress_level": 1},
    ".heic": {"format": "HEIF", "quality": 45, "enc_params": {"preset": "ultrafast"}},
}
SHARD_IMAGES = 1024
# A mixture of few images is so like each of them that a run takes it for a copy, and chains its class into one group.
PARENTS = 32


def distinct(content: bytes, number: int) -> bytes:
    """Bytes after a picture's end keep repeats apart, so that the cache cannot skip them. To HEIC they are an empty
    box."""
    return content + (16).to_bytes(4) + b"free" + number.to_bytes(8)


def photographs(source: Path, folder: Path, count: int, megapixels: int = 0, suffix: str = ".jpg") -> Path:
    """`count` JPEGs in two classes' folders, or pictures of another format, enlarged to `megapixels`."""
    contents = [path.read_bytes() for path in sorted(source.rglob("*.jpg"))[: MOST_ENLARGED if megapixels else count]]
    if megapixels:
        contents = [_enlarged(content, megapixels, suffix) for content in contents]
    for number, content in enumerate(islice(cycle(contents), count)):
        path = folder / ("even", "odd")[number % 2] / f"{number:06d}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(distinct(content, number))
    return folder


def _enlarged(content: bytes, megapixels: int, suffix: str) -> bytes:
    """With grain, so that it has a photograph's file size and decoding time."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    pixels = np.asarray(Image.open(io.BytesIO(content)).resize((height * 4 // 3, height)), np.int16)
    grain = np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    file = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(file, **SAVED_AS[suffix])
    return file.getvalue()


def resized_milk10k(source: Path, source_cache: Path, folder: Path, lesions: int, cache: Path | None = None) -> Path:
    """`lesions` lesions in MILK10k's layout, with their vectors in `cache` if there is one.

    The first round is the real data. In each later one, an image's vector and concept scores are a mixture of many
    images of its class and view, with their mean and spread, and each metadata column is shuffled within the class."""
    settings = Settings(cache=source_cache)
    cohort = load_cohort(source, settings)
    embedded = build.embed(cohort, recipe_for(cohort, settings), Store(source_cache))
    labels, images = cohort.lesions["label"].dropna(), embedded.cohort.images.reset_index().set_index("image")
    table, truth = (
        pd.read_csv(next(source.glob(f"*{name}.csv"))) for name in ("Training_Metadata", "Training_GroundTruth")
    )
    table = table.sort_values(["lesion_id", "image_type"], ignore_index=True)
    (folder / "images").mkdir(parents=True)
    tables, truths = [], []
    for turn, start in enumerate(range(0, lesions, len(labels))):
        own, own_truth = (frame[frame["lesion_id"].isin(labels.index[: lesions - start])] for frame in (table, truth))
        alike = list(own.groupby([own["lesion_id"].map(labels), "image_type"]).indices.values()) if turn else []
        digests = []
        for name, path in images.loc[own["isic_id"], "path"].items():
            content = distinct(Path(path).read_bytes(), turn)
            (folder / "images" / f"{name}_{turn}.jpg").write_bytes(content)
            digests.append(sha256(content))
        for name, target in embedded.targets.items() if cache else ():
            rows = images.loc[own["isic_id"], "index"].to_numpy()
            parts = {part: _mixed(values[rows], alike, turn) for part, values in embedded.vectors[name].items()}
            for shard in gen_batches(len(digests), SHARD_IMAGES):
                Store(cache).shard_folder(target.recipe).put(
                    digests[shard], {part: parts[part][shard] for part in parts}
                )
        concepts = list(milk10k.CONCEPTS)
        own[concepts] = expit(_mixed(logit(own[concepts].to_numpy()), alike, turn))
        for number, column in enumerate(milk10k.COLUMNS.metadata or ()):
            own[column] = own[column].array[_shuffled(len(own), alike, [turn, PARENTS + number])]
        for frame, frames in ((own, tables), (own_truth, truths)):
            frame[frame.columns.intersection(["lesion_id", "isic_id"])] += f"_{turn}"
            frames.append(frame)
    pd.concat(tables).to_csv(folder / "MILK10k_Training_Metadata.csv", index=False)
    pd.concat(truths).to_csv(folder / "MILK10k_Training_GroundTruth.csv", index=False)
    return folder


def _shuffled(count: int, alike: list[np.ndarray], seed: list[int]) -> np.ndarray:
    """A class's views have one size, and so one order, which keeps a lesion's pictures together."""
    order = np.arange(count)
    for rows in alike:
        order[rows] = np.random.default_rng(seed).permutation(rows)
    return order


def _mixed(values: np.ndarray, alike: list[np.ndarray], turn: int) -> np.ndarray:
    parents = [_shuffled(len(values), alike, [turn, parent]) for parent in range(PARENTS)]
    mixed = values.copy()
    for rows in alike:
        mean = values[rows].mean(axis=0)
        mixed[rows] = mean + sum(values[parent[rows]] - mean for parent in parents) / PARENTS**0.5
    return mixed
