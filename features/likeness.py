"""Finds edited copies and second photographs from the pictures' vectors. It uses no label.

A fixed cosine either misses copies or chains strangers, so a pair is measured against its neighbourhood: its likeness
is the share by which it is closer than the two pictures' other near neighbours are. docs/results.md has the figures.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import digamma
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from features.checksums import digest_of, file_digest, name_of, read_sealed, write_sealed
from features.cohort import Cohort
from features.neighbours import nearest_neighbours
from features.store import Store

# The likeness that joins two pictures; two whose ids say that they differ; and two of large groups, which a few wrong
# pairs would chain into one.
LIKE, LIKE_DESPITE_IDS, SURELY_A_COPY = 0.25, 0.35, 0.6
LARGE_GROUP = 20
# Ranks of the neighbours that a pair is measured against. The far ones serve a picture that has many copies.
NEAR, FAR = slice(3, 11), slice(24, 32)
FAR_HANDICAP = 0.2
FEWEST_PICTURES = NEAR.stop + 1
CHANCE = 0.0004
COMPONENTS, SAMPLE_ROWS, ROWS_PER_WHITENED = 640, 3000, 6
ROWS_AT_ONCE = 2048


def like_pictures(cohort: Cohort, parts: list[np.ndarray], store: Store) -> pd.DataFrame:
    """Pairs of rows of `cohort.images`, `first` and `second`, with their `likeness`. Each part has the same rows."""
    images = cohort.images
    is_whole = ~np.any([np.isnan(part[:, 0]) for part in parts], axis=0)
    rows = np.flatnonzero(is_whole & ~images["digest"].fillna(images["image"]).duplicated())
    path = store.root / "copies" / name_of([digest_of(rows, *parts), file_digest(Path(__file__))])
    if (content := read_sealed(path)) is None:
        content = _pairs(parts, rows).to_parquet()
        write_sealed(path, content)
    pairs = pd.read_parquet(io.BytesIO(content))

    lesions = cohort.lesions.assign(size=cohort.lesions.groupby("group")["group"].transform("size"))
    owners = lesions.loc[images["lesion_id"]]

    def both(fact: pd.Series) -> np.ndarray:
        return fact.to_numpy()[pairs["first"]] & fact.to_numpy()[pairs["second"]]

    needed = np.where(both(owners["has_id"] | owners["patient"].notna()), LIKE_DESPITE_IDS, LIKE)
    needed = np.where(both(owners["size"] > LARGE_GROUP), SURELY_A_COPY, needed)
    return pairs[pairs["likeness"] > needed]


def _pairs(parts: list[np.ndarray], rows: np.ndarray) -> pd.DataFrame:
    if len(rows) < FEWEST_PICTURES:
        return pd.DataFrame({"first": rows[:0], "second": rows[:0], "likeness": np.empty(0)})
    components, spreads = _components(parts, rows)
    # The leading components say what kind of picture it is, and the later ones which picture. Levelling the leading
    # ones finds more pairs and chains fewer, but few pictures can tell only a few components from noise.
    level = spreads[min(len(rows) // ROWS_PER_WHITENED, len(spreads) - 1)]
    points = normalize(components / np.maximum(spreads, max(level, 1e-4 * spreads[0], 1e-12)))
    neighbours, cosines = nearest_neighbours(points, components, min(FAR.stop, len(rows) - 1))
    distances = np.maximum(1 - cosines, 1e-6)
    likeness = _likeness(neighbours, distances, NEAR)
    if distances.shape[1] == FAR.stop:
        likeness = np.maximum(likeness, _likeness(neighbours, distances, FAR) - FAR_HANDICAP)
    own, rank = np.nonzero(likeness > max(LIKE, _by_chance(distances)))
    first, second = np.sort([rows[own], rows[neighbours[own, rank]]], axis=0)
    pairs = pd.DataFrame({"first": first, "second": second, "likeness": likeness[own, rank]})
    return pairs.drop_duplicates(["first", "second"], ignore_index=True)


def _components(parts: list[np.ndarray], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows along their principal axes, and the spread along each. Every part weighs the same."""
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:SAMPLE_ROWS])
    values = np.hstack([part[sample] for part in parts])
    mean, deviation = values.mean(axis=0), values.std(axis=0)
    widths = np.concatenate([np.full(part.shape[1], part.shape[1], np.float32) for part in parts])
    factor = 1 / np.sqrt(widths) / np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
    count = min(COMPONENTS, len(sample) - 1, values.shape[1])
    _, spreads, axes = randomized_svd((values - mean) * factor, count, n_oversamples=0, n_iter=1, random_state=0)
    batches = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
    axes *= factor
    return np.vstack([(np.hstack([part[batch] for part in parts]) - mean) @ axes.T for batch in batches]), spreads


def _likeness(neighbours: np.ndarray, distances: np.ndarray, ranks: slice) -> np.ndarray:
    usual = distances[:, ranks].mean(axis=1)
    return 1 - distances / ((usual[:, None] + usual[neighbours]) / 2)


def _by_chance(distances: np.ndarray) -> float:
    """The likeness that strangers seldom reach. It is high where vectors have few dimensions, as a user's own may.

    In d dimensions, the number of points within a squared distance grows as its power d/2 (Levina and Bickel 2004)."""
    ranks = np.arange(NEAR.start + 1, NEAR.stop + 1)
    spread = np.log(distances[:, [NEAR.stop - 1]] / distances[:, NEAR]).mean()
    return float(1 - CHANCE ** (spread / (digamma(NEAR.stop) - digamma(ranks)).mean()))
