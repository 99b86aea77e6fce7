"""What each encoder sees of a batch of files. Each file is decoded once, and each lesion is found once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dermprobe.features.data.pictures import framing, images
from dermprobe.features.data.pictures.framing import Picture
from dermprobe.features.encoders.inference.engines import Engine, engine_for
from dermprobe.features.encoders.inference.finder import find
from dermprobe.features.encoders.jobs import Hardware, Target


@dataclass(frozen=True)
class Frames:
    """`pixels` show the `boxes` of some pictures. `places` are the lesions' within those, if they were looked for."""

    pixels: np.ndarray
    boxes: np.ndarray
    places: np.ndarray | None = None

    def places_of(self, rows: slice) -> np.ndarray | None:
        return None if self.places is None else self.places[rows]

    def turned(self, turn: int) -> "Frames":
        """The eight symmetries of a square, ordered so that the first few differ most."""
        pixels, places = self.pixels, None if self.places is None else self.places.copy()
        if (turn + turn // 4) % 2:
            pixels, places = pixels.swapaxes(1, 2), None if places is None else places[:, [1, 0, 3, 2]]
        for axis in ((), (1,), (1, 2), (2,))[turn % 4]:
            pixels = np.flip(pixels, axis)
            if places is not None:
                places[:, 2 - axis] = 1 - places[:, 2 - axis]
        return replace(self, pixels=np.ascontiguousarray(pixels), places=places)


@dataclass(frozen=True)
class Viewer:
    """An encoder that is ready to run, with its finder if it has one."""

    target: Target
    engine: Engine
    finder: Engine | None

    @classmethod
    def start(cls, target: Target, hardware: Hardware) -> "Viewer":
        return cls(target, engine_for(target, hardware), engine_for(target.finder, hardware) if target.finder else None)


class Batch:
    def __init__(self, viewers: Sequence[Viewer]) -> None:
        self.pictures: list[Picture] = []
        self.central: dict[framing.Framing, list[tuple[np.ndarray, np.ndarray]]] = {
            viewer.engine.framing: [] for viewer in viewers if not viewer.finder
        }
        self.has_finder = any(viewer.finder for viewer in viewers)
        self.places: dict[int, np.ndarray] = {}

    def add(self, content: bytes) -> None:
        """Central squares are cut at once, so that no full-size picture is kept."""
        image = images.decode(content)
        for own, framed in self.central.items():
            framed.append((framing.frame(image, own), np.divide(framing.box(image.size, own), image.size * 2)))
        if self.has_finder:
            self.pictures.append(Picture(content, image))

    def frames(self, viewer: Viewer, rows: Sequence[int]) -> Frames:
        own, zoom = viewer.engine.framing, viewer.target.encoder.zoom
        if not (viewer.finder and zoom):
            return Frames(*map(np.stack, zip(*(self.central[own][row] for row in rows), strict=True)))
        if id(viewer.finder) not in self.places:
            self.places[id(viewer.finder)] = find(self.pictures, viewer.finder)
        places = self.places[id(viewer.finder)]
        boxes = np.stack([framing.square_about(places[row], self.pictures[row].reduced.size, zoom) for row in rows])
        pixels = np.stack([self.pictures[row].cut(box, own.size) for row, box in zip(rows, boxes, strict=True)])
        return Frames(pixels, boxes, framing.shares_within(places[rows], boxes))
