"""Decoding and cropping: from a file's bytes to the upright sRGB square that an encoder sees."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here.

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif"})
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")
MAX_PIXELS = 120_000_000
# Large JPEGs are decoded at a fraction of their size, but no smaller than this. It is the same for every
# encoder, so that a vector never depends on which other encoders ran beside it.
DECODED_SIDE = 672
# Part of every cache key: raise it when a change here alters any pixel.
VERSION = 1


class UnreadableImage(Exception):
    """The message is the reason, in the user's terms."""


@dataclass(frozen=True)
class Framing:
    """The central square that spans `crop` of the shorter side (the whole picture if `squash`), at `size` pixels."""

    size: int = 224
    crop: float = 1.0
    squash: bool = False


def decode(content: bytes) -> Image.Image:
    """An upright 8-bit sRGB picture."""
    too_large = UnreadableImage(f"it has over {MAX_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        image.draft(None, (DECODED_SIDE, DECODED_SIDE))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_srgb(image)
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("it is not a JPEG, PNG, TIFF, BMP, WebP or HEIC image") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        raise UnreadableImage(f"it is damaged ({error})") from error


def fault_in(path: Path) -> str | None:
    """Why the file cannot be used, if it cannot. Only decoding all of it shows that a JPEG is cut short."""
    try:
        decode(path.read_bytes())
    except UnreadableImage as error:
        return str(error)
    return None


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.mode == "F":
        raise UnreadableImage("its pixels are floating-point numbers with no stated range")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() == image.mode:
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def box(size: tuple[int, int], framing: Framing) -> tuple[float, float, float, float]:
    """The region that is framed. Its rounding is that of a resize followed by a centre crop in torchvision."""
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
    return np.asarray(image.resize((framing.size,) * 2, Image.Resampling.BICUBIC, box(image.size, framing)))
