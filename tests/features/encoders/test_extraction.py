import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders import catalogue, weights
from dermprobe.features.encoders.extract import extract
from dermprobe.features.encoders.inference import engines
from dermprobe.features.encoders.inference.backbones import load_backbone
from dermprobe.features.encoders.inference.network import Network
from dermprobe.features.encoders.inference.torch_engine import TorchEngine
from dermprobe.features.encoders.inference.views import Frames
from dermprobe.features.encoders.jobs import Hardware, target_for
from tests.helpers import picture


def network_of(name):
    encoder = catalogue.parse(name)
    return Network(load_backbone(encoder, weights.locate(encoder)))


def listed(paths):
    return pd.DataFrame({"digest": list(paths), "path": list(paths.values())}, dtype="str")


def lesion_pool(tokens):
    """The definition in the docs, one patch at a time."""
    side = round(len(tokens) ** 0.5)
    radii = np.array([x**2 + y**2 for y in np.linspace(-1, 1, side) for x in np.linspace(-1, 1, side)])
    wide = np.exp(-radii / (2 * 0.6**2))
    skin = np.average(tokens, axis=0, weights=np.maximum(1 / side**2 - wide / wide.sum(), 0))
    unlike = np.array([np.mean((token - skin) ** 2) for token in tokens])
    return np.average(tokens, axis=0, weights=np.exp(-radii / (2 * 0.35**2)) * unlike**2)


def test_files_become_the_vectors_that_timm_gives_and_only_new_bytes_are_embedded(tmp_path, tiny_encoder):
    store, encoder = Store(tmp_path / "cache"), catalogue.parse(tiny_encoder)
    for number in range(41):
        picture(number).save(tmp_path / f"{number}.jpg", quality=98)
    (tmp_path / "7.jpg").write_bytes((tmp_path / "7.jpg").read_bytes()[:900])
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(0).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", quality=98, exif=exif)
    paths = {store.digest(path): str(path) for path in tmp_path.glob("*.jpg")}

    first = extract(listed(paths), [encoder], store, Hardware("cpu"))
    assert (first.embedded, [paths[digest] for digest in first.unreadable]) == (41, [str(tmp_path / "7.jpg")])
    vectors = {paths[digest]: parts["lesion.02"] for digest, parts in first.targets[0].shard_folder.get(paths).items()}
    model = timm.create_model(tiny_encoder.replace("timm:", "local-dir:"), pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1})
    del vectors[turned := str(tmp_path / "turned.jpg")]
    with torch.no_grad():
        tokens = model.forward_features(torch.stack([transform(Image.open(path)) for path in vectors]))[:, 1:].numpy()
    similarities = engines.cosines(np.stack(list(vectors.values())), np.stack([lesion_pool(own) for own in tokens]))
    assert similarities.min() > 0.999
    twin = first.targets[0].shard_folder.get([store.digest(turned)])[store.digest(turned)]["lesion.02"]
    assert engines.cosines(twin[None], vectors[str(tmp_path / "0.jpg")][None]) > 0.999

    picture(100).save(tmp_path / "3.jpg")
    paths = {store.digest(path): str(path) for path in tmp_path.glob("*.jpg")}
    assert extract(listed(paths), [encoder], store, Hardware("cpu")).embedded == 1


def test_each_gpu_gets_a_worker_and_a_share(tmp_path, tiny_encoder, monkeypatch):
    """No GPU is needed: the workers are told of two that do not exist, and so use the CPU."""
    noting = f"import os; open({str(tmp_path)!r} + '/gpu-' + os.environ['CUDA_VISIBLE_DEVICES'], 'w').close()"
    (tmp_path / "sitecustomize.py").write_text(noting)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "71,75")
    monkeypatch.setattr("dermprobe.features.encoders.workers._count_gpus", lambda _: 2)
    monkeypatch.setattr("dermprobe.features.encoders.extract.FEWEST_FOR_SEVERAL_GPUS", 1)
    store = Store(tmp_path / "cache")
    for number in range(17):
        picture(number).save(f"{number}.jpg")
    paths = {store.digest(path): str(path) for path in tmp_path.glob("*.jpg")}
    assert (
        extract(listed(paths), [catalogue.parse(tiny_encoder)], store, Hardware())
        .targets[0]
        .shard_folder.lacking(paths)
        == set()
    )
    assert sorted(path.name for path in tmp_path.glob("gpu-*")) == ["gpu-71", "gpu-75"]


def test_the_cache_key_follows_the_weights_bytes_and_every_setting(tmp_path, tiny_encoder):
    def shard_folder(name):
        return (
            extract(listed({}), [catalogue.parse(name)], Store(tmp_path / "cache"), Hardware()).targets[0].shard_folder
        )

    copy = shutil.copytree(tiny_encoder.removeprefix("timm:"), tmp_path / "copy")
    assert shard_folder(f"timm:{copy}") == shard_folder(tiny_encoder)
    with (copy / "model.safetensors").open("ab") as file:
        file.write(b" ")
    names = [tiny_encoder + variant for variant in ("", "@crop55", "@turns2", "@128px", "@centre")] + [f"timm:{copy}"]
    assert len(set(map(shard_folder, names))) == len(names)


def test_a_model_that_cannot_be_downloaded_is_an_error(monkeypatch):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="Could not download clip-b32.*--weights clip-b32=FILE"):
        weights.locate(catalogue.parse("clip-b32"))


@pytest.mark.parametrize("name", ["dinov2-s", "clip-b32"])
def test_the_wrong_weights_never_leave_a_random_model(tiny_encoder, name):
    encoder = catalogue.parse(name, {name: tiny_encoder.removeprefix("timm:")})
    with pytest.raises(InputError, match=f"does not load as {name}"):
        load_backbone(encoder, weights.locate(encoder))


def test_a_convolutional_model_is_pooled_from_its_last_stages(tmp_path):
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    network = network_of(f"timm:{tmp_path / 'net'}@128px")
    assert network.outputs == ["patches.04", "patches.05"]
    assert all(part.isfinite().all() for part in network(torch.zeros(2, 128, 128, 3, dtype=torch.uint8)))


def test_eight_turns_are_every_symmetry_of_the_square_and_the_lesion_turns_with_it(tmp_path, tiny_encoder):
    pixels = np.zeros((1, 10, 10, 3), np.uint8)
    pixels[0, 1:3, 2:6] = 255
    frames = Frames(pixels, np.array([[0, 0, 1, 1]]), np.array([[0.4, 0.2, 0.4, 0.2]]))
    turned = [frames.turned(turn) for turn in range(8)]
    assert len({own.pixels.tobytes() for own in turned}) == 8
    for own in turned:
        left, top, right, bottom = np.array(Image.fromarray(own.pixels[0]).getbbox()) / 10
        assert own.places[0] == pytest.approx([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])

    picture(0, (32, 32)).save("first.png")
    picture(0, (32, 32)).transpose(Image.Transpose.ROTATE_90).save("second.png")
    paths = {file_digest(path): str(path) for path in tmp_path.glob("*.png")}
    encoder = catalogue.parse(tiny_encoder + "@turns8")
    (parts,) = extract(listed(paths), [encoder], Store(tmp_path / "cache"), Hardware("cpu", exact=True)).vectors
    np.testing.assert_allclose(*parts["lesion.02"], atol=1e-4)


def test_running_out_of_memory_halves_the_batch(tiny_encoder):
    network, pixels = network_of(tiny_encoder), np.random.default_rng(0).integers(255, size=(21, 32, 32, 3), dtype="u1")
    engine = TorchEngine(network, torch.device("cpu"), half=False)

    def with_row_numbers(outputs, rows):
        return {"last": outputs[-1] + torch.arange(21)[rows, None, None]}

    expected = engine(pixels, with_row_numbers)["last"]

    def small_card(_, inputs):
        if len(inputs[0]) > 6:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(engine(pixels, with_row_numbers)["last"], expected, atol=1e-5)
    assert engine.batch_limit == 5


def engine_of(name, cache, exact=False):
    engines._started.clear()
    return engines.engine_for(
        target_for(catalogue.parse(name), Store(cache), Hardware("cpu", exact)), Hardware("cpu", exact)
    )


def test_an_engine_that_bends_the_vectors_is_passed_over(tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setattr(engines, "convert", lambda *_: "a model")
    monkeypatch.setattr(engines, "OpenVinoEngine", lambda *_: lambda *_: {"both layers": np.ones((1, 64))})
    assert isinstance(engine_of(tiny_encoder, tmp_path).run, TorchEngine)


@pytest.mark.parametrize("exact", [False, True])
def test_a_compiled_encoder_is_reused_unless_damaged_and_sends_no_telemetry(tmp_path, tiny_encoder, monkeypatch, exact):
    pixels = np.stack([picture(seed, (32, 32)) for seed in range(5)])
    first = engine_of(tiny_encoder, tmp_path, exact)
    assert isinstance(first.run, engines.OpenVinoEngine) and sys.modules["openvino_telemetry"] is None
    monkeypatch.setattr(engines, "_from_torch", lambda *_: "built again")
    again = engine_of(tiny_encoder, tmp_path, exact)
    assert (again.outputs, again.framing) == (first.outputs, first.framing)
    np.testing.assert_equal(again(pixels, lambda outputs, _: outputs), first(pixels, lambda outputs, _: outputs))
    (saved,) = (tmp_path / "engines").iterdir()
    saved.write_bytes(saved.read_bytes()[:-1])
    assert engine_of(tiny_encoder, tmp_path, exact) == "built again"
