"""`dermprobe check`: what was found, what is left out and why. No model is loaded."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.commands import timing
from dermprobe.baselines.commands.common import Data, load_cohort, recipe_for
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.checks import Check, data_checks
from dermprobe.baselines.report.terminal import print_table, say
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort, Source
from dermprobe.features.data.inspection import inspect_images, paths_by_digest, refuse_heavy_loss, without_unreadable
from dermprobe.features.data.pictures import images
from dermprobe.features.encoders.jobs import target_for
from dermprobe.features.encoders.weights import is_on_disk
from dermprobe.features.matrix import build
from dermprobe.features.matrix.build import Recipe
from dermprobe.features.matrix.columns import metadata_blocks


def check(data: Data, **options: Any) -> dict[str, pd.DataFrame]:
    """Tables by name: read, sizes, cohort, exclusions, checks and time."""
    settings = settings_for("check", options)
    store, cohort = Store(settings.cache), load_cohort(data, settings)
    recipe = recipe_for(cohort, settings)
    cohort = inspect_images(cohort, store, bool(recipe.networks))
    paths = paths_by_digest(cohort.images)
    lacking = _lacking(paths, recipe, store)
    new = sorted(set().union(*lacking.values()))
    started = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        reasons = dict(zip(new, pool.map(images.fault_in, (Path(paths[digest]) for digest in new)), strict=True))
    decoding = time.perf_counter() - started
    cohort = without_unreadable(cohort, {digest: reason for digest, reason in reasons.items() if reason})

    stops = []
    try:
        if recipe.networks:
            refuse_heavy_loss(cohort)
        if all(reasons.values()):  # Every vector is at hand, so the groups can be those of a run.
            cohort = build.gather_vectors(cohort, recipe, store)[0]
        metadata_blocks(cohort)
        training_lesions(cohort, settings.folds, settings.seed)
    except InputError as error:
        stops.append(Check("A run would stop", False, str(error)))
    left_out = [(item.unit, item.reason, len(item.names), abbreviate(item.names, 3)) for item in cohort.exclusions]
    return {
        "read": pd.DataFrame([*cohort.sources, _classes(cohort)]),
        "sizes": description.sizes(cohort),
        "cohort": description.characteristics(cohort),
        "exclusions": pd.DataFrame(left_out, columns=["what", "reason", "count", "names"]),
        "checks": pd.DataFrame([*stops, *data_checks(cohort, settings.folds)]).drop(columns="weight"),
        "time": timing.estimate(lacking, decoding, recipe, len(cohort.lesions), store),
    }


def _classes(cohort: Cohort) -> Source:
    counts = cohort.lesions["label"][~cohort.lesions["test"]].value_counts()
    listed = abbreviate((f"{name} {counts[name]:,}" for name in cohort.classes if name in counts), 12)
    positive = f"; {cohort.classes[1]} is positive" if len(cohort.classes) == 2 else ""
    return Source("classes", listed + positive, "--task, --classes")


def _lacking(paths: dict[str, str], recipe: Recipe, store: Store) -> dict[str, frozenset[str]]:
    """The digests that each encoder has yet to embed. Nothing is downloaded to find out."""
    return {
        name: target_for(encoder, store, recipe.hardware).shard_folder.unlisted(paths)
        if is_on_disk(encoder)
        else frozenset(paths)
        for name, encoder in recipe.networks.items()
    }


def show(tables: dict[str, pd.DataFrame]) -> None:
    """In one screen: what was read, then a line for each thing that needs a look."""
    read = tables["read"].rename(columns={"what": "Read", "where": "From", "flag": "To change it"})
    print_table(read, "")
    for part in tables["sizes"].to_dict("records"):
        name = part.pop("part").capitalize()
        say(f"{name}: {', '.join(f'{count:,} {what}' for what, count in part.items())}.")
    for name, rows in tables["cohort"].groupby("characteristic", sort=False):
        if name != description.CLASS and (name != description.HAS_VIEW or len(rows) > 1):
            missing_first = rows.sort_values("value", key=lambda values: values != "missing", kind="stable")
            say(
                f"  {name}: "
                f"{abbreviate((f'{value} {count}' for value, count in missing_first.iloc[:, 1:3].to_numpy()), 4)}"
            )
    for what, reason, count, names in tables["exclusions"].to_numpy():
        say(f"Left out {count:,} {what} ({reason}): {names}")
    checks = tables["checks"]
    for name, _, message in checks[~checks["passed"]].to_numpy():
        say(f"NO  {name}: {message}")
    say(f"{checks['passed'].sum()} of {len(checks)} checks passed.")
    say("Time: " + "; ".join(f"{stage}, {low:g} to {high:g} minutes" for stage, low, high in tables["time"].to_numpy()))
