"""Finds edited copies and second photographs from the pictures' vectors. It uses no label.

A fixed cosine either misses copies or chains strangers, so a pair is measured against its neighbourhood: its likeness
is the share by which it is closer than the two pictures' other near neighbours are. docs/results.md has the figures.
"""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import digamma
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import digest_of, name_of, read_with_checksum, write_with_checksum
from dermprobe.features.common.versions import code_digest
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.copies.neighbours import nearest_neighbours
from dermprobe.features.data.groups import joined_groups


class Search(NamedTuple):
    ranks: slice
    rows_per_component: int
    least: float


# The likeness that joins two pictures; two whose ids say that they differ; and two of large groups, which a few wrong
# pairs would chain into one.
LIKE, LIKE_DESPITE_IDS, SURELY_A_COPY = 0.18, 0.3, 0.6
LARGE_GROUP = 20
# The ranks of the neighbours that a pair is measured against, the pictures needed for each levelled component, and the
# least likeness. The second search serves pictures that have so many copies that the near neighbours are all copies.
NEAR, FAR = Search(slice(3, 11), 6, LIKE), Search(slice(24, 48), 30, 0.5)
FEWEST_PICTURES = NEAR.ranks.stop + 1
CROWDED = 0.3
CHANCE = 0.01
COMPONENTS, SAMPLE_ROWS = 640, 3000
ROWS_AT_ONCE = 2048


def like_pictures(cohort: Cohort, parts: list[np.ndarray], store: Store) -> pd.DataFrame:
    """Pairs of rows of `cohort.images`, `first` and `second`, with their `likeness`. Each part has the same rows."""
    images = cohort.images
    is_whole = ~np.any([np.isnan(part[:, 0]) for part in parts], axis=0)
    rows = np.flatnonzero(is_whole & ~images["digest"].fillna(images["image"]).duplicated())
    path = store.root / "copies" / name_of([digest_of(rows, *parts), code_digest("features/data/copies/*.py")])
    if (content := read_with_checksum(path)) is None:
        content = pairs_among(parts, rows).to_parquet()
        write_with_checksum(path, content)
    pairs = pd.read_parquet(io.BytesIO(content))

    lesions = cohort.lesions.assign(size=cohort.lesions.groupby("group")["group"].transform("size"))
    owners = lesions.loc[images["lesion_id"]]

    def both(fact: pd.Series) -> np.ndarray:
        return fact.to_numpy()[pairs["first"]] & fact.to_numpy()[pairs["second"]]

    needed = np.where(both(owners["has_id"] | owners["patient"].notna()), LIKE_DESPITE_IDS, LIKE)
    needed = np.where(both(owners["size"] > LARGE_GROUP), SURELY_A_COPY, needed)
    return pairs[pairs["likeness"] > needed]


def pairs_among(parts: list[np.ndarray], rows: np.ndarray) -> pd.DataFrame:
    if len(rows) < FEWEST_PICTURES:
        return pd.DataFrame({"first": rows[:0], "second": rows[:0], "likeness": np.empty(0)})
    components, spreads = _components(parts, rows)
    searches = [search for search in (NEAR, FAR) if search.ranks.stop < len(rows)]
    pairs = pd.concat(_search(components, spreads, search) for search in searches)
    pairs = pairs.assign(first=rows[pairs["first"]], second=rows[pairs["second"]])
    pairs = pairs.groupby(["first", "second"], as_index=False).max()
    # Where most pictures are copies, they crowd each other's neighbourhoods. One from each chain is searched again.
    ends = pd.concat([pd.Series(pairs.index, pairs[side]) for side in ("first", "second")])
    chains = joined_groups(pd.Series(rows, rows).astype("str"), [ends])
    distinct = rows[~chains.duplicated()]
    if len(distinct) > CROWDED * len(rows):
        return pairs
    return pd.concat([pairs, pairs_among(parts, distinct)], ignore_index=True)


def _search(components: np.ndarray, spreads: np.ndarray, search: Search) -> pd.DataFrame:
    # The leading components say what kind of picture it is, and the later ones which picture. Levelling the leading
    # ones finds more pairs and chains fewer, but few pictures can tell only a few components from noise.
    level = spreads[min(len(components) // search.rows_per_component, len(spreads) - 1)]
    points = normalize(components / np.maximum(spreads, max(level, 1e-4 * spreads[0], 1e-12)))
    neighbours, cosines = nearest_neighbours(points, components, search.ranks.stop)
    distances = np.maximum(1 - cosines, 1e-6)
    usual = distances[:, search.ranks].mean(axis=1)
    likeness = 1 - distances / ((usual[:, None] + usual[neighbours]) / 2)
    own, rank = np.nonzero(likeness > max(search.least, _by_chance(distances, search.ranks)))
    first, second = np.sort([own, neighbours[own, rank]], axis=0)
    return pd.DataFrame({"first": first, "second": second, "likeness": likeness[own, rank]})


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


def _by_chance(distances: np.ndarray, ranks: slice) -> float:
    """The likeness that strangers seldom reach. It is high where vectors have few dimensions, as a user's own may.

    In d dimensions, the number of points within a squared distance grows as its power d/2 (Levina and Bickel 2004)."""
    numbers = np.arange(ranks.start, ranks.stop) + 1
    spread = np.median(np.log(distances[:, [ranks.stop - 1]] / distances[:, ranks]).mean(axis=1))
    two_over_d = spread / (digamma(ranks.stop) - digamma(numbers)).mean()
    return float(1 - (CHANCE / numbers.mean()) ** two_over_d)
