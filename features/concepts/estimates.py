"""The built-in estimates of the seven MONET scores that come with MILK10k."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import safetensors
from scipy.special import expit

from dermprobe.features.cache.store import Arrays

ESTIMATES = Path(__file__).parents[1] / "resources" / "concept_estimates.safetensors"
ESTIMATED_FROM = ("dinov2-s@crop55", "clip-b32")


def estimates_suit(weight_digests: list[str]) -> bool:
    """The map means nothing for other weights than those that it was fitted to."""
    with safetensors.safe_open(ESTIMATES, "numpy") as file:
        return set(weight_digests) <= set(json.loads(file.metadata()["weights"]))


def estimated_scores(vectors: Mapping[str, Arrays]) -> pd.DataFrame:
    """A linear map from the default encoders' vectors to the logits of MILK10k's shipped scores."""
    with safetensors.safe_open(ESTIMATES, "numpy") as file:
        names, logits = json.loads(file.metadata()["concepts"]), file.get_tensor("bias")
        for encoder in ESTIMATED_FROM:
            for part, values in vectors[encoder].items():
                logits = logits + values @ file.get_tensor(f"{encoder}/{part}")
    return pd.DataFrame(expit(logits), columns=names)
