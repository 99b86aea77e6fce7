"""Faults of GPUs and of half precision, simulated on the CPU."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.inference import devices, embedding, engines
from dermprobe.features.encoders.inference.torch_engine import TorchEngine
from dermprobe.features.encoders.jobs import Hardware, target_for
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker
from tests.helpers import picture


def pictures(count):
    for number in range(count):
        picture(number).save(f"{number}.jpg")
    return {file_digest(path): str(path) for path in Path().glob("*.jpg")}


def test_a_gpus_larger_batches_give_the_cpus_vectors(tmp_path, tiny_encoder, monkeypatch):
    hardware, paths, found = Hardware("cpu", exact=True), pictures(70), []
    for device in ("cpu", "cuda"):
        monkeypatch.setattr(embedding, "device_type", lambda _, device=device: device)
        target = target_for(catalogue.parse(tiny_encoder), Store(tmp_path / device), hardware)
        counts = [count for count, _ in embedding.embed([(target, frozenset(paths))], paths, hardware)]
        found.append(target.shard_folder.get(paths))
    assert counts == [32, 32, 6] and len(found[0]) == 70
    np.testing.assert_equal(*found)


def test_a_card_that_torch_lists_but_cannot_run_on_is_passed_over(monkeypatch, capsys):
    def ones(*shape, device, make=torch.ones):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")
        return make(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    choose = getattr(
        devices.choose_device, "__wrapped__", devices.choose_device
    )  # Without its memory of earlier calls.
    assert choose("auto").type == "cpu"
    assert "no kernel image is available for execution on the device). Using the CPU." in capsys.readouterr().err
    with pytest.raises(InputError, match="no kernel image.*--device cpu"):
        choose("cuda")


def test_a_model_too_large_for_the_card_is_a_clear_error():
    class Large(torch.nn.Module):
        def to(self, _):
            raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(InputError, match="cuda has too little free memory"):
        TorchEngine(Large(), torch.device("cuda"), half=True)


def test_an_overflow_after_the_probe_never_reaches_the_cache(tmp_path, tiny_encoder):
    hardware, paths = Hardware("cpu"), pictures(3)
    target = target_for(catalogue.parse(tiny_encoder), Store(tmp_path / "cache"), hardware)
    engines.engine_for(target, hardware).run._infer = lambda pixels: [np.full((len(pixels), 16, 32), np.inf)] * 2
    with pytest.raises(InputError, match="not finite.*--float32"):
        list(embedding.embed([(target, frozenset(paths))], paths, hardware))
    assert target.shard_folder.shards() == []


@pytest.mark.parametrize("driver", [False, True])
def test_torch_is_asked_for_the_device_only_where_there_is_a_driver(monkeypatch, driver):
    def load(name):
        if not (driver and name == "libcuda.so.1"):
            raise OSError(name)

    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(CDLL=load))
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(devices, "OTHER_DRIVERS", ())
    monkeypatch.setattr(devices, "choose_device", lambda _: torch.device("cuda"))
    assert [devices.device_type(name) for name in ("auto", "cuda", "cpu")] == [("cpu", "cuda")[driver], "cuda", "cpu"]


def test_a_compiled_encoder_embeds_without_torch_and_alike_in_any_batch(tmp_path, tiny_encoder):
    hardware = Hardware("cpu")
    target = target_for(catalogue.parse(tiny_encoder), Store(tmp_path / "cache"), hardware)
    pixels = np.stack([picture(seed, (32, 32)) for seed in range(9)])
    expected = engines.engine_for(target, hardware)(pixels, lambda outputs, _: outputs)["patches.02"]

    def restored():
        import sys

        from dermprobe.features.encoders.inference.embedding import Viewer

        engine = Viewer.start(target, hardware).engine
        yield (
            *(engine(own, lambda outputs, _: outputs)["patches.02"] for own in (pixels[:1], pixels)),
            "torch" in sys.modules,
        )

    with Pool([Worker({})]) as pool:
        ((one, several, has_torch),) = pool.spread([restored])
    assert not has_torch
    np.testing.assert_array_equal(one, expected[:1])
    np.testing.assert_array_equal(several, expected)
