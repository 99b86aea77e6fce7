"""How long a run will take, from short trials of this processor."""

import time
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from dermprobe.features.cache.store import Store
from dermprobe.features.common.versions import version_of
from dermprobe.features.encoders.jobs import Hardware
from dermprobe.features.encoders.workers import encoder_pool, inference
from dermprobe.features.matrix.build import Recipe

# An image in DINOv2-S, which is an encoder's unit of cost, and the sweep for each lesion and encoder.
OPERATIONS_PER_IMAGE = 12.2e9
OPERATIONS_PER_LESION = 1.8e9
START_SECONDS = 10
# A trial is too short to show a laptop slowing as it warms.
RANGE = (1, 1.6)


def estimate(
    lacking: Mapping[str, Collection[str]], decoding: float, recipe: Recipe, lesions: int, store: Store
) -> pd.DataFrame:
    """`lacking` has each encoder's new images, which took `decoding` seconds to read."""
    networks, new, rate = recipe.networks, len(set().union(*lacking.values())), _numpy_rate()
    work = sum(len(lacking[name]) * encoder.cost for name, encoder in networks.items())
    work += new * max((encoder.finder.cost for encoder in networks.values() if encoder.finder), default=0)
    embedding = decoding
    if work:
        embedding += OPERATIONS_PER_IMAGE * work / (_engine_rate(recipe, store) if version_of("openvino") else rate)
    sweep = START_SECONDS + lesions * max(len(recipe.encoders), 0.5) * OPERATIONS_PER_LESION / rate
    stages = {f"embed {new:,} images on this CPU": embedding, "fit and report": sweep}
    rows = [(stage, *(round(seconds * share / 60, 1) for share in RANGE)) for stage, seconds in stages.items()]
    return pd.DataFrame(rows, columns=["stage", "from (minutes)", "to"])


def _numpy_rate(side: int = 1200) -> float:
    matrix, seconds = np.ones((side, side), np.float32), []
    for _ in range(3):
        started = time.perf_counter()
        matrix @ matrix.copy()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def _engine_rate(recipe: Recipe, store: Store) -> float:
    with encoder_pool(store, Hardware("cpu")) as pool:
        (rate,) = pool.spread([inference("pace.operations_per_second", recipe.hardware.exact)])
    return rate
