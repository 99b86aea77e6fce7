"""Recognises MILK10k's pictures by their content: renamed, saved again, edited, or another photograph of the lesion.

The measure is that of `copies.likeness`, but against MILK10k alone, so a picture's answer depends on no other."""

from collections.abc import Mapping

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from dermprobe.features.cache.store import Arrays
from dermprobe.features.data.copies.likeness import NEAR, ROWS_AT_ONCE
from dermprobe.features.encoders.maps import RESOURCES, LinearMap

# It also holds MILK10k's `pictures` as it maps them, and each one's `usual` distance to its neighbours.
FINGERPRINTS = LinearMap(RESOURCES / "milk10k_fingerprints.safetensors")
# Low, because a picture that is wrongly recognised only goes without a few features.
LIKE = 0.2


def recognised(vectors: Mapping[str, Arrays]) -> np.ndarray:
    """False for a picture that is lost."""
    points, known = FINGERPRINTS(vectors), normalize(FINGERPRINTS.array("pictures").astype(np.float32))
    nearest, distances = nearest_known(normalize(np.nan_to_num(points)), known)
    usual = (distances[:, NEAR.ranks].mean(axis=1) + FINGERPRINTS.array("usual")[nearest]) / 2
    return (1 - distances[:, 0] / usual > LIKE) & ~np.isnan(points[:, 0])


def nearest_known(points: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For unit vectors: the nearest that is `known`, and the distances to the nearest few, in order."""
    nearest, distances = [], []
    for rows in gen_batches(len(points), ROWS_AT_ONCE // 4):
        cosines = points[rows] @ known.T
        nearest.append(cosines.argmax(axis=1))
        cosines.partition(-NEAR.ranks.stop - 1, axis=1)
        distances.append(np.sort(1 - cosines[:, -NEAR.ranks.stop - 1 :], axis=1))
    return np.concatenate(nearest), np.concatenate(distances)
