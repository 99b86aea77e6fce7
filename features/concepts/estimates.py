"""The built-in estimates of the seven MONET scores that come with MILK10k."""

from collections.abc import Collection, Mapping

import pandas as pd
from scipy.special import expit

from dermprobe.features.cache.store import Arrays
from dermprobe.features.encoders.maps import RESOURCES, LinearMap

# For the default encoders, and for those that see the central square.
MAPS = tuple(LinearMap(RESOURCES / f"concept_estimates{kind}.safetensors") for kind in ("", "_central"))


def map_for(encoders: Collection[str]) -> LinearMap | None:
    return next((own for own in MAPS if set(own.encoders) <= set(encoders)), None)


def estimated_scores(vectors: Mapping[str, Arrays]) -> pd.DataFrame:
    """The map gives the logits of MILK10k's shipped scores."""
    linear = map_for(vectors)
    assert linear
    return pd.DataFrame(expit(linear(vectors)), columns=linear.note("concepts"))
