"""From a decoded picture to the square that an encoder sees.

A place is a lesion's x, y, width and height, and a box is a left, top, right and bottom, both in shares of a
picture."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from PIL import Image

from dermprobe.features.data.pictures.images import DECODED_SIDE, decode


@dataclass(frozen=True)
class Framing:
    """The central square that spans `crop` of the shorter side (the whole picture if `squash`), at `size` pixels."""

    size: int = 224
    crop: float = 1.0
    squash: bool = False
    bilinear: bool = False


def box(size: tuple[int, int], framing: Framing) -> tuple[float, float, float, float]:
    """The region that is framed, in pixels. Its rounding is that of a resize and then a centre crop in torchvision."""
    width, height = size
    if framing.squash:
        return 0, 0, width, height
    shorter = int(framing.size / framing.crop)
    scaled_width, scaled_height = (int(shorter * side / min(size)) for side in size)
    left, top = (round((side - framing.size) / 2) for side in (scaled_width, scaled_height))
    return (
        left * width / scaled_width,
        top * height / scaled_height,
        (left + framing.size) * width / scaled_width,
        (top + framing.size) * height / scaled_height,
    )


def frame(image: Image.Image, framing: Framing) -> np.ndarray:
    """Pixels as (size, size, 3) bytes."""
    resampling = Image.Resampling.BILINEAR if framing.bilinear else Image.Resampling.BICUBIC
    return np.asarray(image.resize((framing.size,) * 2, resampling, box(image.size, framing)))


class Picture:
    """A file's picture, held small however large the file is."""

    def __init__(self, content: bytes, image: Image.Image) -> None:
        """`image` is `content`, decoded."""
        self.content = content
        self.reduced = image.reduce(max(min(image.size) // DECODED_SIDE, 1))
        self.may_be_finer = min(image.size) >= DECODED_SIDE

    def cut(self, region: np.ndarray, size: int) -> np.ndarray:
        """A box of it as (size, size, 3) bytes. For a small lesion in a large photograph, the file is decoded again."""
        image, share = self.reduced, max(region[2:] - region[:2])
        if self.may_be_finer and 1.5 * share * min(image.size) < size:
            image = decode(self.content, ceil(size / share))
        return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, tuple(region * (image.size * 2))))


def square_about(place: np.ndarray, size: tuple[int, int], zoom: float) -> np.ndarray:
    """The box that is `zoom` times as wide as the lesion, moved and shrunk to fit in a picture of this size."""
    sides = min(zoom * np.sqrt(np.prod(place[2:] * size)), *size) / np.array(size)
    corner = np.clip(place[:2] - sides / 2, 0, 1 - sides)
    return np.concatenate([corner, np.minimum(corner + sides, 1)])


def shares_within(places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """From places in pictures to places in these boxes of them."""
    sides = boxes[:, 2:] - boxes[:, :2]
    return np.hstack([(places[:, :2] - boxes[:, :2]) / sides, places[:, 2:] / sides])


def shares_of(places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """From places in these boxes to places in the pictures."""
    sides = boxes[:, 2:] - boxes[:, :2]
    return np.hstack([boxes[:, :2] + places[:, :2] * sides, places[:, 2:] * sides])
