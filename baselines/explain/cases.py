"""Single lesions worth a look: each class's most confident errors and successes."""

from dataclasses import dataclass, field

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
from dermprobe.features.matrix.blocks import EMBEDDING, spans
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


@dataclass(frozen=True)
class Case:
    """`steps` lead from `base` to the log-odds of the `called` class: a feature group, its value, and its SHAP
    value."""

    row: int
    lesion: str
    label: str
    called: str
    probability: float
    pictures: list[Picture]
    base: float
    steps: list[tuple[str, str, float]]
    neighbours: list[tuple[str, str, list[Picture]]]


def choose_cases(
    cohort: Cohort, labelled: LabelledLesions, model: Predictions, summary: Summary, space: np.ndarray | None
) -> list[Case]:
    called = model.decisions.argmax(axis=1)
    confidence = model.probabilities[np.arange(len(called)), called]
    order = np.argsort(-confidence, kind="stable")
    shown = cohort.images.dropna(subset="digest").drop_duplicates(["lesion_id", "view"]).set_index("lesion_id")

    def pictures(row: int) -> list[Picture]:
        return [
            Picture(*cells)
            for cells in shown.loc[labelled.ids[row] : labelled.ids[row], ["view", "path", "digest"]].to_numpy()
        ]

    def neighbours(row: int) -> list[tuple[str, str, list[Picture]]]:
        if space is None:
            return []
        training = np.flatnonzero(labelled.folds != labelled.folds[row])
        nearest = training[np.argsort(((space[training] - space[row]) ** 2).sum(axis=1), kind="stable")[:NEIGHBOURS]]
        return [(labelled.ids[other], labelled.classes[labelled.labels[other]], pictures(other)) for other in nearest]

    cases, shap = [], summary.shap[FINAL]
    for label in np.sort(np.argsort(-np.bincount(labelled.labels), kind="stable")[:MOST_CLASSES]):
        own = order[labelled.labels[order] == label]
        for row in (*own[called[own] != label][:PER_KIND], *own[called[own] == label][:PER_KIND]):
            steps = _steps(pd.Series(shap.values[row, :, called[row]], shap.feature_groups), summary.inputs.iloc[row])
            names = labelled.ids[row], labelled.classes[label], labelled.classes[called[row]]
            cases.append(
                Case(row, *names, confidence[row], pictures(row), shap.base[row, called[row]], steps, neighbours(row))
            )
    return cases


def _steps(effects: pd.Series, inputs: pd.Series) -> list[tuple[str, str, float]]:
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
    """Gives each picture the logistic head's evidence for the called class, patch by patch."""
    patchwise = (
        {block.source for block in sweep.plan.models[MAPPED].blocks if block.name.partition(".")[0] in PATCH_POOLS}
        if recipe.encoders
        else set()
    )
    encoders = [encoder for name, encoder in recipe.networks.items() if source_name(name) in patchwise][
        :MAPPED_ENCODERS
    ]
    requests: dict[Encoder, list[MapRequest]] = {encoder: [] for encoder in encoders}
    owners = []
    for case in cases if encoders else []:
        number = sweep.labelled.folds[case.row]
        arrays = sweep.fits[MAPPED, number].arrays
        slopes = sweep.pad_classes(arrays["slopes"], number)[:, sweep.labelled.classes.index(case.called)]
        embeddings = [
            (block, span) for block, span in spans(sweep.plan.models[MAPPED].blocks) if block.kind == EMBEDDING
        ]
        for picture in case.pictures:
            for encoder in encoders:
                parts = {
                    block.name: span
                    for block, span in embeddings
                    if (block.view, block.source) == (picture.view, source_name(encoder.name))
                }
                linear = (
                    {part: vector[span].copy() for part, span in parts.items()} for vector in (slopes, arrays["mean"])
                )
                requests[encoder].append(MapRequest(picture.digest, picture.path, *linear))
                owners.append((picture, requests[encoder][-1].key))
    traced = trace_evidence(requests, store, recipe.hardware)
    for picture, key in owners:
        picture.evidence.append(traced[key])
