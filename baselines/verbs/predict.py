"""`dermprobe predict`: a saved run on new lesions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from baselines.config import Settings, settings_for
from baselines.models.decisions import shifted
from baselines.models.novelty import unlike_training
from baselines.output.folder import require_usable
from baselines.output.model import Card, SavedModel
from baselines.output.sheets import challenge_csv, spreadsheet_csv
from baselines.report.terminal import print_table
from baselines.verbs.common import Data, announce_exclusions, request_of
from features import build, datasets
from features.blocks import METADATA
from features.checksums import name_of
from features.cohort import Cohort
from features.datasets.request import Request
from features.errors import InputError, few
from features.files import write_whole
from features.imported import is_imported
from features.jobs import Hardware, target_for
from features.matrix import Features
from features.progress import console
from features.store import Store

ROWS_SHOWN = 20


def predict(run: str | Path, data: Data, **options: Any) -> pd.DataFrame:
    """One row per lesion, indexed by `lesion_id`, with a probability for each class.

    `.attrs["unlike_training"]` lists the lesions that have a picture unlike any in training."""
    settings = settings_for("predict", options)
    model, store = SavedModel.open(Path(run).expanduser()), Store(settings.cache)
    card = model.card
    _require_new_table(settings.out, data)
    cohort = _load(data, card, settings)
    recipe = _recipe(card, settings, store)
    embedded = build.embed(cohort, recipe, store)
    cohort = embedded.cohort
    features = build.lesion_features(embedded, [block for block in card.blocks if block.kind == METADATA])
    features = _as_trained(features, card, recipe)
    announce_exclusions(cohort)

    scores = model.probabilities(features)
    if settings.challenge:
        scores = shifted(
            scores, np.array([np.inf if threshold is None else threshold for threshold in card.thresholds])
        )
    table = pd.DataFrame(scores, cohort.lesions.index, card.classes)
    table.attrs["unlike_training"] = unlike = list(table.index[unlike_training(model.novelty(), features)])
    if unlike:
        console.print(
            f"{len(unlike)} lesions have a picture unlike any in training; do not trust their scores: {few(unlike)}"
        )
    if card.synthetic:
        console.print("This model was trained on synthetic lesions. Its scores say nothing about skin.")
    if settings.out:
        write_whole(
            settings.out,
            challenge_csv(table.index, scores, card.classes)
            if settings.challenge
            else spreadsheet_csv(table.reset_index()),
        )
        flags = settings.out.with_name(f"{settings.out.stem}.unlike-training.csv")
        if unlike or flags.exists():
            write_whole(flags, spreadsheet_csv(pd.DataFrame({"lesion_id": unlike})))
        console.print(f"Wrote {len(table):,} lesions to {settings.out}.")
    return table


def _require_new_table(out: Path | None, data: Data) -> None:
    if out:
        require_usable(out.parent)
        if out.is_dir() or (out.exists() and data and Path(data).exists() and out.samefile(data)):
            raise InputError(f"--out {out} is a folder, or the data itself. Name a new .csv file.")


def _load(data: Data, card: Card, settings: Settings) -> Cohort:
    """A table is read with the columns that training named, where it has them."""
    facts = tuple(block.name for block in card.blocks if block.kind == METADATA)
    hints = Request(**card.columns)  # type: ignore[arg-type]
    request = replace(request_of(settings), purpose="prediction", metadata=facts, hints=hints)
    cohort = datasets.load(data, request, settings.cache)
    views = sorted({block.view for block in card.blocks if block.view})
    return cohort.seen_as(views) if views else cohort


def _recipe(card: Card, settings: Settings, store: Store) -> build.Recipe:
    encoders = settings.encoders or card.encoders
    if len(encoders) != len(card.encoders):
        raise InputError(f"--encoders must stand, one for one, for those of the run: {few(card.encoders, 20)}.")
    recipe = build.Recipe(
        encoders,
        card.concepts,
        card.vocabulary,
        card.weights | settings.weights,
        Hardware(settings.device, card.float32, settings.scheduler),
        card.dermoscopic,
    )
    trained = dict(zip(encoders, card.encoders, strict=True))
    for name, encoder in recipe.networks.items():
        if name_of(target_for(encoder, store, recipe.hardware).recipe) != card.recipes.get(trained.get(name, name)):
            raise InputError(
                f"{name} here is not the encoder that the run used: its weights or settings differ. See --weights."
            )
    if any(is_imported(name) and not is_imported(trained[name]) for name in encoders):
        raise InputError("A file of vectors can stand only for a file of vectors in the run.")
    return recipe


def _as_trained(features: Features, card: Card, recipe: build.Recipe) -> Features:
    """With the run's names for its encoders, and a word on each input that the model must do without."""
    names = {
        build.source_name(ours): build.source_name(theirs)
        for ours, theirs in zip(recipe.encoders, card.encoders, strict=True)
    }
    features = replace(
        features,
        blocks=tuple(replace(block, source=names.get(block.source, block.source)) for block in features.blocks),
    )
    views = {block.view for block in features.blocks}
    for block in card.blocks:
        if block.source in names.values() and block.view in views and block not in features.blocks:
            raise InputError(f"The vectors of {block.source} do not have the run's width of {block.width}.")
    gaps = {block.player: np.isnan(features.only([block]).matrix()[:, 0]) for block in card.blocks}
    if absent := [player for player, gap in gaps.items() if gap.all()]:
        console.print(f"Predicting without: {few(absent, 8)}.")
    if partly := [f"{player} ({gap.sum()})" for player, gap in gaps.items() if gap.any() and not gap.all()]:
        console.print(f"Missing for some lesions, or a value that training did not have: {few(partly, 8)}.")
    blind = np.all(list(gaps.values()), axis=0)
    if blind.all():
        raise InputError(f"The data has none of the model's inputs: {few(gaps, 8)}.")
    return features


def show(table: pd.DataFrame) -> None:
    likeliest = pd.DataFrame({"class": table.idxmax(axis=1), "score": table.max(axis=1).round(3)})
    print_table(
        likeliest.head(ROWS_SHOWN).reset_index(),
        f"The top class of {min(len(table), ROWS_SHOWN)} of {len(table):,} lesions",
    )
