"""A data set's features, as `run` would make them."""

from pathlib import Path

from dermprobe.baselines.commands.common import load_cohort, recipe_for
from dermprobe.baselines.commands.settings import Settings
from dermprobe.features.cache.store import Store
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.matrix import build
from dermprobe.features.matrix.columns import metadata_blocks
from dermprobe.features.matrix.features import Features


def features_of(data: str | Path, settings: Settings, scratch: Path | None = None) -> tuple[Cohort, Features]:
    cohort = load_cohort(data, settings)
    embedded = build.embed(cohort, recipe_for(cohort, settings), Store(settings.cache))
    return embedded.cohort, build.lesion_features(embedded, metadata_blocks(cohort), scratch)
