"""From any depth and colour space to 8-bit sRGB."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

# Files of 32 bits do not say what white is. It is taken to be the first of these that no pixel passes.
WHITES = (1, 255, 2**16 - 1, 2**31 - 1, 2**32 - 1)
UNSIGNED = (1,)
# The x and y of red, green, blue and white, by their code in ITU-T H.273.
SRGB = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06), (0.3127, 0.329))
WIDE_GAMUTS = {
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046), (0.3127, 0.329)),
    11: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06), (0.314, 0.351)),
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06), (0.3127, 0.329)),
}
LINEAR, PQ, HLG = 8, 16, 18
# What each HDR curve gives for a white sheet of paper (ITU-R BT.2408).
PQ_WHITE, HLG_WHITE = 0.0203, 0.265
ROWS_AT_ONCE = 128


def to_srgb(image: Image.Image) -> Image.Image:
    profile, nclx = image.info.get("icc_profile"), image.info.get("nclx_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to white.
        image = _from_deep(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(OSError, TypeError, ImageCms.PyCMSError):  # Viewers, too, ignore a profile that they cannot read.
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if source.profile.xcolor_space.strip() == image.mode:
                target = ImageCms.createProfile("sRGB")
                return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    image = image if image.mode == "RGB" else image.convert("RGB")
    return _from_nclx(image, nclx) if nclx else image


def eight_bit(pixels: np.ndarray, white: float) -> Image.Image:
    scaled = pixels.astype(np.float32)
    scaled *= 255 / white
    return Image.fromarray(np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8))


def _from_deep(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    if image.mode.startswith("I;16"):
        return eight_bit(pixels, 2**16 - 1)
    if image.mode == "I" and getattr(image, "tag_v2", {}).get(ExifTags.Base.SampleFormat, UNSIGNED) == UNSIGNED:
        pixels = pixels.view(np.uint32)  # Pillow holds them as signed.
    # Resampled floats overshoot a little.
    brightest = np.max(pixels, where=np.isfinite(pixels), initial=0) / (1.5 if image.mode == "F" else 1)
    return eight_bit(pixels, next((white for white in WHITES if brightest <= white), brightest))


def _from_nclx(image: Image.Image, nclx: dict[str, Any]) -> Image.Image:
    """HEIC may name its colour space by codes, in place of a profile. The decoder leaves the pixels in that space."""
    primaries, transfer = WIDE_GAMUTS.get(nclx["color_primaries"], SRGB), nclx["transfer_characteristics"]
    if primaries == SRGB and transfer not in (LINEAR, PQ, HLG):
        return image
    light = _linear(np.arange(256) / 255, transfer).astype(np.float32)
    matrix = np.linalg.solve(_to_xyz(SRGB), _to_xyz(primaries)).T.astype(np.float32)
    steps = 2**14
    codes = np.interp(np.arange(steps + 1) / steps, _linear(np.arange(256) / 255, None), np.arange(256))
    codes, pixels = codes.round().astype(np.uint8), np.array(image)
    for start in range(0, len(pixels), ROWS_AT_ONCE):
        rows = pixels[start : start + ROWS_AT_ONCE]
        rows[:] = codes[((light[rows] @ matrix).clip(0, 1) * steps + 0.5).astype(np.uint16)]
    return Image.fromarray(pixels)


def _linear(signal: np.ndarray, transfer: int | None) -> np.ndarray:
    """Light, with white at 1. The curves of ordinary video are shown as sRGB's."""
    if transfer == LINEAR:
        return signal
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) / PQ_WHITE
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright) / HLG_WHITE
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _to_xyz(chromaticities: tuple[tuple[float, float], ...]) -> np.ndarray:
    x, y = np.array(chromaticities).T
    colours = np.stack([x, y, 1 - x - y]) / y
    return colours[:, :3] * np.linalg.solve(colours[:, :3], colours[:, 3])
