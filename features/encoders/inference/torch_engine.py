"""Runs a network with torch, on any device."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.errors import InputError


class TorchEngine:
    def __init__(self, network: torch.nn.Module, device: torch.device, half: bool) -> None:
        self.device, self.half = device, half
        self.batch_limit = sys.maxsize
        self.lock = threading.Lock()  # One batch fills the device.
        try:
            self.network = network.to(device)
        except RuntimeError as error:
            self._make_room(error, batch=0)

    def __call__(self, pixels: np.ndarray, summarise: Callable[[list[Any], slice], dict[str, Any]]) -> Arrays:
        with self.lock:
            while True:
                try:
                    starts = range(0, len(pixels), self.batch_limit)
                    batches = [slice(start, start + self.batch_limit) for start in starts]
                    pieces = [self._run(pixels, rows, summarise, self.half) for rows in batches]
                    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
                except RuntimeError as error:
                    self._make_room(error, len(pixels))

    def _make_room(self, error: RuntimeError, batch: int) -> None:
        """Halves the batch after running out of memory, if there is anything left to halve."""
        if "out of memory" not in str(error):  # MPS has no error class of its own for this.
            raise error
        self.batch_limit = min(self.batch_limit, batch) // 2
        if not self.batch_limit:
            raise InputError(f"{self.device} has too little free memory. Use --device cpu.") from error

    def _run(self, pixels: np.ndarray, rows: slice, summarise: Callable[..., dict[str, Any]], half: bool) -> Arrays:
        with torch.inference_mode():
            with torch.autocast(self.device.type, torch.float16, enabled=half):
                outputs = self.network(torch.as_tensor(pixels[rows], device=self.device))
            parts = {name: part.cpu().numpy() for name, part in summarise(list(outputs), rows).items()}
        overflowed = half and not all(np.isfinite(part).all() for part in parts.values())
        return self._run(pixels, rows, summarise, half=False) if overflowed else parts
