"""`dermprobe predict`: a saved run on new lesions."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dermprobe.baselines.commands.common import Data, announce_exclusions, request_of
from dermprobe.baselines.commands.inputs import inputs_of
from dermprobe.baselines.commands.settings import Settings, settings_for
from dermprobe.baselines.external.columns import FRACTION
from dermprobe.baselines.models.decisions import shifted
from dermprobe.baselines.models.doubts import doubts, missing_inputs
from dermprobe.baselines.models.novelty import unlike_training
from dermprobe.baselines.report.terminal import print_table
from dermprobe.baselines.runs.model import Card, SavedModel
from dermprobe.baselines.runs.overwriting import output_file, require_free
from dermprobe.baselines.runs.sheets import challenge_csv, spreadsheet_csv
from dermprobe.baselines.training.final import ensemble_probabilities
from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import name_of
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.common.progress import console
from dermprobe.features.data import loading
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.request import Request
from dermprobe.features.encoders.imported import is_imported
from dermprobe.features.encoders.jobs import Hardware, target_for
from dermprobe.features.matrix import build
from dermprobe.features.matrix.blocks import METADATA, TRANSFER
from dermprobe.features.matrix.features import Features

ROWS_SHOWN = 20
CALL, UNSURE = "call", "unsure"
PAGE = "explained.html"
PAGE_TITLE = b"<title>Calls explained: "


def predict(run: str | Path, data: Data, **options: Any) -> pd.DataFrame:
    """One row per lesion, indexed by `lesion_id`, with a probability for each class, then the `call` that the run's
    own thresholds make and the reasons, if any, to be `unsure` of it. With `challenge` it has only that format's
    scores. `explain` also writes a page, beside `out` or else in the working folder.

    `.attrs["unlike_training"]` lists the lesions that have a picture unlike any in training."""
    settings = settings_for("predict", options)
    model, store = SavedModel.open(Path(run).expanduser()), Store(settings.cache)
    card = model.card
    _require_outputs_free(data, card, settings)
    cohort = _load(data, card, settings)
    recipe = _recipe(card, settings, store)
    embedded = build.embed(cohort, recipe, store)
    cohort = embedded.cohort
    features = build.lesion_features(embedded, [block for block in card.blocks if block.kind == METADATA])
    features = _as_trained(features, card, recipe)
    gaps = missing_inputs(features)
    _announce_gaps(gaps)
    announce_exclusions(cohort)
    if embedded.transfer and embedded.transfer.recognised:
        console.print(embedded.transfer.note)

    probabilities = np.zeros((len(features), len(card.classes)))
    probabilities[:, card.trained] = ensemble_probabilities(model.members(), model.ensemble(), features)
    decisions = shifted(probabilities, model.thresholds())
    is_unlike = unlike_training(model.novelty(), features)
    called = decisions.argmax(axis=1)
    calls = pd.DataFrame(
        {
            CALL: np.array(card.classes)[called],
            "probability": probabilities[np.arange(len(called)), called],
            UNSURE: doubts(decisions, is_unlike, gaps),
        },
        cohort.lesions.index,
    )
    table = pd.DataFrame(decisions if settings.challenge else probabilities, cohort.lesions.index, card.classes)
    if not settings.challenge:
        for name in (CALL, UNSURE):
            table[_apart_from(card.classes, name)] = calls[name]
    table.attrs["unlike_training"] = unlike = list(table.index[is_unlike])
    if unlike:
        console.print(
            f"{len(unlike)} lesions have a picture unlike any in training; do not trust their scores: "
            f"{abbreviate(unlike)}"
        )
    if card.synthetic:
        console.print("This model was trained on synthetic lesions. Its scores say nothing about skin.")
    if settings.out:
        _write(table, settings.out, settings.challenge)
    if settings.explain:
        # Importing what draws the page would slow every other prediction.
        from dermprobe.baselines.commands.explaining import explained_page

        _write_page(explained_page(model, embedded, features, calls, store), _page_file(settings.out))
    return table


def _apart_from(classes: tuple[str, ...], name: str) -> str:
    """A class keeps its name, even if that is `unsure`."""
    while name in classes:
        name += "_"
    return name


def _require_outputs_free(data: Data, card: Card, settings: Settings) -> None:
    inputs = inputs_of(data, settings)
    if settings.out:
        require_free(settings.out, inputs, lambda path: _is_prediction(path, card.classes))
        require_free(_unlike_file(settings.out), inputs, lambda path: _top_rows(path)[0] == ["lesion_id"])
    if settings.explain:
        require_free(_page_file(settings.out), inputs, _is_page)


def _write(table: pd.DataFrame, out: Path, challenge: bool) -> None:
    with output_file(out) as file:
        if challenge:
            file.write(challenge_csv(table.index, table.to_numpy(), tuple(table.columns)))
        else:
            file.write(spreadsheet_csv(table.reset_index()))
    unlike = table.attrs["unlike_training"]
    if unlike or _unlike_file(out).exists():
        with output_file(_unlike_file(out)) as file:
            file.write(spreadsheet_csv(pd.DataFrame({"lesion_id": unlike})))
    console.print(f"Wrote {len(table):,} lesions to {out}.")


def _write_page(page: str, path: Path) -> None:
    with output_file(path) as file:
        file.write(page.encode())
    console.print(f"Explained them in {path}, which holds patient data.")


def _page_file(out: Path | None) -> Path:
    return out.with_name(f"{out.stem}.{PAGE}") if out else Path(PAGE)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return PAGE_TITLE in file.read(10_000)


def _unlike_file(out: Path) -> Path:
    return out.with_name(f"{out.stem}.unlike-training.csv")


def _is_prediction(path: Path, classes: tuple[str, ...]) -> bool:
    """A challenge's ground truth has the same header as its predictions, but no fractions."""
    header, *rows = _top_rows(path)
    has_fractions = any(FRACTION.search(cell) for row in rows for cell in row[1:])
    has_calls = CALL in (name.rstrip("_") for name in header[-2:])
    return header[:1] == ["lesion_id"] and (has_calls or tuple(header[1:]) == classes) and has_fractions


def _top_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", errors="replace") as file:
        return list(csv.reader(file.read(10_000).splitlines()))


def _load(data: Data, card: Card, settings: Settings) -> Cohort:
    """A table is read with the columns that training named, where it has them."""
    facts = tuple(block.name for block in card.blocks if block.kind == METADATA)
    hints = Request(**card.columns)  # type: ignore[arg-type]
    request = replace(request_of(settings), purpose="prediction", metadata=facts, hints=hints)
    cohort = loading.load(data, request, settings.cache)
    views = sorted({block.view for block in card.blocks if block.view})
    return cohort.seen_as(views) if views else cohort


def _recipe(card: Card, settings: Settings, store: Store) -> build.Recipe:
    encoders = settings.encoders or card.encoders
    if len(encoders) != len(card.encoders):
        raise InputError(f"--encoders must stand, one for one, for those of the run: {abbreviate(card.encoders, 20)}.")
    recipe = build.Recipe(
        encoders,
        card.concepts,
        card.vocabulary,
        card.weights | settings.weights,
        Hardware(settings.device, card.float32, settings.scheduler),
        card.dermoscopic,
        any(block.kind == TRANSFER for block in card.blocks),
    )
    trained = dict(zip(encoders, card.encoders, strict=True))
    for name, encoder in recipe.networks.items():
        if name_of(target_for(encoder, store, recipe.hardware).recipe) != card.recipes.get(trained.get(name, name)):
            raise InputError(
                f"{name} here is not the encoder that the run used: its weights or settings differ. See --weights, or "
                "run again if the changelog lists it."
            )
    if any(is_imported(name) and not is_imported(trained[name]) for name in encoders):
        raise InputError("A file of vectors can stand only for a file of vectors in the run.")
    return recipe


def _as_trained(features: Features, card: Card, recipe: build.Recipe) -> Features:
    """In the run's blocks, under its names for the encoders."""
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
            raise InputError(
                f"The vectors of {block.source} lack the run's part {block.name}, of width {block.width}. Use the "
                "run's encoder, or run again."
            )
    return features.only(card.blocks)


def _announce_gaps(gaps: pd.DataFrame) -> None:
    counts = gaps.sum()
    if absent := list(counts.index[counts == len(gaps)]):
        console.print(f"Predicting without: {abbreviate(absent, 8)}.")
    if partly := [f"{feature_group} ({count})" for feature_group, count in counts.items() if 0 < count < len(gaps)]:
        console.print(f"Missing for some lesions, or a value that training did not have: {abbreviate(partly, 8)}.")
    if len(absent) == len(counts):
        raise InputError(f"The data has none of the model's inputs: {abbreviate(absent, 8)}.")


def show(table: pd.DataFrame) -> None:
    scores, words = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    # In the challenge's format the thresholds are in the scores, so the highest is the call.
    calls = scores.idxmax(axis=1) if words.empty else words.iloc[:, 0]
    shown = pd.DataFrame({CALL: calls, "its score": [round(scores.at[pair], 3) for pair in calls.items()]})
    if not words.empty:
        shown[UNSURE] = words.iloc[:, 1]
    print_table(
        shown.head(ROWS_SHOWN).reset_index(),
        f"The calls, by the run's own thresholds, for {min(len(table), ROWS_SHOWN)} of {len(table):,} lesions",
    )
