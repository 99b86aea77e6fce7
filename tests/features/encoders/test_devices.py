"""Faults of GPUs and of half precision, simulated on the CPU."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import file_digest
from dermprobe.features.common.errors import InputError
from dermprobe.features.data.pictures.framing import Framing
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.inference import devices, embedding, engines
from dermprobe.features.encoders.inference.batches import decoded
from dermprobe.features.encoders.inference.torch_engine import TorchEngine
from dermprobe.features.encoders.jobs import Hardware, target_for
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker
from tests.helpers import picture


def pictures(count):
    for number in range(count):
        picture(number).save(f"{number}.jpg")
    return {file_digest(path): str(path) for path in Path().glob("*.jpg")}


@pytest.mark.skipif(not Path("/dev/shm").exists(), reason="only Linux has it")
@pytest.mark.filterwarnings("ignore:.*(pin_memory|fork|worker processes)")
@pytest.mark.parametrize("free", [2**20, 2**40])
def test_the_gpus_loader_uses_shared_memory_only_where_it_has_room(monkeypatch, free):
    def noting(storage, share=torch.UntypedStorage._share_fd_cpu_):
        Path("shared").touch()
        return share(storage)

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr(torch.UntypedStorage, "_share_fd_cpu_", noting)
    paths = pictures(70)
    on_cpu, on_gpu = (
        np.concatenate([pixels[0] for _, pixels, _ in decoded(paths, [Framing(96)], device)])
        for device in ("cpu", "cuda")
    )
    np.testing.assert_array_equal(on_cpu, on_gpu)
    assert Path("shared").exists() == (free > 2**30)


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
    def overflowing(request, piece):
        piece.extend(np.full_like(tensor.data, np.inf) for tensor in request.output_tensors)

    hardware, paths = Hardware("cpu"), pictures(3)
    target = target_for(catalogue.parse(tiny_encoder), Store(tmp_path / "cache"), hardware)
    engines.engine_for(target, hardware).run.queue.set_callback(overflowing)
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


def test_a_compiled_encoder_embeds_without_torch_and_alike_on_one_stream_or_several(tmp_path, tiny_encoder):
    hardware = Hardware("cpu")
    target = target_for(catalogue.parse(tiny_encoder), Store(tmp_path / "cache"), hardware)
    pixels = np.stack([picture(seed, (32, 32)) for seed in range(9)])
    expected = engines.engine_for(target, hardware)(pixels)[0]

    def restored():
        import sys

        from dermprobe.features.encoders.inference.embedding import engine_for

        engine = engine_for(target, hardware)
        yield engine(pixels[:1])[0], engine(pixels)[0], "torch" in sys.modules

    with Pool([Worker({})]) as pool:
        ((one, several, has_torch),) = pool.spread([restored])
    assert not has_torch
    np.testing.assert_array_equal(one, expected[:1])
    np.testing.assert_array_equal(several, expected)
