import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from features import images
from features.images import Framing, UnreadableImage, decode, frame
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
    with pytest.raises(UnreadableImage, match="not a JPEG"):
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
