"""The fastest way to run an encoder on this machine that keeps its vectors right."""

import hashlib
import json
import mmap
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.checksums import name_of, write_with_checksum
from dermprobe.features.common.errors import InputError
from dermprobe.features.common.versions import code_digest, version_of
from dermprobe.features.data.pictures.framing import Framing
from dermprobe.features.encoders.inference import graph
from dermprobe.features.encoders.inference.devices import choose_device, device_type
from dermprobe.features.encoders.inference.openvino_engine import OpenVinoEngine, convert, has_half_precision, processor
from dermprobe.features.encoders.jobs import Hardware, Target

LOWEST_COSINE = 0.999
CHECKSUM_BYTES = hashlib.sha256().digest_size

# From the outputs for some rows of a batch, by name, to what is kept of them. It runs where the outputs are.
Summarise = Callable[[dict[str, Any], slice], dict[str, Any]]

_started: dict[tuple[Path, str, Hardware], "Engine"] = {}


@dataclass(frozen=True)
class Engine:
    """`run` takes bytes (batch, size, size, 3) in this framing, and computes the `outputs` of a `Network`."""

    framing: Framing
    outputs: list[str]
    run: Callable[[np.ndarray, Callable[[list[Any], slice], dict[str, Any]]], Arrays]

    def __call__(self, pixels: np.ndarray, summarise: Summarise) -> Arrays:
        """An image may overflow where the probe did not, and such a vector must never reach the cache."""
        parts = self.unchecked(pixels, summarise)
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise InputError("An encoder gave values that are not finite. Try --float32, or else check its weights.")
        return parts

    def unchecked(self, pixels: np.ndarray, summarise: Summarise) -> Arrays:
        with np.errstate(all="ignore"):
            return self.run(pixels, lambda own, rows: summarise(dict(zip(self.outputs, own, strict=True)), rows))


def engine_for(target: Target, hardware: Hardware) -> Engine:
    """It is kept for this process's later calls."""
    if (key := (target.store.root, name_of(_network_recipe(target)), hardware)) not in _started:
        path = _compiled_path(target) if device_type(hardware.device) == "cpu" and version_of("openvino") else None
        engine = (path and _restore(path)) or (path and _from_weights(target, hardware, path))
        _started[key] = engine or _from_torch(target, hardware, path)
    return _started[key]


def _network_recipe(target: Target) -> dict[str, Any]:
    """Vectors and maps, and every turn and place of the picture, share one compiled model."""
    return {name: value for name, value in target.recipe.items() if name not in ("kind", "turns", "zoom", "finder")}


def _compiled_path(target: Target) -> Path:
    code = [code_digest("features/encoders/inference/*.py"), *map(version_of, ("openvino", "timm", "open_clip_torch"))]
    return target.store.root / "engines" / name_of([_network_recipe(target), code, processor()])


def _restore(path: Path) -> Engine | None:
    """A model compiled earlier, which saves building it, and for most models importing torch.

    These very bytes passed the probe on this kind of processor, with this OpenVINO."""
    if (content := _mapped(path)) is None:
        return None
    model, notes = content
    return Engine(Framing(**notes["framing"]), notes["outputs"], OpenVinoEngine(model, notes["half"]))


def _save(path: Path, model: bytes, notes: dict[str, Any]) -> None:
    """The notes fill whole pages with the checksum, so that the weights are aligned when the file is mapped."""
    line = json.dumps(notes).encode()
    padding = b" " * (-(CHECKSUM_BYTES + len(line) + 1) % mmap.PAGESIZE)
    write_with_checksum(path, line + padding + b"\n" + model)


def _mapped(path: Path) -> tuple[np.ndarray, dict[str, Any]] | None:
    """What `_save` wrote, or None if it is absent or damaged. Copying the weights would take longer than using them."""
    try:
        with path.open("rb") as file:
            checksum, line = file.read(CHECKSUM_BYTES), file.readline()
            model = np.memmap(file, np.uint8, "c", offset=file.tell())
    except (FileNotFoundError, ValueError):
        return None
    digest = hashlib.sha256(line)
    digest.update(model.data)
    return (model, json.loads(line)) if digest.digest() == checksum else None


def _from_weights(target: Target, hardware: Hardware, path: Path) -> Engine | None:
    """Without torch, for the families that `graph` knows."""
    encoder = target.encoder
    if not (encoder.size and (family := graph.family_of(encoder, target.files[0]))):
        return None
    model, outputs = graph.tower(encoder, family, target.files[0])
    exact = Engine(Framing(encoder.size, encoder.crop, encoder.squash), outputs, OpenVinoEngine(model, half=False))
    if not hardware.exact and has_half_precision():
        quick = replace(exact, run=OpenVinoEngine(model, half=True))
        if _is_faithful(quick, _probe(exact)):
            return _saved(quick, path, half=True)
    return _saved(exact, path, half=False)


def _from_torch(target: Target, hardware: Hardware, path: Path | None) -> Engine:
    """With OpenVINO if there is a `path` to save it to. `exact` keeps to float32; otherwise the device's half precision
    is used, if a probe shows that it is safe."""
    from dermprobe.features.encoders.inference.backbones import load_backbone
    from dermprobe.features.encoders.inference.network import Network
    from dermprobe.features.encoders.inference.torch_engine import TorchEngine

    device = choose_device(hardware.device)
    network = Network(load_backbone(target.encoder, target.files))
    plain = Engine(network.framing, network.outputs, TorchEngine(network, device, half=False))
    reference = _probe(plain)
    model = convert(network, network.framing.size) if path else None
    if device.type == "cpu" and model is None:
        return plain
    for half in (False,) if hardware.exact else (True, False):
        run = TorchEngine(network, device, half) if model is None else OpenVinoEngine(model, half)
        if _is_faithful(engine := replace(plain, run=run), reference):
            return _saved(engine, path, half) if path else engine
    return plain


def _saved(engine: Engine, path: Path, half: bool) -> Engine:
    assert isinstance(engine.run, OpenVinoEngine)
    _save(path, engine.run.saved(), {"framing": asdict(engine.framing), "outputs": engine.outputs, "half": half})
    return engine


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def _is_faithful(engine: Engine, reference: np.ndarray) -> bool:
    return bool(cosines(_probe(engine), reference).min() >= LOWEST_COSINE)


def _probe(engine: Engine) -> np.ndarray:
    """The outputs for a grainy brown spot on skin. It is fixed, so that the choice of engine never depends on the
    user's images."""
    size = engine.framing.size
    axis = np.linspace(-1, 1, size)
    spot = np.exp(-8 * (axis[:, None] ** 2 + axis**2) ** 2)[..., None]
    grain = np.random.default_rng(0).normal(size=(size, size, 1))
    pixels = (np.array([215, 170, 150]) - 95 * spot + 6 * grain).astype(np.uint8)[None]
    outputs = engine.unchecked(pixels, lambda outputs, _: outputs).values()
    return np.hstack([output.mean(axis=1) if output.ndim == 3 else output for output in outputs])
