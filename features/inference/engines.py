"""The fastest way to run a network on this machine that keeps its vectors right."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from features.errors import InputError
from features.inference.network import Network

Engine = Callable[[torch.Tensor], list[np.ndarray]]

LOWEST_COSINE = 0.999
IMAGES_PER_REQUEST = 4


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"--device {name} is not available on this machine. Use --device auto.")
    return device


def start_engine(network: Network, device: torch.device, exact: bool) -> Engine:
    """`exact` keeps to float32. Otherwise the device's half precision is used, if a probe shows that it is safe."""
    probe = _probe(network.framing.size)
    reference = np.hstack([part.reshape(len(probe), -1) for part in TorchEngine(network, device, half=False)(probe)])
    for half in (False,) if exact else (True, False):
        engine = _openvino(network, half) if device.type == "cpu" else TorchEngine(network, device, half)
        if engine is None:
            break
        vectors = np.hstack([part.reshape(len(probe), -1) for part in engine(probe)])
        if cosines(vectors, reference).min() >= LOWEST_COSINE:
            return engine
    return TorchEngine(network, device, half=False)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def _probe(size: int) -> torch.Tensor:
    """A grainy brown spot on skin. It is fixed, so that the choice of engine never depends on the user's images."""
    axis = torch.linspace(-1, 1, size)
    spot = torch.exp(-8 * (axis[:, None] ** 2 + axis**2) ** 2)[..., None]
    grain = torch.randn(size, size, 1, generator=torch.Generator().manual_seed(0))
    return (torch.tensor([215, 170, 150]) - 95 * spot + 6 * grain).to(torch.uint8)[None]


class TorchEngine:
    def __init__(self, network: Network, device: torch.device, half: bool) -> None:
        self.network, self.device, self.half = network.to(device), device, half
        self.batch_limit = sys.maxsize

    def __call__(self, pixels: torch.Tensor) -> list[np.ndarray]:
        while True:
            try:
                pieces = [self._run(piece, self.half) for piece in pixels.split(self.batch_limit)]
                return [np.concatenate(part) for part in zip(*pieces, strict=True)]
            except RuntimeError as error:  # MPS has no error class of its own for this.
                if "out of memory" not in str(error):
                    raise
                self.batch_limit = min(self.batch_limit, len(pixels)) // 2
                if not self.batch_limit:
                    raise InputError(f"{self.device} has too little free memory. Use --device cpu.") from error

    def _run(self, pixels: torch.Tensor, half: bool) -> list[np.ndarray]:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.float16, enabled=half):
            parts = [
                part.cpu().numpy() for part in self.network(pixels.to(self.device, non_blocking=pixels.is_pinned()))
            ]
        overflowed = half and not all(np.isfinite(part).all() for part in parts)
        return self._run(pixels, half=False) if overflowed else parts


def _openvino(network: Network, half: bool) -> Engine | None:
    """None where OpenVINO has no build for this platform, or cannot convert this model."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing openvino would send an event.
    try:
        import openvino

        shape = (IMAGES_PER_REQUEST, network.framing.size, network.framing.size, 3)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            exported = torch.export.export(network, (torch.zeros(shape, dtype=torch.uint8),))
            model = openvino.convert_model(exported, input=[shape])
    except Exception as error:  # Neither library has one class for "this model is not supported".
        print(f"Using torch, as OpenVINO is not usable here ({type(error).__name__}).", file=sys.stderr)
        return None
    # One single-threaded stream on each core wastes less than all cores on one request.
    cores = cpu_count(only_physical_cores=True)
    settings = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
    compiled = openvino.compile_model(model, "CPU", settings | ({} if half else {"INFERENCE_PRECISION_HINT": "f32"}))
    return OpenVinoEngine(openvino.AsyncInferQueue(compiled, 2 * cores))


class OpenVinoEngine:
    def __init__(self, queue: Any) -> None:
        self.queue = queue
        self.queue.set_callback(_collect)

    def __call__(self, pixels: torch.Tensor) -> list[np.ndarray]:
        # The model is compiled for one shape, so the last request is padded.
        padded = np.pad(pixels.numpy(), [(0, -len(pixels) % IMAGES_PER_REQUEST), (0, 0), (0, 0), (0, 0)])
        requests = np.split(padded, len(padded) // IMAGES_PER_REQUEST)
        pieces: list[list[np.ndarray]] = [[] for _ in requests]
        for request, piece in zip(requests, pieces, strict=True):
            self.queue.start_async([request], piece)
        self.queue.wait_all()
        return [np.concatenate(part)[: len(pixels)] for part in zip(*pieces, strict=True)]


def _collect(request: Any, piece: list[np.ndarray]) -> None:
    piece.extend(tensor.data.copy() for tensor in request.output_tensors)
