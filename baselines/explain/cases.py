"""Single lesions worth a look: each class's most confident errors and successes."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from baselines.explain.summary import Explanations
from baselines.outcomes import Scored
from baselines.sweep.plan import FINAL, MAPPED
from baselines.sweep.runner import Sweep
from baselines.truth import Truth
from features.blocks import EMBEDDING, spans
from features.build import Recipe, source_name
from features.cohort import Cohort
from features.encoders import PATCH_POOLS, Encoder
from features.extract import trace_evidence
from features.jobs import Probe
from features.store import Arrays, Store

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
    """`steps` lead from `base` to the log-odds of the `called` class: a player, its value, and its SHAP value."""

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
    cohort: Cohort, truth: Truth, model: Scored, explanations: Explanations, space: np.ndarray | None
) -> list[Case]:
    called = model.decisions.argmax(axis=1)
    confidence = model.probabilities[np.arange(len(called)), called]
    order = np.argsort(-confidence, kind="stable")
    shown = cohort.images.dropna(subset="digest").drop_duplicates(["lesion_id", "view"]).set_index("lesion_id")

    def pictures(row: int) -> list[Picture]:
        return [
            Picture(*cells)
            for cells in shown.loc[truth.ids[row] : truth.ids[row], ["view", "path", "digest"]].to_numpy()
        ]

    def neighbours(row: int) -> list[tuple[str, str, list[Picture]]]:
        if space is None:
            return []
        training = np.flatnonzero(truth.folds != truth.folds[row])
        nearest = training[np.argsort(((space[training] - space[row]) ** 2).sum(axis=1), kind="stable")[:NEIGHBOURS]]
        return [(truth.ids[other], truth.classes[truth.labels[other]], pictures(other)) for other in nearest]

    cases, shap = [], explanations.shap[FINAL]
    for label in np.sort(np.argsort(-np.bincount(truth.labels), kind="stable")[:MOST_CLASSES]):
        own = order[truth.labels[order] == label]
        for row in (*own[called[own] != label][:PER_KIND], *own[called[own] == label][:PER_KIND]):
            steps = _steps(pd.Series(shap.values[row, :, called[row]], shap.players), explanations.inputs.iloc[row])
            names = truth.ids[row], truth.classes[label], truth.classes[called[row]]
            cases.append(
                Case(row, *names, confidence[row], pictures(row), shap.base[row, called[row]], steps, neighbours(row))
            )
    return cases


def _steps(effects: pd.Series, inputs: pd.Series) -> list[tuple[str, str, float]]:
    def shown(player: str) -> str:
        value = inputs.get(player, "")
        return "missing" if pd.isna(value) else value if isinstance(value, str) else f"{round(value, 2):g}"

    ranked = effects.sort_values(key=abs, ascending=False, kind="stable")
    cut = STEPS if len(ranked) > STEPS + 1 else len(ranked)
    steps = [(str(player), shown(str(player)), float(effect)) for player, effect in ranked.iloc[:cut].items()]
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
    probes: dict[Encoder, list[Probe]] = {encoder: [] for encoder in encoders}
    owners = []
    for case in cases if encoders else []:
        number = sweep.truth.folds[case.row]
        arrays = sweep.fits[MAPPED, number].arrays
        slopes = sweep.widened(arrays["slopes"], number)[:, sweep.truth.classes.index(case.called)]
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
                probes[encoder].append(Probe(picture.digest, picture.path, *linear))
                owners.append((picture, probes[encoder][-1].key))
    traced = trace_evidence(probes, store, recipe.hardware)
    for picture, key in owners:
        picture.evidence.append(traced[key])
