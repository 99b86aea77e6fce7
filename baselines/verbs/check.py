"""`dermprobe check`: what was found, what is left out and why. No model is loaded."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from baselines.config import settings_for
from baselines.report.terminal import print_table, say
from baselines.results import description
from baselines.results.checks import Check, data_checks
from baselines.truth import training_truth
from baselines.verbs.common import Data, load_cohort, recipe_for
from features import build, images
from features.build import Recipe
from features.cohort import Cohort, Source
from features.errors import InputError, few
from features.filling import metadata_blocks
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
    """Tables by name: read, sizes, cohort, exclusions, checks and time."""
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

    stops = []
    try:
        if recipe.networks:
            refuse_heavy_loss(cohort)
        if all(reasons.values()):  # Every vector is at hand, so the groups can be those of a run.
            cohort = build.gather_vectors(cohort, recipe, store)[0]
        metadata_blocks(cohort)
        training_truth(cohort, settings.folds, settings.seed)
    except InputError as error:
        stops.append(Check("A run would stop", False, str(error)))
    left_out = [(item.unit, item.reason, len(item.names), few(item.names, 3)) for item in cohort.exclusions]
    return {
        "read": pd.DataFrame([*cohort.sources, _classes(cohort)]),
        "sizes": description.sizes(cohort),
        "cohort": description.characteristics(cohort),
        "exclusions": pd.DataFrame(left_out, columns=["what", "reason", "count", "names"]),
        "checks": pd.DataFrame([*stops, *data_checks(cohort, settings.folds)]),
        "time": _estimate(lacking, recipe, len(cohort.lesions)),
    }


def _classes(cohort: Cohort) -> Source:
    counts = cohort.lesions["label"][~cohort.lesions["test"]].value_counts()
    listed = few((f"{name} {counts[name]:,}" for name in cohort.classes if name in counts), 12)
    positive = f"; {cohort.classes[1]} is positive" if len(cohort.classes) == 2 else ""
    return Source("classes", listed + positive, "--task, --classes")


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
    """In one screen: what was read, then a line for each thing that needs a look."""
    read = tables["read"].rename(columns={"what": "Read", "where": "From", "flag": "To change it"})
    print_table(read, "")
    for part in tables["sizes"].to_dict("records"):
        name = part.pop("part").capitalize()
        say(f"{name}: {', '.join(f'{count:,} {what}' for what, count in part.items())}.")
    for name, rows in tables["cohort"].groupby("characteristic", sort=False):
        if name not in ("class", "has view") or (name == "has view" and len(rows) > 1):
            missing_first = rows.sort_values("value", key=lambda values: values != "missing", kind="stable")
            say(f"  {name}: {few((f'{value} {count}' for value, count in missing_first.iloc[:, 1:3].to_numpy()), 4)}")
    for what, reason, count, names in tables["exclusions"].to_numpy():
        say(f"Left out {count:,} {what} ({reason}): {names}")
    checks = tables["checks"]
    for name, _, message in checks[~checks["passed"]].to_numpy():
        say(f"NO  {name}: {message}")
    say(f"{checks['passed'].sum()} of {len(checks)} checks passed.")
    say("Time: " + "; ".join(f"{stage}, {low:g} to {high:g} minutes" for stage, low, high in tables["time"].to_numpy()))
