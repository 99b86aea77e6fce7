import io
import struct

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from dermprobe.features.data.pictures import images
from dermprobe.features.data.pictures.framing import Framing, frame
from dermprobe.features.data.pictures.images import UnreadableImage, decode
from tests.helpers import encoded, picture

UPRIGHT = picture(1)


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF"])
def test_each_format_gives_the_picture(format):
    assert distance(decode(encoded(UPRIGHT, format, **({"quality": 95} if format != "TIFF" else {}))), UPRIGHT) < 3


@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270"), (2, "FLIP_LEFT_RIGHT")]
)
@pytest.mark.parametrize("format", ["JPEG", "TIFF", "HEIF"])
def test_exif_rotation_is_undone(orientation, stored, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert (
        distance(decode(encoded(UPRIGHT.transpose(Image.Transpose[stored]), format, exif=exif.tobytes())), UPRIGHT) < 5
    )


def test_other_modes_become_the_same_rgb():
    grey = UPRIGHT.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert distance(decode(encoded(deep, "PNG")), grey.convert("RGB")) == 0
    assert distance(decode(encoded(UPRIGHT.convert("CMYK"), quality=95)), UPRIGHT) < 3
    assert distance(decode(encoded(UPRIGHT.convert("RGBA"), "PNG")), UPRIGHT) == 0
    assert decode(encoded(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG")).getpixel((0, 0)) == (255, 255, 255)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    stored = Image.merge("RGB", UPRIGHT.split()[::-1])
    assert distance(decode(encoded(stored, "PNG", icc_profile=red_and_blue_swapped)), UPRIGHT) < 1


def test_bad_files_say_why(monkeypatch):
    whole = encoded(picture(1, (400, 300)))
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(whole[: len(whole) // 2])
    with pytest.raises(UnreadableImage, match="not a picture"):
        decode(b"<html>")
    monkeypatch.setattr(images, "MAX_PIXELS", 100_000)
    with pytest.raises(UnreadableImage, match="megapixels"):
        decode(whole)


def test_a_large_jpeg_decoded_small_frames_as_the_full_one():
    large = ImageOps.autocontrast(picture(2, (4032, 3024)))
    small = decode(encoded(large, quality=95))
    assert small.size == (1008, 756)
    assert distance(frame(small, Framing()), frame(large, Framing())) < 1


@given(st.integers(40, 400), st.integers(40, 400), st.sampled_from([1.0, 0.55]))
def test_framing_is_torchvisions_resize_and_crop(width, height, crop):
    from torchvision import transforms

    image = picture(3, (width, height))
    reference = transforms.CenterCrop(32)(
        transforms.Resize(int(32 / crop), transforms.InterpolationMode.BICUBIC)(image)
    )
    assert np.abs(frame(image, Framing(32, crop)) - np.asarray(reference, int)).max() <= 1


def test_a_mistyped_exif_tag_and_a_bad_profile_spoil_nothing():
    # Orientation 3, and a resolution that holds text where a fraction belongs.
    tags = struct.pack("<2sHIH", b"II", 42, 8, 2) + struct.pack("<HHII", 0x0112, 3, 1, 3)
    tags += struct.pack("<HHI4sI", 0x011A, 2, 3, b"72\0\0", 0)
    stored = UPRIGHT.transpose(Image.Transpose.ROTATE_180)
    assert distance(decode(encoded(stored, "PNG", exif=b"Exif\0\0" + tags)), UPRIGHT) == 0
    assert distance(decode(encoded(UPRIGHT, "PNG", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")), UPRIGHT) == 0


@pytest.mark.parametrize(
    ("kind", "white"), [("int32", 255), ("int32", 65535), ("int32", 2**31 - 1), ("float32", 1), ("float32", 255)]
)
def test_32_bit_tiff(kind, white):
    grey = UPRIGHT.convert("L")
    deep = Image.fromarray((np.asarray(grey) / 255 * white).astype(kind))
    assert distance(decode(encoded(deep, "TIFF")), grey.convert("RGB")) < 0.6


def test_heic_in_display_p3():
    """The colours are those of CSS Color 4: sRGB's red is (0.9175, 0.2003, 0.1386) in Display P3."""
    stored = Image.new("RGB", (64, 64), (234, 51, 35))
    codes = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6, "full_range_flag": 1}
    file = encoded(stored, "HEIF", quality=100, save_nclx_profile=True, **codes)
    assert np.abs(np.subtract(decode(file).getpixel((9, 9)), (255, 0, 0))).max() < 12


def test_heic_is_not_decoded_from_its_thumbnail():
    assert decode(encoded(picture(1, (1000, 1000)), "HEIF", thumbnails=[700], quality=10)).size == (1000, 1000)


def test_only_the_kinds_that_were_misread_lose_their_cached_vectors():
    deep = Image.fromarray(np.zeros((8, 8), np.int32))
    files = [encoded(UPRIGHT), encoded(UPRIGHT, "TIFF"), encoded(UPRIGHT, "HEIF"), encoded(deep, "TIFF")]
    assert [images.picture_digest("a", io.BytesIO(file)) == "a" for file in files] == [True, True, False, False]


@pytest.mark.parametrize("kind", ["RGB", "MONOCHROME1", "JPEG"])
def test_dicom(kind):
    file, grey = pydicom.Dataset(), UPRIGHT.convert("L")
    file.file_meta = pydicom.FileMetaDataset()
    file.SOPClassUID = pydicom.uid.VLPhotographicImageStorage
    if kind == "MONOCHROME1":
        file.set_pixel_data(((255 - np.asarray(grey)) / 255 * 4095).round().astype(np.uint16), kind, 12)
    else:
        file.set_pixel_data(np.asarray(UPRIGHT), "RGB", 8)
    if kind == "JPEG":
        file.file_meta.TransferSyntaxUID, file.PhotometricInterpretation = pydicom.uid.JPEGBaseline8Bit, "YBR_FULL_422"
        file.PixelData = pydicom.encaps.encapsulate([encoded(UPRIGHT, quality=95)])
    file.save_as(content := io.BytesIO(), enforce_file_format=True)
    assert distance(decode(content.getvalue()), grey.convert("RGB") if kind == "MONOCHROME1" else UPRIGHT) < 3
