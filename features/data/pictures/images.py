"""From a file's bytes to an upright sRGB picture."""

import io
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from dermprobe.features.common.checksums import sha256
from dermprobe.features.data.pictures.colour import eight_bit, to_srgb

pillow_heif.register_heif_opener(thumbnails=False)
Image.init()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here.

# Pillow only recognises these, and EPS it would hand to another program to run.
NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
FORMATS = tuple(name for name in Image.ID if name not in NOT_DECODED)
SUFFIXES = frozenset({".dcm", ".dicom", ".mpo"} | {end for end, name in Image.EXTENSION.items() if name in FORMATS})
# By the value of EXIF's orientation tag.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
MAX_PIXELS = 120_000_000
# Large JPEGs are decoded at a fraction of their size, but no smaller than this. It is the same for every
# encoder, so that a vector never depends on which other encoders ran beside it.
DECODED_SIDE = 672
# Part of every cache key: raise it when a change here or in `framing` alters any pixel.
VERSION = 1


class UnreadableImage(Exception):
    """The message is the reason, in the user's terms."""


def has_picture_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def picture_digest(file_digest: str, file: BinaryIO) -> str:
    """What the cache knows a picture by. Format 1 caches hold vectors of misread HEIC and 32-bit files under the file's
    own digest, so those kinds have another."""
    start = file.read(12)
    is_heif = start[4:8] == b"ftyp"
    is_deep = False
    if start[:2] in (b"II", b"MM"):
        with suppress(Exception):  # `decode` says what is wrong with it.
            is_deep = Image.open(file, formats=["TIFF"]).mode == "I"
    return sha256(f"{file_digest} 2".encode()) if is_heif or is_deep else file_digest


def decode(content: bytes, side: int = DECODED_SIDE) -> Image.Image:
    """An upright 8-bit sRGB picture. A large JPEG is decoded smaller, but with no side under `side`."""
    try:
        image = _open_dicom(content) if content[128:132] == b"DICM" else _open(content, side)
        return to_srgb(_upright(image))
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("it is not a picture in any known format") from error
    except Exception as error:  # Forty decoders have no one class for a bad file.
        raise UnreadableImage("it is damaged") from error


def fault_in(path: Path) -> str | None:
    """Why the file cannot be used, if it cannot. Only decoding all of it shows that a JPEG is cut short."""
    try:
        decode(path.read_bytes())
    except UnreadableImage as error:
        return str(error)
    return None


def _too_large() -> UnreadableImage:
    return UnreadableImage(f"it has over {MAX_PIXELS // 10**6} megapixels")


def _open(content: bytes, side: int) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise _too_large()
    if image.format in ("JPEG", "MPO"):  # For HEIC, a draft would be the thumbnail, which may be stale.
        image.draft(None, (side, side))
    image.load()
    return image


def _open_dicom(content: bytes) -> Image.Image:
    """The first frame."""
    import pydicom  # Few runs need it.

    if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in content[:1024]:
        raise UnreadableImage("it is a deflated DICOM file, whose size cannot be known beforehand")
    file = pydicom.dcmread(io.BytesIO(content))
    if file.Rows * file.Columns > MAX_PIXELS:
        raise _too_large()
    pixels, highest = pydicom.pixels.pixel_array(file, index=0), 2**file.BitsStored - 1
    if file.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, file)
        highest = np.iinfo(pixels.dtype).max
    if file.PhotometricInterpretation == "MONOCHROME1":
        pixels = highest - pixels
    image = eight_bit(pixels, highest)
    image.info["icc_profile"] = file.get("ICCProfile")
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the tags back, and fails on any that is mistyped."""
    try:
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # The pixels are good, whatever is wrong with the tags.
        turn = None
    return image if turn is None else image.transpose(turn)
