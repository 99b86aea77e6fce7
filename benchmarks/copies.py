"""Are edited copies kept with their source? Real pictures, one for each lesion, get copies and random labels.

python benchmarks/copies.py HAM10000_FOLDER [--sources 34 3334] [--copies 2] [--cache cache]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from edits import save_copy

import dermprobe
from dermprobe.features.data.copies import likeness

DRAWS = 10


def copied(data: Path, sources: int, copies: int, folder: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "HAM10000_metadata.csv").sample(frac=1, random_state=0).drop_duplicates("lesion_id")
    paths, random, rows = {path.stem: path.absolute() for path in data.rglob("*.jpg")}, np.random.default_rng(0), []
    for source, name in enumerate(table["image_id"].head(sources)):
        rows.append((paths[name], source))
        for number in range(copies):
            save_copy(paths[name], path := folder / f"{source}_{number}.jpg", random)
            rows.append((path, source))
    return pd.DataFrame(rows, columns=["image", "source"])


def measured(rows: pd.DataFrame, seed: int, folder: Path, cache: str) -> list[float]:
    """The share of copies in their source's group, the share of pictures in a group with a stranger, and the AUROC."""
    source = pd.factorize(rows["source"])[0]
    labels = np.random.default_rng(seed).permutation(np.arange(source.max() + 1) % 2)[source]
    rows.assign(label=labels).to_csv(folder / "table.csv", index=False)
    result = dermprobe.run(folder / "table.csv", heads="kernel", concepts="none", cache=cache, out=folder / "run")
    ids = [str(path.with_suffix("")) for path in rows["image"]]
    groups = result.predictions["final"].set_index("lesion_id")["group"][ids]
    with_source = (groups == groups.groupby(source).transform("first"))[pd.Index(source).duplicated()]
    with_stranger = pd.Series(source).groupby(groups.to_numpy()).transform("nunique") > 1
    auroc = result.metrics.query("model == 'final' and subgroup == 'all' and metric == 'auroc'")["value"].item()
    return [with_source.mean(), with_stranger.mean(), auroc]


def search_seconds(pictures: int) -> float:
    """On synthetic vectors."""
    vectors = np.random.default_rng(0).standard_normal((pictures, 1024), np.float32)
    start = time.perf_counter()
    likeness.pairs_among([vectors], np.arange(pictures))
    return time.perf_counter() - start


def main(data: Path, sources: list[int], copies: int, cache: str, timed: list[int], folder: Path) -> None:
    pool = copied(data, max(sources), copies, folder)
    print("pictures | draws | copies with their source | pictures with a stranger | AUROC")
    for count in sources:
        draws = [rows for _, rows in pool.groupby(pool["source"] // count) if rows["source"].nunique() == count][:DRAWS]
        found = np.mean([measured(rows, seed, folder, cache) for seed, rows in enumerate(draws)], axis=0)
        print(f"{len(draws[0]):,} | {len(draws)} | {found[0]:.1%} | {found[1]:.1%} | {found[2]:.3f}", flush=True)
    for pictures in timed:
        print(f"{pictures:,} synthetic vectors: {search_seconds(pictures):.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sources", type=int, nargs="+", default=[34, 3334])
    parser.add_argument("--copies", type=int, default=2)
    parser.add_argument("--cache", default="cache")
    parser.add_argument("--timed", type=int, nargs="*", default=[], help="also time the search at these sizes")
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
