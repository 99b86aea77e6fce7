"""Which device the encoders run on."""

from collections.abc import Iterator

import torch

from features.errors import InputError


def count_gpus() -> Iterator[int]:
    yield torch.cuda.device_count()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"--device {name} is not available on this machine. Use --device auto.")
    return device
