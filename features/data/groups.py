"""Groups of lesions that a fold must keep whole."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def joined_groups(groups: pd.Series, links: Iterable[pd.Series]) -> pd.Series:
    """`groups` and each of `links` are indexed by lesion. Lesions with the same value in a link join one group, and
    each chain of groups takes the name of its first member."""
    numbers, names = pd.factorize(groups, sort=True)
    starts, ends, nodes = [numbers[:0]], [numbers[:0]], len(names)
    for link in links:
        values, distinct = pd.factorize(link.dropna())
        starts.append(numbers[groups.index.get_indexer(link.dropna().index)])
        ends.append(values + nodes)
        nodes += len(distinct)
    edges = np.concatenate(starts), np.concatenate(ends)
    chains = connected_components(coo_array((np.ones(len(edges[0])), edges), (nodes, nodes)), directed=False)[1]
    first = pd.Series(np.arange(len(names))).groupby(chains[: len(names)]).transform("min").to_numpy()
    return pd.Series(names[first[numbers]], groups.index, dtype="str", name=groups.name)
