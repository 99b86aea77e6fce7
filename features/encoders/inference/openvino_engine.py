"""Runs a network with OpenVINO, on the CPU."""

import io
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count

IMAGES_PER_REQUEST = 4


def _openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing openvino would send an event.
    import openvino

    return openvino


@cache
def _core() -> Any:
    """One for the life of the process. Unloading OpenVINO's CPU plug-in can free the main thread's signal stack, and
    the next signal then crashes it."""
    return _openvino().Core()


def processor() -> list[str]:
    """What a compiled model is specific to."""
    core = _core()
    return [str(core.get_property("CPU", name)) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]


def convert(network: Any, size: int) -> Any:
    """None where OpenVINO cannot convert this torch module."""
    import torch

    shape = (IMAGES_PER_REQUEST, size, size, 3)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            exported = torch.export.export(network, (torch.zeros(shape, dtype=torch.uint8),))
            return _openvino().convert_model(exported, input=[shape])
    except Exception as error:  # Neither library has one class for "this model is not supported".
        print(f"Using torch, as OpenVINO cannot convert this model ({type(error).__name__}).", file=sys.stderr)
        return None


class OpenVinoEngine:
    def __init__(self, model: Any, half: bool) -> None:
        """`model` is a converted model, or an array of the bytes of an engine's `saved()`, which are read in place."""
        self.model, self.half = model, half
        self.cores, self.streams = cpu_count(only_physical_cores=True), 0
        if not isinstance(model, np.ndarray):
            self._start(_core().compile_model, model, self.cores)
            self.model = None  # Its float32 weights are no longer needed.

    def _start(self, load: Callable[..., Any], model: Any, streams: int) -> None:
        # One single-threaded stream on each core wastes less than all cores on one request.
        settings = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": streams, "ENABLE_CPU_PINNING": False}
        self.compiled = load(model, "CPU", settings | ({} if self.half else {"INFERENCE_PRECISION_HINT": "f32"}))
        self.queue = _openvino().AsyncInferQueue(self.compiled, 2 * streams)
        self.queue.set_callback(_collect)
        self.streams = streams

    def saved(self) -> bytes:
        file = io.BytesIO()
        self.compiled.export_model(file)
        return file.getvalue()

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        # The model is compiled for one shape, so the last request is padded.
        padded = np.pad(pixels, [(0, -len(pixels) % IMAGES_PER_REQUEST), (0, 0), (0, 0), (0, 0)])
        requests = np.split(padded, len(padded) // IMAGES_PER_REQUEST)
        # Starting a stream takes longer than a request, so a saved model starts only those that it can use.
        if (streams := min(len(requests), self.cores)) > self.streams:
            self._start(_core().import_model, _openvino().Tensor(self.model, shared_memory=True), streams)
        pieces: list[list[np.ndarray]] = [[] for _ in requests]
        for request, piece in zip(requests, pieces, strict=True):
            self.queue.start_async([request], piece)
        self.queue.wait_all()
        return [np.concatenate(part)[: len(pixels)] for part in zip(*pieces, strict=True)]


def _collect(request: Any, piece: list[np.ndarray]) -> None:
    piece.extend(tensor.data.copy() for tensor in request.output_tensors)
