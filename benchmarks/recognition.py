"""How many edited copies of MILK10k's pictures are recognised, and so go without the MILK10k scores.

python benchmarks/recognition.py MILK10K_FOLDER [--pictures 100] [--cache DIR]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from edits import EDITS
from PIL import Image

from dermprobe.baselines.commands.common import load_cohort, recipe_for
from dermprobe.baselines.commands.settings import Settings
from dermprobe.features.cache.store import Store
from dermprobe.features.matrix import build


def main(data: Path, pictures: int, cache: Path, folder: Path) -> None:
    random, paths = np.random.default_rng(0), sorted(data.glob("*Training_Input/**/*.jpg"))
    for name, edit in ({"saved again": lambda picture, _: picture} | EDITS).items():
        (folder / name).mkdir()
        for number in random.choice(len(paths), pictures, replace=False):
            edit(Image.open(paths[number]), random).save(folder / name / f"{number}.jpg", quality=70)
    settings = Settings(cache=cache)
    cohort = load_cohort(folder, settings)
    embedded = build.embed(cohort, recipe_for(cohort, settings), Store(cache))
    assert embedded.transfer
    edits = embedded.cohort.lesions["label"]
    print(edits.index.to_series().isin(embedded.transfer.recognised).groupby(edits).mean().to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=int, default=100, help="how many get each edit")
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
