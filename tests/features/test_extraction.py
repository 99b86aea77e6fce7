import shutil
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from features import encoders, weights
from features.errors import InputError
from features.extract import extract
from features.inference import engines
from features.inference.backbones import load_backbone
from features.inference.network import Network, _turn
from features.jobs import Hardware
from features.store import Store
from tests.helpers import picture


def network_of(name):
    encoder = encoders.parse(name)
    return Network(encoder, load_backbone(encoder, weights.locate(encoder)))


def lesion_pool(tokens):
    """The definition in the docs, one patch at a time."""
    side = round(len(tokens) ** 0.5)
    radii = np.array([x**2 + y**2 for y in np.linspace(-1, 1, side) for x in np.linspace(-1, 1, side)])
    wide = np.exp(-radii / (2 * 0.6**2))
    skin = np.average(tokens, axis=0, weights=np.maximum(1 / side**2 - wide / wide.sum(), 0))
    unlike = np.array([np.mean((token - skin) ** 2) for token in tokens])
    return np.average(tokens, axis=0, weights=np.exp(-radii / (2 * 0.35**2)) * unlike**2)


def test_files_become_the_vectors_that_timm_gives_and_only_new_bytes_are_embedded(tmp_path, tiny_encoder):
    store, encoder = Store(tmp_path / "cache"), encoders.parse(tiny_encoder)
    for number in range(41):
        picture(number).save(tmp_path / f"{number}.jpg", quality=98)
    (tmp_path / "7.jpg").write_bytes((tmp_path / "7.jpg").read_bytes()[:900])
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(0).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", quality=98, exif=exif)
    paths = {store.digest(path): str(path) for path in tmp_path.glob("*.jpg")}

    first = extract(paths, [encoder], store, Hardware("cpu"))
    assert (first.embedded, [paths[digest] for digest in first.unreadable]) == (41, [str(tmp_path / "7.jpg")])
    vectors = {paths[digest]: parts["lesion.02"] for digest, parts in first.targets[0].shelf.get(paths).items()}
    model = timm.create_model(tiny_encoder.replace("timm:", "local-dir:"), pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1})
    del vectors[turned := str(tmp_path / "turned.jpg")]
    with torch.no_grad():
        tokens = model.forward_features(torch.stack([transform(Image.open(path)) for path in vectors]))[:, 1:].numpy()
    similarities = engines.cosines(np.stack(list(vectors.values())), np.stack([lesion_pool(own) for own in tokens]))
    assert similarities.min() > 0.999
    twin = first.targets[0].shelf.get([store.digest(turned)])[store.digest(turned)]["lesion.02"]
    assert engines.cosines(twin[None], vectors[str(tmp_path / "0.jpg")][None]) > 0.999

    picture(100).save(tmp_path / "3.jpg")
    paths = {store.digest(path): str(path) for path in tmp_path.glob("*.jpg")}
    assert extract(paths, [encoder], store, Hardware("cpu")).embedded == 1


def test_extraction_opens_no_connection(tmp_path, tiny_encoder, monkeypatch):
    watcher = f"""
import sys
def note(event, arguments):
    connects = event == "socket.connect" and arguments[0].family.name != "AF_UNIX"
    if connects or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        open({str(tmp_path / "log")!r}, "a").write(event)
        raise OSError(event)
sys.addaudithook(note)
open({str(tmp_path / "log")!r}, "a").close()
"""
    (tmp_path / "sitecustomize.py").write_text(watcher)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("CI", raising=False)  # OpenVINO's telemetry is off in CI anyway.
    picture(0).save("one.jpg")
    store = Store(tmp_path / "cache")
    assert (
        extract({store.digest("one.jpg"): "one.jpg"}, [encoders.parse(tiny_encoder)], store, Hardware()).embedded == 1
    )
    assert (tmp_path / "log").read_text() == ""


def test_the_cache_key_follows_the_weights_bytes_and_every_setting(tmp_path, tiny_encoder):
    def shelf(name):
        return extract({}, [encoders.parse(name)], Store(tmp_path / "cache"), Hardware()).targets[0].shelf

    copy = shutil.copytree(tiny_encoder.removeprefix("timm:"), tmp_path / "copy")
    assert shelf(f"timm:{copy}") == shelf(tiny_encoder)
    with (copy / "model.safetensors").open("ab") as file:
        file.write(b" ")
    names = [tiny_encoder + variant for variant in ("", "@crop55", "@turns2", "@128px", "@centre")] + [f"timm:{copy}"]
    assert len(set(map(shelf, names))) == len(names)


def test_a_model_that_cannot_be_downloaded_is_an_error(monkeypatch):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="Could not download clip-b32.*--weights clip-b32=FILE"):
        weights.locate(encoders.parse("clip-b32"))


@pytest.mark.parametrize("name", ["dinov2-s", "clip-b32"])
def test_the_wrong_weights_never_leave_a_random_model(tiny_encoder, name):
    encoder = encoders.parse(name, {name: tiny_encoder.removeprefix("timm:")})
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
    engine = engines.TorchEngine(network, torch.device("cpu"), half=False)
    expected = engine(pixels)

    def small_card(_, inputs):
        if len(inputs[0]) > 6:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(engine(pixels), expected, atol=1e-5)
    assert engine.batch_limit == 5


def test_an_engine_that_bends_the_vectors_is_passed_over(tiny_encoder, monkeypatch):
    monkeypatch.setattr(engines, "_openvino", lambda *_: lambda pixels: [np.ones((1, 64))])
    assert isinstance(engines.start_engine(network_of(tiny_encoder), torch.device("cpu"), False), engines.TorchEngine)


def test_openvino_runs_without_its_telemetry(tiny_encoder):
    assert isinstance(engines.start_engine(network_of(tiny_encoder), torch.device("cpu"), True), engines.OpenVinoEngine)
    assert sys.modules["openvino_telemetry"] is None
