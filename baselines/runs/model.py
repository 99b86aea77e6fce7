"""The saved `final` model: what `predict` needs, in a run's `model/` folder."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from dermprobe.baselines.models.ensembles import Ensemble
from dermprobe.baselines.models.head import Head
from dermprobe.baselines.models.neighbours import Neighbours
from dermprobe.baselines.models.novelty import Novelty
from dermprobe.baselines.models.saving import dump_estimator, load_arrays, load_estimator, share_arrays
from dermprobe.baselines.runs.folder import CARD, whole_run
from dermprobe.baselines.training.final import FinalModel
from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.checksums import name_of, sha256
from dermprobe.features.common.errors import InputError
from dermprobe.features.concepts.monet import Concept
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.matrix.blocks import Block
from dermprobe.features.matrix.build import Embedded

FORMAT = 3
NOVELTY = "model/novelty.safetensors"
# Format 1 has none of these.
SHARED = "model/shared.safetensors"
NEIGHBOURS = "model/neighbours.safetensors"
LESIONS = "model/lesions.parquet"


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


def model_files(
    final: FinalModel, embedded: Embedded, blocks: tuple[Block, ...], columns: dict[str, Any]
) -> dict[str, bytes]:
    """`columns` are those that the user named, for `predict` to look for."""
    cohort, recipe = embedded.cohort, embedded.recipe
    files = {estimator_file(position): saved for position, saved in enumerate(final.members.values())}
    files |= {estimator_file(None): final.ensemble, NOVELTY: dump_estimator(final.novelty)}
    if final.neighbours:
        files[NEIGHBOURS] = dump_estimator(final.neighbours)
    files, shared = share_arrays(files)
    files[SHARED] = shared
    if final.neighbours:
        files[LESIONS] = _lesions_file(cohort, final.training)
    card = Card(
        task=cohort.task,
        classes=cohort.classes,
        trained=final.trained,
        thresholds=[threshold if np.isfinite(threshold) else None for threshold in final.thresholds],
        members=tuple(final.members),
        blocks=blocks,
        encoders=recipe.encoders,
        recipes={name: name_of(target.recipe) for name, target in embedded.targets.items()},
        weights=recipe.weights,
        float32=recipe.hardware.exact,
        concepts=recipe.concepts,
        vocabulary=recipe.vocabulary,
        dermoscopic=recipe.dermoscopic,
        columns=columns,
        synthetic=cohort.synthetic,
        checksums={name: sha256(content) for name, content in files.items()},
    )
    return files | {CARD: card.model_dump_json(indent=1).encode()}


def _lesions_file(cohort: Cohort, rows: np.ndarray) -> bytes:
    """These lesions in order, with a row for the first picture of each view."""
    pictures = cohort.images.dropna(subset="digest").drop_duplicates(["lesion_id", "view"])
    pictures = pictures[["lesion_id", "view", "digest"]].assign(path=pictures["path"].map(os.path.abspath))
    labels = cohort.lesions["label"].iloc[rows].reset_index()
    return labels.merge(pictures, "left", "lesion_id").to_parquet(compression="zstd", index=False)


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

    def members(self) -> Iterator[Head]:
        """One at a time, as each may be large."""
        return (self._load(estimator_file(position)) for position in range(len(self.card.members)))

    def ensemble(self) -> Ensemble:
        return self._load(estimator_file(None))

    def thresholds(self) -> np.ndarray:
        return np.array([np.inf if threshold is None else threshold for threshold in self.card.thresholds])

    def novelty(self) -> dict[str, Novelty]:
        return self._load(NOVELTY)

    def training_lesions(self) -> tuple[Neighbours, pd.DataFrame] | None:
        """None if the model has no list of them, which its owner may have removed before passing it on."""
        if LESIONS not in self.card.checksums or not (self.run / LESIONS).exists():
            return None
        return self._load(NEIGHBOURS), pd.read_parquet(io.BytesIO(self._read(LESIONS)))

    @cached_property
    def _shared(self) -> Arrays:
        return load_arrays(self._read(SHARED), str(self.run / SHARED)) if self.card.format > 1 else {}

    def _load(self, name: str) -> Any:
        return load_estimator(self._read(name), str(self.run / name), self._shared)

    def _read(self, name: str) -> bytes:
        if not (self.run / name).is_file():
            raise InputError(f"{self.run} lacks {name}. Copy the whole run folder.")
        content = (self.run / name).read_bytes()
        if sha256(content) != self.card.checksums.get(name):
            raise InputError(f"{self.run / name} is damaged or has been altered, so it is refused. Copy it again.")
        return content


class _Version(BaseModel):
    format: int
