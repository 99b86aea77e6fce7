"""What it costs when the lesion is off centre, or small in a wide shot. The cuts and the wide shots are synthetic.

    python benchmarks/finding.py MILK10K_FOLDER [--only centre corner wide] [--set encoders=... cache=...]

Each arm is MILK10k's clinical pictures alone, scored by the kernel head with each group left out in turn.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from loading import features_of
from PIL import Image, ImageFilter, ImageOps
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from dermprobe.baselines.commands.common import load_cohort
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.models.kernel import KernelHead
from dermprobe.baselines.training.labels import labelled_lesions

# The largest cut in which the middle can lie halfway to a corner.
CUT = 2 / 3
WIDE = (1600, 1200)
SKIN_SIDE, FEATHER = 96, 12


def centre(image: Image.Image, _: np.random.Generator) -> Image.Image:
    return _cut(image, np.full(2, (1 - CUT) / 2))


def corner(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return _cut(image, (1 - CUT) * random.integers(2, size=2))


def wide(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The picture at a quarter of the width, anywhere on a patchwork of its own corners. The finder was fitted on
    another kind of surround."""
    image = image.resize((WIDE[0] // 4, WIDE[1] // 4))
    rights, bottoms = ((SKIN_SIDE, side) for side in image.size)
    corners = [image.crop((x - SKIN_SIDE, y - SKIN_SIDE, x, y)) for x in rights for y in bottoms]
    patches = [own.transpose(turn) for own in corners for turn in Image.Transpose]
    canvas, soft, step = corners[0].resize(WIDE), _feathered(corners[0].size), SKIN_SIDE - 3 * FEATHER
    for left in range(-step, WIDE[0], step):
        for top in range(-step, WIDE[1], step):
            canvas.paste(patches[random.integers(len(patches))], (left, top), soft)
    canvas.paste(image, tuple(random.integers(np.subtract(WIDE, image.size))), _feathered(image.size))
    return canvas


def _feathered(size: tuple[int, int]) -> Image.Image:
    inner = Image.new("L", (size[0] - 2 * FEATHER, size[1] - 2 * FEATHER), 255)
    return ImageOps.expand(inner, FEATHER).filter(ImageFilter.BoxBlur(FEATHER))


def _cut(image: Image.Image, start: np.ndarray) -> Image.Image:
    return image.crop(tuple(np.r_[start, start + CUT] * (image.size * 2)))


ARMS = {"centre": centre, "corner": corner, "wide": wide}


def write(arm: str, folder: Path, number: int, path: str, label: str) -> None:
    (folder / label).mkdir(exist_ok=True)
    ARMS[arm](Image.open(path), np.random.default_rng(number)).save(folder / label / f"{number}.jpg", quality=92)


def main(data: str, only: list[str], options: list[str]) -> None:
    settings = settings_for("run", {"concepts": "none"} | dict(own.split("=") for own in options))
    source = load_cohort(data, settings)
    pictures = source.images[source.images["view"] == "clinical"].join(source.lesions["label"], on="lesion_id").dropna()
    for arm in only:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            list(pool.map(partial(write, arm, Path(folder)), range(len(pictures)), pictures["path"], pictures["label"]))
            cohort, features = features_of(folder, settings)
        labelled = labelled_lesions(cohort, cohort.lesions["label"].notna())
        head = KernelHead().fit(features.where(kind="embedding"), labelled.labels, labelled.groups)
        precision = average_precision_score(labelled.one_hot, softmax(head.held_out_, axis=1))
        print(f"{arm}: macro average precision {precision:.3f} on {len(labelled.ids):,} pictures", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--set", dest="options", nargs="*", default=[], metavar="OPTION=VALUE")
    main(**vars(parser.parse_args()))
