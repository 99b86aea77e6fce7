"""`dermprobe check`: what was found, what is left out and why. No model is loaded."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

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

# For the estimate, from two laptop-class cores: an image's time in DINOv2-S with and without bf16, and the sweep's time
# for each lesion and encoder.
CORE_SECONDS_PER_IMAGE = (0.03, 0.07)
CORE_SECONDS_PER_LESION = 0.022
START_SECONDS = 20


def check(data: Data, **options: Any) -> dict[str, pd.DataFrame]:
    """Tables by name: read, sizes, cohort, exclusions, checks and time."""
    settings = settings_for("check", options)
    store, cohort = Store(settings.cache), load_cohort(data, settings)
    recipe = recipe_for(cohort, settings)
    cohort = inspect_images(cohort, store, bool(recipe.networks))
    paths = paths_by_digest(cohort.images)
    lacking = _lacking(paths, recipe, store)
    new = sorted(set().union(*lacking.values()))
    with ThreadPoolExecutor() as pool:
        reasons = dict(zip(new, pool.map(images.fault_in, (Path(paths[digest]) for digest in new)), strict=True))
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
        "time": _estimate(lacking, recipe, len(cohort.lesions)),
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
