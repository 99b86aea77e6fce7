"""Every command on one data set, and the default run beside the usual script."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import Row, Timing, dermprobe, python

from dermprobe.baselines.commands.common import load_cohort
from dermprobe.baselines.commands.embed import embed
from dermprobe.baselines.commands.settings import Settings


def rows(what: str, data: Path, cache: Path, api: bool, smaller: Timing | None = None) -> Iterator[Row]:
    """`cache` must hold no fits. The first row is the run's, against that of a `smaller` data set."""
    out = cache.with_name(f"{cache.name}-run")
    run = dermprobe("run", data, api=api, cache=cache, out=out)
    yield Row(f"`run`, {what}", run, "MILK10k", smaller)
    yield Row("the same again", dermprobe("run", data, api=api, cache=cache, out=out), "the first", run)
    others = {
        "check": ((data,), {}),
        "embed": ((data,), {}),
        "predict": ((out, data), {"out": out / "predicted.csv"}),
        "evaluate": ((data, out / "predictions" / "final.csv"), {"out": out / "evaluation"}),
        "cache": (("info",), {}),
    }
    for verb, (arguments, options) in others.items():
        yield Row(f"then `{verb}`", dermprobe(verb, *arguments, api=api, cache=cache, **options))
    shutil.rmtree(out)


def against_release(ours: Row, released: Path, data: Path, scratch: Path) -> Row:
    """The same first run, by the checkout at `released`."""
    arguments = ["run", str(data), f"--cache={scratch / 'released-cache'}", f"--out={scratch / 'released-run'}"]
    code = f"import sys; sys.path.insert(0, {str(released)!r}); from dermprobe.baselines.commands.cli import main"
    return replace(ours, against="the release", theirs=python("-c", f"{code}; sys.exit(main({arguments}))"))


def usual_row(data: Path, cache: Path, ours: Timing, patience: float) -> Row:
    """The usual script is stopped once it has run `patience` times as long. It gets only the last pooled layer of
    each encoder, as it would get class tokens, which makes its input an eighth as wide as ours."""
    cohort, vectors = load_cohort(data, Settings(cache=cache)), embed(data, cache=cache)
    last = vectors[["dinov2-s@lesion.lesion.08", "clip-b32@lesion.lesion.08"]].loc[cohort.images["image"]]
    labels = cohort.lesions["label"].dropna()
    inputs = last.groupby([cohort.images["lesion_id"].array, cohort.images["view"].array]).mean().unstack()
    np.savez(cache / "usual.npz", inputs=inputs.loc[labels.index].fillna(0), truth=labels.factorize()[0])
    usual = python(Path(__file__).with_name("usual_sweep.py"), cache / "usual.npz", limit=patience * ours.seconds)
    return Row(
        "`run`, MILK10k, vectors cached",
        ours,
        "usual script",
        usual,
        f"it fitted {usual.output.count('fold')} of 15 searches",
    )
