"""Times the default run, from cached vectors and no cached fits, beside the usual script.

    python benchmarks/sweep.py DATA --cache DIR [--patience 5.1]

The usual script is stopped once it has run `patience` times as long, and the ratio is then a lower bound. It gets only
the last pooled layer of each encoder, as it would get class tokens, which makes its input a ninth as wide as ours.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dermprobe
from baselines.config import Settings
from baselines.verbs.common import load_cohort

ROOT = Path(__file__).parents[1]


def seconds(*command: object, limit: float | None = None) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, timeout=limit)
    return time.perf_counter() - started


def save_usual_inputs(data: str, cache: Path, file: Path) -> None:
    cohort, vectors = load_cohort(data, Settings(cache=cache)), dermprobe.embed(data, cache=cache)
    last = vectors[["dinov2-s@crop55.lesion.12", "clip-b32.lesion.10"]].loc[cohort.images["image"]]
    labels = cohort.lesions["label"].dropna()
    inputs = last.groupby([cohort.images["lesion_id"].array, cohort.images["view"].array]).mean().unstack()
    np.savez(file, inputs=inputs.loc[labels.index].fillna(0), truth=labels.factorize()[0])


def main(data: str, cache: Path, patience: float) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        save_usual_inputs(data, cache, scratch / "usual.npz")
        for shelf in cache.glob("vectors/*/recipe.json"):
            recipe = json.loads(shelf.read_bytes())
            if recipe["kind"] == "image" and (
                "small" in str(recipe["architecture"]) or "B-32" in str(recipe["architecture"])
            ):
                shutil.copytree(shelf.parent, scratch / "cache" / "vectors" / shelf.parent.name)
        run = (ROOT / "run_all.py", data, "--cache", scratch / "cache", "--out", scratch / "run")
        ours = seconds(*run)
        stages = json.loads((scratch / "run" / "run.json").read_bytes())["seconds"]
        repeated = seconds(*run)
        print(f"dermprobe: {ours:.0f} s {stages}; repeated unchanged: {repeated:.0f} s", flush=True)
        try:
            usual = seconds(ROOT / "benchmarks" / "usual_sweep.py", scratch / "usual.npz", limit=patience * ours)
            print(f"usual script: {usual:.0f} s; dermprobe is {usual / ours:.1f} times as fast")
        except subprocess.TimeoutExpired:
            print(f"usual script: stopped after {patience * ours:.0f} s; dermprobe is over {patience:g} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    parser.add_argument("--patience", type=float, default=5.1)
    main(**vars(parser.parse_args()))
