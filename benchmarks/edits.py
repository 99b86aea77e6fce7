"""Edited copies of a picture, as augmented data sets hold them."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def _flipped(picture, random):
    return (ImageOps.mirror, ImageOps.flip)[random.integers(2)](picture)


def _turned(picture, random):
    return picture.rotate(90 * random.integers(1, 4), expand=True)


def _tilted(picture, random):
    return picture.rotate(random.uniform(-20, 20), Image.Resampling.BILINEAR)


def _resized(picture, random):
    """To a square, as training scripts do, or in proportion."""
    scale = random.uniform(0.4, 1.3)
    return picture.resize((256, 256) if random.random() < 0.5 else [round(side * scale) for side in picture.size])


def _cropped(picture, random):
    kept = random.uniform(0.75, 0.95)
    left, top = random.uniform(0, 1 - kept, 2) * picture.size
    return picture.crop((left, top, left + kept * picture.width, top + kept * picture.height))


def _brightened(picture, random):
    return ImageEnhance.Brightness(picture).enhance(random.uniform(0.75, 1.25))


EDITS = {edit.__name__[1:]: edit for edit in (_flipped, _turned, _tilted, _resized, _cropped, _brightened)}


def save_copy(source, path, random: np.random.Generator) -> str:
    """With one or two edits, or none, and a JPEG quality of 60 to 95. Returns the edits' names."""
    picture = Image.open(source).convert("RGB")
    names = sorted(random.choice(list(EDITS), random.choice(3, p=[0.1, 0.5, 0.4]), replace=False))
    for name in names:
        picture = EDITS[name](picture, random)
    picture.save(path, quality=int(random.integers(60, 96)))
    return "+".join(names) or "re-saved"
