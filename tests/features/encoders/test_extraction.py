import shutil
import sys
from collections import ChainMap

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.errors import InputError
from dermprobe.features.data.pictures.framing import Framing
from dermprobe.features.encoders import catalogue, weights
from dermprobe.features.encoders.extract import extract
from dermprobe.features.encoders.inference import engines
from dermprobe.features.encoders.inference.backbones import load_backbone
from dermprobe.features.encoders.inference.batches import decoded
from dermprobe.features.encoders.inference.network import Network, _turn
from dermprobe.features.encoders.inference.torch_engine import TorchEngine
from dermprobe.features.encoders.jobs import Hardware, target_for
from tests.helpers import picture


def network_of(name):
    encoder = catalogue.parse(name)
    return Network(encoder, load_backbone(encoder, weights.locate(encoder)))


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


@pytest.mark.filterwarnings("ignore:.*(pin_memory|fork|worker processes)")
def test_the_gpus_loader_gives_the_cpus_pixels(tmp_path):
    for number in range(70):
        picture(number).save(f"{number}.jpg")
    (tmp_path / "7.jpg").write_bytes(b"not a picture")
    paths = {file_digest(path): str(path) for path in tmp_path.glob("*.jpg")}
    found = []
    for device in ("cpu", "cuda"):
        digests, pixels, unreadable = zip(*decoded(paths, [Framing(32)], device), strict=True)
        found.append(
            (sum(digests, []), np.concatenate([own[0] for own in pixels]).tobytes(), dict(ChainMap(*unreadable)))
        )
    assert found[0] == found[1] and len(found[0][0]) == 69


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
    assert network.parts == ["lesion.04", "lesion.05"]
    assert all(part.isfinite().all() for part in network(torch.zeros(2, 128, 128, 3, dtype=torch.uint8)))


def test_eight_turns_are_every_symmetry_of_the_square(tiny_encoder):
    square = torch.arange(4).view(1, 1, 2, 2)
    assert len({tuple(_turn(square, turn).flatten().tolist()) for turn in range(8)}) == 8
    network, pixels = network_of(tiny_encoder + "@turns8"), torch.tensor(np.array(picture(0, (32, 32))))[None]
    torch.testing.assert_close(network(pixels), network(pixels.rot90(1, (1, 2))), atol=1e-4, rtol=0)


def test_running_out_of_memory_halves_the_batch(tiny_encoder):
    network, pixels = network_of(tiny_encoder), torch.randint(255, (21, 32, 32, 3), dtype=torch.uint8)
    engine = TorchEngine(network, torch.device("cpu"), half=False)
    expected = engine(pixels)

    def small_card(_, inputs):
        if len(inputs[0]) > 6:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(engine(pixels), expected, atol=1e-5)
    assert engine.batch_limit == 5


def engine_of(name, cache, exact=False):
    engines._started.clear()
    return engines.engine_for(
        target_for(catalogue.parse(name), Store(cache), Hardware("cpu", exact)), Hardware("cpu", exact)
    )


def test_an_engine_that_bends_the_vectors_is_passed_over(tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setattr(engines, "convert", lambda *_: "a model")
    monkeypatch.setattr(engines, "OpenVinoEngine", lambda *_: lambda pixels: [np.ones((1, 64))])
    assert isinstance(engine_of(tiny_encoder, tmp_path).run, TorchEngine)


@pytest.mark.parametrize("exact", [False, True])
def test_a_compiled_encoder_is_reused_unless_damaged_and_sends_no_telemetry(tmp_path, tiny_encoder, monkeypatch, exact):
    pixels = np.stack([picture(seed, (32, 32)) for seed in range(5)])
    first = engine_of(tiny_encoder, tmp_path, exact)
    assert isinstance(first.run, engines.OpenVinoEngine) and sys.modules["openvino_telemetry"] is None
    monkeypatch.setattr(engines, "_build", lambda *_: "built again")
    again = engine_of(tiny_encoder, tmp_path, exact)
    assert (again.parts, again.framing) == (first.parts, first.framing)
    np.testing.assert_array_equal(again.run(pixels), first.run(pixels))
    (saved,) = (tmp_path / "engines").iterdir()
    saved.write_bytes(saved.read_bytes()[:-1])
    assert engine_of(tiny_encoder, tmp_path, exact) == "built again"
