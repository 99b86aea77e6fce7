"""Runs a network with torch, on any device."""

import sys

import numpy as np
import torch

from dermprobe.features.common.errors import InputError


class TorchEngine:
    def __init__(self, network: torch.nn.Module, device: torch.device, half: bool) -> None:
        self.device, self.half = device, half
        self.batch_limit = sys.maxsize
        try:
            self.network = network.to(device)
        except RuntimeError as error:
            self._make_room(error, batch=0)

    def __call__(self, pixels: np.ndarray | torch.Tensor) -> list[np.ndarray]:
        pixels = torch.as_tensor(pixels)
        while True:
            try:
                pieces = [self._run(piece, self.half) for piece in pixels.split(self.batch_limit)]
                return [np.concatenate(part) for part in zip(*pieces, strict=True)]
            except RuntimeError as error:
                self._make_room(error, len(pixels))

    def _make_room(self, error: RuntimeError, batch: int) -> None:
        """Halves the batch after running out of memory, if there is anything left to halve."""
        if "out of memory" not in str(error):  # MPS has no error class of its own for this.
            raise error
        self.batch_limit = min(self.batch_limit, batch) // 2
        if not self.batch_limit:
            raise InputError(f"{self.device} has too little free memory. Use --device cpu.") from error

    def _run(self, pixels: torch.Tensor, half: bool) -> list[np.ndarray]:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.float16, enabled=half):
            parts = [
                part.cpu().numpy() for part in self.network(pixels.to(self.device, non_blocking=pixels.is_pinned()))
            ]
        overflowed = half and not all(np.isfinite(part).all() for part in parts)
        return self._run(pixels, half=False) if overflowed else parts
