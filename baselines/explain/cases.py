"""Single lesions worth a look: each class's most confident errors and successes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from dermprobe.baselines.explain.summary import Summary
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.plan import FINAL, MAPPED
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.baselines.training.sweep import Sweep
from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.encoders.catalogue import PATCH_POOLS, Encoder
from dermprobe.features.encoders.extract import trace_evidence
from dermprobe.features.encoders.jobs import MapRequest
from dermprobe.features.matrix.blocks import EMBEDDING, Block, spans
from dermprobe.features.matrix.build import Recipe, source_name

PER_KIND = 2
MOST_CLASSES = 20
NEIGHBOURS = 4
STEPS = 7
# Maps come from the first encoders only, which bounds their cost however many a run uses.
MAPPED_ENCODERS = 2


@dataclass
class Picture:
    view: str
    path: str
    digest: str
    evidence: list[Arrays] = field(default_factory=list)


# A lesion, its label and its pictures.
Neighbour = tuple[str, str, list[Picture]]


@dataclass(frozen=True)
class Case:
    """`steps` lead from `base` to the log-odds of the `called` class: a feature group, its value, and its SHAP
    value. A new lesion has no `label`, and may have reasons to be `unsure` and `missing` inputs."""

    row: int
    lesion: str
    label: str
    called: str
    probability: float
    pictures: list[Picture]
    base: float
    steps: list[tuple[str, str, float]]
    neighbours: list[Neighbour]
    unsure: str = ""
    missing: tuple[str, ...] = ()


def pictures_by_lesion(images: pd.DataFrame) -> Callable[[str], list[Picture]]:
    """Looks up a lesion's first picture of each view."""
    shown = images.dropna(subset="digest").drop_duplicates(["lesion_id", "view"])
    cells, rows = shown[["view", "path", "digest"]].to_numpy(), shown.groupby("lesion_id").indices
    return lambda lesion: [Picture(*cells[row]) for row in rows.get(lesion, ())]


def choose_cases(
    cohort: Cohort, labelled: LabelledLesions, model: Predictions, summary: Summary, space: np.ndarray | None
) -> list[Case]:
    called = model.decisions.argmax(axis=1)
    confidence = model.probabilities[np.arange(len(called)), called]
    order = np.argsort(-confidence, kind="stable")
    pictures_of = pictures_by_lesion(cohort.images)

    def pictures(row: int) -> list[Picture]:
        return pictures_of(labelled.ids[row])

    def neighbours(row: int) -> list[Neighbour]:
        if space is None:
            return []
        training = np.flatnonzero(labelled.folds != labelled.folds[row])
        nearest = training[np.argsort(((space[training] - space[row]) ** 2).sum(axis=1), kind="stable")[:NEIGHBOURS]]
        return [(labelled.ids[other], labelled.classes[labelled.labels[other]], pictures(other)) for other in nearest]

    cases, shap = [], summary.shap[FINAL]
    for label in np.sort(np.argsort(-np.bincount(labelled.labels), kind="stable")[:MOST_CLASSES]):
        own = order[labelled.labels[order] == label]
        for row in (*own[called[own] != label][:PER_KIND], *own[called[own] == label][:PER_KIND]):
            effects = pd.Series(shap.values[row, :, called[row]], shap.feature_groups)
            steps = waterfall(effects, summary.inputs.iloc[row])
            names = labelled.ids[row], labelled.classes[label], labelled.classes[called[row]]
            cases.append(
                Case(row, *names, confidence[row], pictures(row), shap.base[row, called[row]], steps, neighbours(row))
            )
    return cases


def waterfall(effects: pd.Series, inputs: pd.Series) -> list[tuple[str, str, float]]:
    def shown(feature_group: str) -> str:
        value = inputs.get(feature_group, "")
        return "missing" if pd.isna(value) else value if isinstance(value, str) else f"{round(value, 2):g}"

    ranked = effects.sort_values(key=abs, ascending=False, kind="stable")
    cut = STEPS if len(ranked) > STEPS + 1 else len(ranked)
    steps = [
        (str(feature_group), shown(str(feature_group)), float(effect))
        for feature_group, effect in ranked.iloc[:cut].items()
    ]
    return steps + [(f"{len(ranked) - cut} others", "", float(ranked.iloc[cut:].sum()))] * (cut < len(ranked))


def add_evidence(cases: list[Case], sweep: Sweep, recipe: Recipe, store: Store) -> None:
    """Each case's maps come from the fold that held it out."""

    def linear(case: Case) -> tuple[np.ndarray, np.ndarray]:
        number = sweep.labelled.folds[case.row]
        arrays = sweep.fits[MAPPED, number].arrays
        return sweep.pad_classes(arrays["slopes"], number)[:, sweep.labelled.classes.index(case.called)], arrays["mean"]

    if recipe.encoders:
        add_maps(cases, linear, sweep.plan.models[MAPPED].blocks, recipe, store)


def add_maps(
    cases: list[Case],
    linear: Callable[[Case], tuple[np.ndarray, np.ndarray]],
    blocks: Sequence[Block],
    recipe: Recipe,
    store: Store,
) -> None:
    """Gives each picture the logistic head's evidence for the called class, patch by patch. `linear` gives that
    class's slopes and the means, for the columns of `blocks`."""
    embeddings = [(block, span) for block, span in spans(blocks) if block.kind == EMBEDDING]
    patchwise = {block.source for block, _ in embeddings if block.name.partition(".")[0] in PATCH_POOLS}
    encoders = [encoder for name, encoder in recipe.networks.items() if source_name(name) in patchwise]
    requests: dict[Encoder, list[MapRequest]] = {encoder: [] for encoder in encoders[:MAPPED_ENCODERS]}
    owners = []
    for case in cases:
        for picture, encoder in product(case.pictures, requests):
            parts = {
                block.name: span
                for block, span in embeddings
                if (block.view, block.source) == (picture.view, source_name(encoder.name))
            }
            slopes, means = ({part: vector[span].copy() for part, span in parts.items()} for vector in linear(case))
            requests[encoder].append(MapRequest(picture.digest, picture.path, slopes, means))
            owners.append((picture, requests[encoder][-1].key))
    traced = trace_evidence(requests, store, recipe.hardware)
    for picture, key in owners:
        picture.evidence.append(traced[key])
