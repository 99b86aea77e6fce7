"""Nearest neighbours by cosine, in time that grows in step with the number of points."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans

POINTS_PER_CELL = 1024
# With no more cells than this, every pair is compared.
CELLS_SEARCHED = 12
COARSE_COLUMNS = 64
ROWS_AT_ONCE = 2048


def nearest_neighbours(points: np.ndarray, coarse: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit vector's `count` nearest others, nearest first, and their cosines. Points are put in cells by the
    first columns of `coarse`, and each is compared with those in the cells nearest to it."""
    neighbours = np.zeros((len(points), count), np.intp)
    cosines = np.full((len(points), count), -1, points.dtype)
    for members, askers in _cells(coarse[:, :COARSE_COLUMNS]):
        for rows in np.split(askers, range(ROWS_AT_ONCE, len(askers), ROWS_AT_ONCE)):
            found = points[rows] @ points[members].T
            found[rows[:, None] == members] = -np.inf
            found = np.hstack([cosines[rows], found])
            best = np.argpartition(found, -count, axis=1)[:, -count:]
            earlier = np.take_along_axis(neighbours[rows], np.minimum(best, count - 1), axis=1)
            neighbours[rows] = np.where(best < count, earlier, members[np.maximum(best - count, 0)])
            cosines[rows] = np.take_along_axis(found, best, axis=1)
    order = np.argsort(-cosines, axis=1, kind="stable")
    return np.take_along_axis(neighbours, order, axis=1), np.take_along_axis(cosines, order, axis=1)


def _cells(coarse: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each cell's own points, and the points that search it."""
    every, count = np.arange(len(coarse)), -(-len(coarse) // POINTS_PER_CELL)
    if count <= CELLS_SEARCHED:
        return [(every, every)]
    clusters = MiniBatchKMeans(count, n_init=1, batch_size=4096, random_state=0).fit(coarse)
    batches = np.split(coarse, range(ROWS_AT_ONCE, len(coarse), ROWS_AT_ONCE))
    nearest = np.vstack([np.argsort(clusters.transform(batch), axis=1)[:, :CELLS_SEARCHED] for batch in batches])
    cells = [(every[nearest[:, 0] == cell], every[(nearest == cell).any(axis=1)]) for cell in range(count)]
    return [(members, askers) for members, askers in cells if len(members)]
