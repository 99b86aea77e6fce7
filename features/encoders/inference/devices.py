"""Which device the encoders run on."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from glob import glob
from typing import TYPE_CHECKING

from dermprobe.features.common.errors import InputError

if TYPE_CHECKING:
    import torch

NVIDIA_DRIVERS = ("libcuda.so.1", "nvcuda.dll")
# AMD's cards on Linux and on Windows, and any card under WSL.
OTHER_DRIVERS = ("/dev/kfd", "C:/Windows/System32/amdhip64*.dll", "/dev/dxg")


def device_type(name: str) -> str:
    """Importing torch takes longer than a small job, so it is asked only where there may be a GPU."""
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return "cpu"
    return choose_device(name).type


def _may_have_gpu() -> bool:
    for driver in NVIDIA_DRIVERS:
        with suppress(OSError):
            ctypes.CDLL(driver)
            return True
    return sys.platform == "darwin" or any(map(glob, OTHER_DRIVERS))


def count_gpus() -> Iterator[int]:
    import torch

    yield torch.cuda.device_count()


@cache
def choose_device(name: str) -> "torch.device":
    import torch

    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(best if name == "auto" else name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"--device {name} is not available on this machine. Use --device auto.")
    try:
        # torch also lists a card that it has no kernels for, or whose driver is too old. Only running something tells.
        ones = torch.ones(1, 1, 2, 2, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        problem = f"torch {torch.__version__} cannot use {device} ({reason})."
        if name != "auto":
            raise InputError(
                f"{problem} Install a torch that suits the card and its driver, or use --device cpu."
            ) from error
        print(f"{problem} Using the CPU.", file=sys.stderr)
        return torch.device("cpu")
    return device
