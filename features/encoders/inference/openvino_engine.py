"""Runs a network with OpenVINO, on the CPU."""

import io
import sys
import threading
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count

from dermprobe.features.cache.store import Arrays

IMAGES_PER_REQUEST = 4


def openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing openvino would send an event.
    import openvino

    return openvino


@cache
def _core() -> Any:
    """One for the life of the process. Unloading OpenVINO's CPU plug-in can free the main thread's signal stack, and
    the next signal then crashes it."""
    return openvino().Core()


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
            return openvino().convert_model(exported, input=[shape])
    except Exception as error:  # Neither library has one class for "this model is not supported".
        print(f"Using torch, as OpenVINO cannot convert this model ({type(error).__name__}).", file=sys.stderr)
        return None


def has_half_precision() -> bool:
    return _core().get_property("CPU", "INFERENCE_PRECISION_HINT") != openvino().Type.f32


class OpenVinoEngine:
    """Each calling thread has a single-threaded stream, which wastes less than all cores on one request."""

    def __init__(self, model: Any, half: bool) -> None:
        """`model` is a graph, or an array of the bytes of an engine's `saved()`, which are read in place."""
        streams = cpu_count(only_physical_cores=True)
        settings = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": streams, "ENABLE_CPU_PINNING": False}
        settings |= {} if half else {"INFERENCE_PRECISION_HINT": "f32"}
        if isinstance(model, np.ndarray):
            self.mapped = openvino().Tensor(model, shared_memory=True)
            self.compiled = _core().import_model(self.mapped, "CPU", settings)
        else:
            self.compiled = _core().compile_model(model, "CPU", settings)
        self.own = threading.local()

    def saved(self) -> bytes:
        file = io.BytesIO()
        self.compiled.export_model(file)
        return file.getvalue()

    def __call__(self, pixels: np.ndarray, summarise: Callable[[list[np.ndarray], slice], Arrays]) -> Arrays:
        pieces = []
        for start in range(0, len(pixels), IMAGES_PER_REQUEST):
            rows = slice(start, start + IMAGES_PER_REQUEST)
            # The next request overwrites the outputs, of which a summary may be a view.
            pieces.append({name: part.copy() for name, part in summarise(self._infer(pixels[rows]), rows).items()})
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _infer(self, pixels: np.ndarray) -> list[np.ndarray]:
        if not hasattr(self.own, "request"):
            self.own.request = self.compiled.create_infer_request()
        # The model is compiled for one shape, so a short batch is padded.
        self.own.request.start_async([np.pad(pixels, [(0, IMAGES_PER_REQUEST - len(pixels)), (0, 0), (0, 0), (0, 0)])])
        self.own.request.wait()
        return [tensor.data[: len(pixels)] for tensor in self.own.request.output_tensors]
