"""The saved `final` model: what `predict` needs, in a run's `model/` folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from scipy.special import softmax

from baselines.models.decisions import shifted
from baselines.models.novelty import Novelty
from baselines.output.estimators import load_estimator
from baselines.output.folder import CARD, whole_run
from features.blocks import Block
from features.checksums import sha256
from features.concepts import Concept
from features.errors import InputError
from features.matrix import Features

FORMAT = 1
NOVELTY = "model/novelty.safetensors"


class Card(BaseModel):
    """`trained` are the positions in `classes` of those that training had. A threshold of None is never reached.
    `recipes` names what shaped each encoder's vectors, so that other weights are noticed."""

    format: int = FORMAT
    task: str
    classes: tuple[str, ...]
    trained: list[int]
    thresholds: list[float | None]
    members: tuple[str, ...]
    blocks: tuple[Block, ...]
    encoders: tuple[str, ...]
    recipes: dict[str, str]
    weights: dict[str, str]
    float32: bool
    concepts: str
    vocabulary: tuple[Concept, ...]
    dermoscopic: tuple[str, ...] = ("dermoscopic",)
    columns: dict[str, str | tuple[str, ...]]
    synthetic: bool
    checksums: dict[str, str]


def estimator_file(position: int | None) -> str:
    """A member's file, or with None the ensemble's."""
    return "model/final.safetensors" if position is None else f"model/member-{position}.safetensors"


@dataclass(frozen=True)
class SavedModel:
    run: Path
    card: Card

    @classmethod
    def open(cls, run: Path) -> "SavedModel":
        run = whole_run(run.parent if (run / Path(CARD).name).is_file() else run)
        if not (run / CARD).is_file():
            raise InputError(f"{run} is not the folder of a run: it has no {CARD}. Pass the folder that `run` wrote.")
        content = (run / CARD).read_bytes()
        try:
            if (version := _Version.model_validate_json(content).format) > FORMAT:
                raise InputError(
                    f"{run} has model format {version}, and this dermprobe reads up to {FORMAT}. Upgrade it."
                )
            return cls(run, Card.model_validate_json(content))
        except ValidationError as error:
            raise InputError(
                f"{run / CARD} is damaged ({error.errors()[0]['msg']}). Copy it again from the run."
            ) from error

    def probabilities(self, features: Features) -> np.ndarray:
        logits = []
        for position in range(len(self.card.members)):
            head = self._load(estimator_file(position))
            logits.append(head.logits(features.only(head.blocks)))
        probabilities = np.zeros((len(features), len(self.card.classes)))
        probabilities[:, self.card.trained] = softmax(
            self._load(estimator_file(None)).logits(np.stack(logits, axis=1)), axis=1
        )
        return probabilities

    def decisions(self, probabilities: np.ndarray) -> np.ndarray:
        """Scores on which each of the run's thresholds is 0.5."""
        thresholds = [np.inf if threshold is None else threshold for threshold in self.card.thresholds]
        return shifted(probabilities, np.array(thresholds))

    def novelty(self) -> dict[str, Novelty]:
        return self._load(NOVELTY)

    def _load(self, name: str) -> Any:
        if not (self.run / name).is_file():
            raise InputError(f"{self.run} lacks {name}. Copy the whole run folder.")
        content = (self.run / name).read_bytes()
        if sha256(content) != self.card.checksums.get(name):
            raise InputError(f"{self.run / name} is damaged or has been altered, so it is refused. Copy it again.")
        return load_estimator(content, str(self.run / name))


class _Version(BaseModel):
    format: int
