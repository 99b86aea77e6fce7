"""`dermprobe check`: what was found, what is left out and why. No model is loaded."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from baselines.config import settings_for
from baselines.report.terminal import print_table
from baselines.results import description
from baselines.results.checks import data_checks
from baselines.truth import training_truth
from baselines.verbs.common import Data, load_cohort, recipe_for
from features import images
from features.build import Recipe
from features.errors import InputError, few
from features.jobs import target_for
from features.store import Store
from features.survey import paths_by_digest, refuse_heavy_loss, survey, without_unreadable
from features.weights import is_on_disk

# For the estimate, from two laptop-class cores: an image's time in DINOv2-S with and without bf16, and the sweep's time
# for each lesion and encoder.
CORE_SECONDS_PER_IMAGE = (0.03, 0.07)
CORE_SECONDS_PER_LESION = 0.022
START_SECONDS = 20


def check(data: Data, **options: Any) -> dict[str, pd.DataFrame]:
    """Tables by name: sizes, cohort, exclusions, checks and time."""
    settings = settings_for("check", options)
    store, cohort = Store(settings.cache), load_cohort(data, settings)
    recipe = recipe_for(cohort, settings)
    cohort = survey(cohort, store, bool(recipe.networks))
    paths = paths_by_digest(cohort)
    lacking = _lacking(paths, recipe, store)
    new = sorted(set().union(*lacking.values()))
    with ThreadPoolExecutor() as pool:
        reasons = dict(zip(new, pool.map(images.fault_in, (Path(paths[digest]) for digest in new)), strict=True))
    cohort = without_unreadable(cohort, {digest: reason for digest, reason in reasons.items() if reason})

    found = [asdict(one) for one in data_checks(cohort, settings.folds)]
    try:
        if recipe.networks:
            refuse_heavy_loss(cohort)
        training_truth(cohort, settings.folds, settings.seed)
    except InputError as error:
        found.insert(0, {"name": "A run would stop", "passed": False, "message": str(error)})
    left_out = [(item.unit, item.reason, len(item.names), few(item.names, 3)) for item in cohort.exclusions]
    return {
        "sizes": description.sizes(cohort),
        "cohort": description.characteristics(cohort),
        "exclusions": pd.DataFrame(left_out, columns=["what", "reason", "count", "names"]),
        "checks": pd.DataFrame(found),
        "time": _estimate(lacking, recipe, len(cohort.lesions)),
    }


def _lacking(paths: dict[str, str], recipe: Recipe, store: Store) -> dict[str, frozenset[str]]:
    """The digests that each encoder has yet to embed. Nothing is downloaded to find out."""
    return {
        name: target_for(encoder, store, recipe.hardware).shelf.lacking(paths)
        if is_on_disk(encoder)
        else frozenset(paths)
        for name, encoder in recipe.networks.items()
    }


def _estimate(lacking: dict[str, frozenset[str]], recipe: Recipe, lesions: int) -> pd.DataFrame:
    work = sum(
        len(lacking[name]) * encoder.cost * ((encoder.size or 224) / 224) ** 2 * encoder.turns
        for name, encoder in recipe.networks.items()
    )
    cores = cpu_count(only_physical_cores=True)
    fastest, slowest = (work * seconds / cores for seconds in CORE_SECONDS_PER_IMAGE)
    sweep = START_SECONDS + lesions * max(len(recipe.encoders), 0.5) * CORE_SECONDS_PER_LESION / cores
    stages = [
        (f"embed {len(set().union(*lacking.values())):,} images on this CPU", fastest, slowest),
        ("fit and report", sweep, 2 * sweep),
    ]
    return pd.DataFrame(
        [(stage, round(low / 60, 1), round(high / 60, 1)) for stage, low, high in stages],
        columns=["stage", "from (minutes)", "to"],
    )


def show(tables: dict[str, pd.DataFrame]) -> None:
    tables = tables | {"checks": tables["checks"].replace({"passed": {True: "yes", False: "NO"}})}
    for name, table in tables.items():
        if len(table):
            print_table(table, name.capitalize())
