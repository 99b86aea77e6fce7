"""Finding and framing the lesion. The real DINOv2-S and CLIP are downloaded the first time."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.data.pictures import framing, images
from dermprobe.features.encoders import catalogue, weights
from dermprobe.features.encoders.inference import engines, finder
from dermprobe.features.encoders.inference.pooling import pooled
from dermprobe.features.encoders.jobs import Hardware, target_for
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker
from tests.helpers import SHARED, encoded, needs_shared, picture

EXACT = Hardware("cpu", exact=True)


def held(content):
    return framing.Picture(content, images.decode(content))


@given(st.tuples(*[st.floats(0, 1)] * 2, *[st.floats(0.01, 1.5)] * 2), st.tuples(*[st.integers(1, 5000)] * 2))
def test_a_frame_is_a_square_in_the_picture_that_holds_the_lesions_middle(place, size):
    box = framing.square_about(np.array(place), size, 1.3)
    width, height = (box[2:] - box[:2]) * size
    assert width == pytest.approx(height) and box.min() >= 0 and box.max() <= 1
    (within,) = framing.shares_within(np.array([place]), box[None])
    assert (np.abs(within[:2] - 0.5) < 0.5 + 1e-9).all()
    assert framing.shares_of(within[None], box[None])[0] == pytest.approx(place)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_small_lesion_in_a_large_photograph_keeps_its_detail(format):
    fine = Image.fromarray(np.tile(np.uint8([0, 0, 255, 255]), (2800, 700))).convert("RGB")
    own = held(encoded(fine, format, quality=95))
    assert own.reduced.size == (700, 700) and np.asarray(own.reduced).std() < 5
    assert own.cut(np.array([0.5, 0.5, 0.55, 0.55]), 140).std() > 100


def test_votes_for_two_lesions_elect_the_stronger_and_not_the_skin_between():
    middles = finder.patch_middles(9)
    is_left = middles[:, :1] < 0.5
    ways = 9 * (np.where(is_left, [0.2, 0.3], [0.8, 0.7]) - middles)
    ballots = np.hstack([1.0 * is_left, ways, np.full((81, 2), np.log(0.2))])
    assert finder.elected(ballots[None])[0] == pytest.approx([0.2, 0.3, 0.2, 0.2])


@pytest.mark.parametrize("is_round", [False, True])
def test_pools_follow_the_lesion_to_its_place(is_round):
    points = finder.patch_middles(14)
    points = points[np.linalg.norm(points - 0.5, axis=1) < (0.5 if is_round else 1)]
    encoder = replace(catalogue.ENCODERS["dinov2-s"], pools=("centre", "spread"), is_round=is_round)
    parts = pooled({"patches.04": points[None]}, encoder, np.array([[0.35, 0.6, 0.21, 0.28]]))
    assert parts["centre.04"][0] == pytest.approx([0.35, 0.6], abs=0.002)
    assert parts["spread.04"][0] == pytest.approx([0.21 / 3.5, 0.28 / 3.5], abs=0.002)


@pytest.mark.parametrize(
    "name", ["dinov2-s@lesion@crop55", "timm:resnet18@round", "dinov2-l@lesion", "clip-b32@blocks12"]
)
def test_a_variant_that_cannot_be_is_refused(name):
    with pytest.raises(InputError, match=name):
        catalogue.parse(name)


@needs_shared
@pytest.mark.parametrize("name", ["dinov2-s@lesion", "clip-b32@lesion", "dinov2-s@crop55@100px", "clip-b32@centre"])
def test_the_graph_gives_what_timm_and_open_clip_do(tmp_path, name):
    target = target_for(catalogue.parse(name), Store(tmp_path), EXACT)
    ours, theirs = engines.engine_for(target, EXACT), engines._from_torch(target, EXACT, None)
    pixels = np.stack([picture(seed, (ours.framing.size,) * 2) for seed in range(2)])
    places = np.array([[0.4, 0.5, 0.8, 0.6], [0.5, 0.7, 0.5, 0.5]])
    found, expected = (
        engine(pixels, lambda outputs, rows: pooled(outputs, target.encoder, places[rows])) for engine in (ours, theirs)
    )
    assert ours.framing == theirs.framing and found.keys() == expected.keys()
    for part in expected:
        np.testing.assert_allclose(found[part], expected[part], atol=2e-3, err_msg=part)


@needs_shared
def test_the_default_encoders_start_without_torch(tmp_path):
    target = target_for(catalogue.parse("dinov2-s@lesion"), Store(tmp_path), Hardware("cpu"))

    def started():
        from dermprobe.features.encoders.inference.views import Viewer

        Viewer.start(target, Hardware("cpu"))
        yield "torch" in sys.modules

    with Pool([Worker({})]) as pool:
        assert list(pool.spread([started])) == [False]


@needs_shared
def test_a_users_own_dinov2_finds_lesions_only_if_it_has_the_published_weights(tmp_path):
    (published,) = weights.locate(catalogue.parse("dinov2-s"))
    Path("copy.safetensors").symlink_to(published)
    safetensors.numpy.save_file({"other": np.ones(1)}, "tuned.safetensors")

    def finders_file(**given):
        return target_for(catalogue.parse("clip-b32@lesion", given), Store(tmp_path), EXACT).finder.files[0].name

    assert finders_file(**{"dinov2-s": "copy.safetensors"}) == "copy.safetensors"
    assert finders_file(**{"dinov2-s": "tuned.safetensors"}) == published.name
    assert finders_file(finder="tuned.safetensors") == "tuned.safetensors"


def plain(image, _):
    return image


def ruler(image, start):
    draw, top = ImageDraw.Draw(image), 20 if start[1] == 0 else 240
    draw.rectangle((0, top, 400, top + 40), fill="white")
    for x in range(0, 400, 10):
        draw.line((x, top, x, top + (15 if x % 50 else 30)), fill="black", width=2)
    return image


def ink(image, start):
    x, y = (100 if start[0] == 0 else 300), (75 if start[1] == 0 else 225)
    ImageDraw.Draw(image).line((x - 35, y - 10, x, y + 15, x + 35, y - 15), fill=(70, 40, 130), width=16, joint="curve")
    return image


def hair(image, _):
    for left, top in np.random.default_rng(0).integers(-300, 300, (25, 2)).tolist():
        ImageDraw.Draw(image).arc((left, top, left + 500, top + 400), 180, 300, fill=(40, 25, 20), width=2)
    return image


def dark_rim(image, _):
    window = Image.new("L", image.size)
    ImageDraw.Draw(window).ellipse((-5, -55, 405, 355), fill=255)
    return Image.composite(image, Image.new("RGB", image.size), window)


@needs_shared
@pytest.mark.parametrize("marked", [plain, ruler, ink, hair, dark_rim])
def test_a_lesion_halfway_to_a_corner_is_found_past_what_is_not_one(shared_cache, marked):
    """Real pictures with drawn marks. The finder may have been fitted on these pictures, but on no drawn mark."""
    sample = SHARED / "milk10k-sample"
    rows = pd.read_csv(sample / "MILK10k_Training_Metadata.csv").query("image_type != 'dermoscopic'").head(60)
    pictures, middles = [], []
    for number, (lesion, name) in enumerate(rows[["lesion_id", "isic_id"]].to_numpy()):
        start = np.array([200 * (number % 2), 150 * (number // 2 % 2)])
        with Image.open(sample / "MILK10k_Training_Input" / lesion / f"{name}.jpg") as image:
            pictures.append(
                held(encoded(marked(image.crop(np.r_[start, start + (400, 300)].tolist()), start), quality=92))
            )
        middles.append(np.where(start, 0.25, 0.75))
    hardware = Hardware("cpu")
    engine = engines.engine_for(target_for(catalogue.FINDER, Store(shared_cache), hardware), hardware)
    errors = np.linalg.norm(finder.find(pictures, engine)[:, :2] - middles, axis=1)
    assert (errors < 0.2).mean() >= 0.85  # The frame's own middle is 0.35 away.
