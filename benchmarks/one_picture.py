"""`predict` on one picture that the cache has not seen, with the encoders already compiled.

python benchmarks/one_picture.py RUN PICTURE [--released CHECKOUT [--released-run RUN]] [--cache DIR]
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from measure import COMMAND_LINE, HEADER, Row, Timing, python

ROUNDS = 7
ROOT = Path(__file__).parents[1]
FIRST_COMMAND_LINE = ("-c", "import sys; from baselines.cli import main; sys.exit(main())")


def _command(checkout: Path, scratch: Path, *arguments: object) -> tuple[Timing, float]:
    """The timing, and the processor's seconds in all of its processes. Bytecode is kept, as in an installation."""
    start = COMMAND_LINE if (checkout / "dermprobe" / "__main__.py").exists() else FIRST_COMMAND_LINE
    environment = {"PYTHONPATH": str(checkout), "PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    with patch.dict(os.environ, environment):
        before = os.times()
        timing = python("-P", *start, *arguments)
        after = os.times()
    return timing, after.children_user + after.children_system - before.children_user - before.children_system


def row(what: str, runs: dict[Path, Path], picture: Path, cache: Path, scratch: Path) -> Row:
    """`runs` has a run for this checkout, then perhaps one for a release. They take turns, and medians are given."""
    measured: dict[Path, list[tuple[Timing, float]]] = {checkout: [] for checkout in runs}
    unseen = scratch / f"unseen{picture.suffix}"
    for _ in range(1 + ROUNDS):
        for checkout, run in runs.items():
            unseen.write_bytes(picture.read_bytes() + os.urandom(16))
            arguments = "predict", run, unseen, "--view=dermoscopic", f"--cache={cache}"
            measured[checkout].append(_command(checkout, scratch / "bytecode", *arguments))
    timings, processor = [], []
    for _, *rounds in measured.values():  # The first round compiles the encoders.
        timings.append(sorted((timing for timing, _ in rounds), key=lambda timing: timing.seconds)[ROUNDS // 2])
        processor.append(f"{statistics.median(seconds for _, seconds in rounds):.1f} s")
    theirs = timings[1] if len(timings) > 1 else None
    return Row(
        f"`predict`, one new picture, {what}", timings[0], "released", theirs, f"CPU {' against '.join(processor)}"
    )


def rows(data: Path, cache: Path, scratch: Path, released: Path | None) -> Iterator[Row]:
    """Each version predicts with the MILK10k model that it saves itself."""
    runs = {ROOT: scratch / "one-run"} | ({released: scratch / "one-released"} if released else {})
    for checkout, run in runs.items():
        _command(checkout, scratch / "bytecode", "run", data, f"--cache={cache}", f"--out={run}")
    yield row("MILK10k's model", runs, min(data.rglob("*.jpg")), cache, scratch)
    for run in runs.values():
        shutil.rmtree(run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("picture", type=Path, help="a dermoscopic JPEG")
    parser.add_argument("--released", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--released-run", type=Path, help="a run that it can open (default: RUN)")
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    options = parser.parse_args()
    earlier = {options.released: options.released_run or options.run} if options.released else {}
    with tempfile.TemporaryDirectory() as name:
        print(HEADER)
        print(row(options.run.name, {ROOT: options.run} | earlier, options.picture, options.cache, Path(name)))
