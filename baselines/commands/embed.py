"""`dermprobe embed`: fills the cache, and can export the vectors."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dermprobe.baselines.commands.common import Data, announce_exclusions, recipe_for, request_of
from dermprobe.baselines.commands.inputs import inputs_of
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.report.terminal import say
from dermprobe.baselines.runs.overwriting import output_file, require_free, require_usable
from dermprobe.features.cache.store import Store
from dermprobe.features.data import loading
from dermprobe.features.matrix import build


def embed(data: Data, **options: Any) -> pd.DataFrame:
    """One row per image, indexed by its name, with columns (block, position). A lost image's row is NaN."""
    settings = settings_for("embed", options)
    if settings.export:
        require_free(settings.export, inputs_of(data, settings), _is_export)
    require_usable(settings.cache)
    cohort = loading.load(data, replace(request_of(settings), purpose="prediction"), settings.cache)
    recipe = replace(recipe_for(cohort, settings), transfer=False)
    embedded = build.embed(cohort, recipe, Store(settings.cache))
    announce_exclusions(embedded.cohort)
    names = embedded.cohort.images["image"]
    blocks = {
        f"{build.source_name(name)}.{part}": values
        for name, parts in embedded.vectors.items()
        for part, values in parts.items()
    }
    if settings.export:
        arrays: dict[str, Any] = {
            "image": names.to_numpy(str),
            "concepts": embedded.scores.to_numpy(np.float32),
            "concept_names": embedded.scores.columns.to_numpy(str),
            "concept_source": np.array(recipe.concepts),
            **blocks,
        }
        with output_file(settings.export) as file:
            np.savez(file, **arrays)
    frames = {name: pd.DataFrame(values, copy=False) for name, values in blocks.items()}
    table = pd.concat(frames | {f"concepts.{recipe.concepts}": embedded.scores}, axis=1).set_axis(names)
    table.attrs["embedded"] = embedded.newly_embedded
    return table


def _is_export(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "concept_source.npy" in archive.namelist()


def show(table: pd.DataFrame) -> None:
    say(f"Embedded {table.attrs['embedded']:,} images; {len(table):,} are in the data.")
