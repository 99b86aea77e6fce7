"""How often is a shortcut named? Cohorts of melanomas and nevi are drawn from two of HAM10000's sources.

    python benchmarks/shortcuts.py HAM10000_FOLDER [--draws 3] [--cache cache]

The folder's table must have the column `dataset`, as Harvard Dataverse's does. In a confounded cohort one source gives
95% of the melanomas, and the other 95% of the nevi. In a balanced one, each gives half of both.
"""

import argparse
import tempfile
from itertools import permutations, product
from pathlib import Path

import pandas as pd

from dermprobe.baselines.commands.common import load_cohort, recipe_for
from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.evaluation.shortcuts import HOSPITAL, find_shortcuts
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.training.labels import training_lesions
from dermprobe.baselines.training.plan import plan_sweep
from dermprobe.baselines.training.scheduler import Fitter
from dermprobe.baselines.training.sweep import folds_of, run_sweep
from dermprobe.features.cache.store import Store
from dermprobe.features.data.inspection import with_traits
from dermprobe.features.matrix import build

SOURCES = ("rosendahl", "vidir_modern", "vidir_molemax")


def drawn(table: pd.DataFrame, sources: tuple[str, str], share: float, size: int, seed: int) -> pd.DataFrame | None:
    """None if the sources have too few such lesions."""
    most, rest = round(share * size / 2), round((1 - share) * size / 2)
    wanted = {(sources[0], "mel"): most, (sources[0], "nv"): rest, (sources[1], "mel"): rest, (sources[1], "nv"): most}
    cells = {cell: table[(table["hospital"] == cell[0]) & (table["label"] == cell[1])] for cell in wanted}
    if any(len(cells[cell]) < count for cell, count in wanted.items()):
        return None
    return pd.concat(cells[cell].sample(count, random_state=seed) for cell, count in wanted.items())


def measured(path: Path, cache: str) -> dict[str, float]:
    """With the kernel head."""
    settings, store = settings_for("run", {"cache": cache, "concepts": "none"}), Store(Path(cache))
    cohort = load_cohort(path, settings)
    embedded = build.embed(cohort, recipe_for(cohort, settings), store)
    features, cohort = build.lesion_features(embedded, []), with_traits(embedded.cohort, store)
    labelled, plan = training_lesions(cohort, 5, 0), plan_sweep(features.blocks, ["kernel"], 0)
    sweep = run_sweep(plan.only([plan.lead.name]), features, labelled, folds_of(labelled), Fitter(store, 1))
    (model,) = sweep.predictions(settings.options)
    found = find_shortcuts(cohort, labelled, model, resample_counts(labelled.groups, 400, 0))
    figures = {f"{own.kind} {part}": getattr(own, part).value for own in found for part in ("alone", "within")}
    named = any(own.inflates for own in found)
    unnamed = any(own.inflates for own in found if own.kind != HOSPITAL)
    return {"alarm": named, "alarm, no column": unnamed, "pooled": found[0].pooled.value} | figures


def main(data: Path, draws: int, cache: str, folder: Path) -> None:
    table = pd.read_csv(data / "HAM10000_metadata.csv").drop_duplicates("lesion_id")
    paths = {path.stem: path.absolute() for part in data.iterdir() if part.is_dir() for path in part.rglob("*.jpg")}
    table = pd.DataFrame({"image": table["image_id"].map(paths), "label": table["dx"], "hospital": table["dataset"]})
    rows = []
    for share, size, sources, seed in product((0.95, 0.5), (100, 360), permutations(SOURCES, 2), range(draws)):
        if (cohort := drawn(table, sources, share, size, seed)) is not None:
            cohort.to_csv(folder / "table.csv", index=False)
            design = {"share": share, "lesions": size, "melanomas from": sources[0], "nevi from": sources[1]}
            rows.append(design | measured(folder / "table.csv", cache))
    print(pd.DataFrame(rows).groupby(list(design)).mean().round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--cache", default="cache")
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
