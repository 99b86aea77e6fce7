"""`dermprobe predict --explain`: the page that explains each call."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dermprobe.baselines.explain.cases import Case, add_maps
from dermprobe.baselines.explain.new_lesions import ensemble_shap, new_cases, similar_lesions
from dermprobe.baselines.models.decisions import TOP
from dermprobe.baselines.models.logistic import LogisticHead
from dermprobe.baselines.report.cases import new_lesions_page
from dermprobe.baselines.runs.model import SavedModel
from dermprobe.features.cache.store import Store
from dermprobe.features.common.progress import console
from dermprobe.features.matrix.build import Embedded, Recipe, source_name
from dermprobe.features.matrix.features import Features

# Each takes about 100 kB of the page.
MOST_LESIONS = 200


def explained_page(model: SavedModel, embedded: Embedded, features: Features, calls: pd.DataFrame, store: Store) -> str:
    """`calls` has, by lesion, the `call`, its `probability` and why it is `unsure`."""
    card, cohort = model.card, embedded.cohort
    rows = np.argsort(calls["unsure"].eq("").to_numpy(), kind="stable")[:MOST_LESIONS]
    if len(rows) < len(calls):
        console.print(f"The page explains {len(rows)} of the {len(calls):,} lesions, the unsure ones first.")
    features, members = features[rows], list(model.members())
    classes = [card.classes[position] for position in card.trained]
    shap = ensemble_shap(members, model.ensemble(), features)
    known = model.training_lesions()
    neighbours = similar_lesions(*known, features, store) if known else [[] for _ in rows]
    cases = new_cases(cohort, features, calls.iloc[rows], shap, classes, neighbours)
    if logistic := next((head for head in members if isinstance(head, LogisticHead)), None):
        _add_maps(cases, logistic, classes, card.encoders, embedded.recipe, store)
    thresholds = {name: own for name, own in zip(card.classes, model.thresholds(), strict=True) if own != TOP}
    return new_lesions_page(cohort, cases, len(calls), card.classes, thresholds, card.synthetic)


def _add_maps(
    cases: list[Case], head: LogisticHead, classes: list[str], trained: tuple[str, ...], recipe: Recipe, store: Store
) -> None:
    """`trained` are the run's encoders, for which the recipe's stand."""
    ours = dict(zip(map(source_name, trained), map(source_name, recipe.encoders), strict=True))
    blocks = [replace(block, source=ours.get(block.source, block.source)) for block in head.blocks or ()]
    slopes, mean = head.slopes().astype(np.float32), head.scaler_.mean_.astype(np.float32)
    add_maps(cases, lambda case: (slopes[:, classes.index(case.called)], mean), blocks, recipe, store)
