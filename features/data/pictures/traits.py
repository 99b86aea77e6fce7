"""What a picture tells of where it came from, and not of its lesion: its size and format, its camera and its border."""

import io
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count
from PIL import ExifTags, Image

from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.common.progress import progress_bar
from dermprobe.features.data.pictures import images

FORMAT, CAMERA, BORDER = "format", "camera", "border"
RECIPE = {"kind": "traits", "version": 1, "border": "rim colours"}
SIDE, RIM, CORNER = 48, 5, 3
SHARD_IMAGES = 4096


def picture_traits(table: pd.DataFrame, store: Store) -> Arrays:
    """Each trait's numbers, for each row of a table with `digest` and `path`; NaN where the picture is lost."""
    present = table.dropna(subset="digest")
    paths, digests = dict(zip(present["digest"], present["path"], strict=True)), list(table["digest"])
    traits: Arrays = {}
    folder = store.shard_folder(RECIPE)
    if lacking := sorted(folder.fill(traits, digests, paths)):
        with ThreadPoolExecutor(cpu_count()) as pool, progress_bar("Measuring", len(lacking), "images") as advance:
            for start in range(0, len(lacking), SHARD_IMAGES):
                batch = lacking[start : start + SHARD_IMAGES]
                found = zip(batch, pool.map(_traits_of, map(paths.__getitem__, batch)), strict=True)
                if read := {digest: own for digest, own in found if own}:
                    names = FORMAT, CAMERA, BORDER
                    folder.put(list(read), {name: np.stack([own[name] for own in read.values()]) for name in names})
                advance(len(batch))
        folder.fill(traits, digests, lacking)
    return traits


def _traits_of(path: str) -> Arrays | None:
    content = Path(path).read_bytes()
    try:
        picture = images.decode(content, SIDE)
    except images.UnreadableImage:
        return None
    size, kind, camera = picture.size, "DICOM", ""
    # Pillow does not open DICOM, and tags may be faulty in any way.
    with suppress(Exception), Image.open(io.BytesIO(content), formats=images.FORMATS) as stored:
        size, kind = stored.size, f"{stored.format} {stored.mode} {getattr(stored, 'quantization', '')}"
        tags = stored.getexif()
        camera = f"{tags.get(ExifTags.Base.Make, '')}{tags.get(ExifTags.Base.Model, '')}"
    traits = {FORMAT: [*size, size[0] / size[1], _code(kind)], CAMERA: [_code(camera)], BORDER: _border(picture)}
    return {name: np.array(values, np.float32) for name, values in traits.items()}


def _code(text: str) -> int:
    """A number that a float32 holds exactly. Unlike the text, it gives nothing away."""
    return zlib.crc32(text.encode(errors="replace")) >> 8


def _border(picture: Image.Image) -> np.ndarray:
    """The rim's brightness and two hues, how they vary together, and how each side and corner differs from the rest."""
    red, green, blue = np.log1p(np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)).T
    colours = np.stack([(red + green + blue) / 3, red - green, blue - green], axis=2)
    from_edge = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    depth = np.minimum.outer(from_edge, from_edge)
    rim = colours[depth < RIM]
    quantiles = np.quantile(rim, [0.02, 0.25, 0.5, 0.75, 0.98], axis=0)
    turned = [np.rot90(colours, turn) for turn in range(4)]
    places = [own[:RIM].mean(axis=(0, 1)) for own in turned] + [
        own[:CORNER, :CORNER].mean(axis=(0, 1)) for own in turned
    ]
    covariance = np.cov(rim.T) + 1e-9 * np.eye(3)
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    falloff = colours[depth == 0].mean(axis=0) - colours[depth == RIM - 1].mean(axis=0)
    parts = quantiles, quantiles[3] - quantiles[1], places - quantiles[2], correlation[np.triu_indices(3, 1)], falloff
    return np.concatenate([part.ravel() for part in parts])
