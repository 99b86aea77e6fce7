"""Small data that tests make for themselves."""

import io
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA, Block

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the real sample data is not beside the checkout")


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", str(value))]


def picture(seed, size=(64, 48), colour=None):
    """Smooth, so that it survives JPEG."""
    random = np.random.default_rng(seed)
    coarse = random.integers(60, 200, (4, 5, 3)) if colour is None else random.normal(colour, 15, (4, 5, 3))
    return Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def clinic(folder, lesions=48, views=("clinical", "dermoscopic")):
    """A user's folder: pictures whose colour follows the label, and a table with two lesions for each patient."""
    (folder / "photos").mkdir(parents=True)
    rows = []
    for lesion in range(lesions):
        label = ("benign", "malignant")[lesion % 3 == 0]
        for number, view in enumerate(views):
            name = f"shot{lesion:03d}{view[0]}.jpg"
            colour = (90, 60, 60) if label == "malignant" else (190, 150, 130)
            picture(10 * lesion + number, colour=colour).save(folder / "photos" / name)
            facts = {"age": 30 + lesion // 2 + 0.5, "site": ("arm", "back", "face", "leg")[lesion % 4]}
            ids = {"lesion_id": f"LES{lesion:03d}", "patient_id": f"PAT{lesion // 2:03d}"}
            rows.append({"image": name, **ids, "view": view, "label": label, **facts})
    table = pd.DataFrame(rows)
    table.to_csv(folder / "table.csv", index=False)
    return table


Planted = namedtuple("Planted", ["values", "blocks"])


def planted(rows=150, classes=3, seed=0, width=24):
    """Features in which only the `derm` view and the concept `signal` tell the class; `signal` tells most."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(rows) % classes)
    blocks = (
        Block(EMBEDDING, "output", width, "clin", "enc"),
        Block(EMBEDDING, "output", width, "derm", "enc"),
        Block(CONCEPT, "signal", view="derm", source="shipped"),
        Block(METADATA, "noise"),
        Block(METADATA, "site", 3, levels=("a", "b", "c")),
    )
    values = np.column_stack(
        [
            random.normal(size=(rows, width)),
            random.normal(size=(rows, width)) + 0.2 * random.normal(size=(classes, width))[labels],
            labels + random.normal(0, 0.25, rows),
            random.normal(size=rows),
            np.eye(3)[random.integers(3, size=rows)],
        ]
    )
    return Planted(values.astype(np.float32), blocks), labels
