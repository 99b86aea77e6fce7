"""Prints the table of times, ratios and peak memory. Run it on an idle machine; all of it takes an hour on two cores.

    python benchmarks/speed.py MILK10K_FOLDER [--cache DIR] [--only extraction ...]

For a GPU, any folder of JPEGs will do: --only extraction --device cuda --images 30000 --photographs 2000
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bootstrap
import commands
import extraction
import one_picture
from generated import photographs, resized_milk10k
from measure import COMMAND_LINE, HEADER, Row, python

PARTS = ("start", "extraction", "one", "small", "photographs", "milk10k", "large", "usual", "bootstrap")
SMALL, MILK10K, LARGE = 50, 5240, 52_000


def extraction_rows(options: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    kinds = [(options.images, 0, ".jpg"), (options.photographs, 12, ".jpg")]
    kinds += [(options.slow_photographs, 12, suffix) for suffix in (".png", ".heic")]
    for count, megapixels, suffix in kinds:
        if count:
            folder = photographs(options.data, scratch / "images", count, megapixels, suffix)
            what = f"{count:,} {'12-megapixel' if megapixels else 'small'} {suffix} files"
            yield from extraction.rows(what, folder, scratch, options.device, options.random_weights, not megapixels)
            shutil.rmtree(folder)


def hold_to_avx2(scratch: Path) -> None:
    """For every process that is started from here on. It needs Linux and a C compiler."""
    library = scratch / "avx2_only.so"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("avx2_only.c")], check=True
    )
    os.environ["LD_PRELOAD"] = str(library)


def all_rows(options: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    data, parts, api = options.data, set(options.only), options.api
    if "start" in parts:
        yield Row("`--help`", python(*COMMAND_LINE, "run", "--help"))
        yield Row("`from dermprobe import run`", python("-c", "from dermprobe import run"))
    if "extraction" in parts:
        yield from extraction_rows(options, scratch)
    if "one" in parts:
        yield from one_picture.rows(data, options.cache, scratch, options.released)
    if "small" in parts:
        folder = resized_milk10k(data, options.cache, scratch / "small", SMALL)
        run, *others = commands.rows(f"{SMALL} lesions, empty cache", folder, scratch / "small-cache", api)
        yield commands.against_release(run, options.released, folder, scratch) if options.released else run
        yield from others
    if "photographs" in parts:
        folder = photographs(data, scratch / "photographs", 300, megapixels=12)
        yield from commands.rows("300 12-megapixel images, empty cache", folder, scratch / "photographs-cache", api)
    if parts & {"milk10k", "large", "usual"}:
        folder = resized_milk10k(data, options.cache, scratch / "milk10k", MILK10K, cache := scratch / "cache")
        run, *others = commands.rows("MILK10k, vectors cached", folder, cache, api)
        yield commands.usual_row(folder, cache, run.ours, options.patience) if "usual" in parts else run
        yield from others
    if "large" in parts:
        folder = resized_milk10k(data, options.cache, scratch / "large", LARGE, cache := scratch / "large-cache")
        yield from commands.rows(f"{LARGE:,} lesions, vectors cached (synthetic)", folder, cache, api, run.ours)
    if "bootstrap" in parts:
        yield bootstrap.row()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("cache"), help="where MILK10k's vectors are, or will be")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--api", action="store_true", help="call the Python API in place of the command line")
    parser.add_argument("--images", type=int, default=1500, help="how many small images to embed")
    parser.add_argument("--photographs", type=int, default=200, help="how many 12-megapixel JPEGs")
    parser.add_argument("--slow-photographs", type=int, default=60, help="how many such PNGs, and HEICs")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and bf16 from both sides")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for extraction")
    parser.add_argument("--random-weights", action="store_true", help="for extraction where the hub is out of reach")
    parser.add_argument("--patience", type=float, default=10.1, help="stop the usual sweep at this many times our time")
    parser.add_argument("--released", type=Path, help="a release's checkout, to time `predict` and a small run against")
    arguments = parser.parse_args()
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as name:
        if arguments.avx2:
            hold_to_avx2(Path(name))
        for row in all_rows(arguments, Path(name)):
            print(row, flush=True)
