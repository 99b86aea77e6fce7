"""Weighted kernel ridge regression, with exact leave-group-out predictions from a single fit."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, get_blas_funcs, get_lapack_funcs

# A fit: the coefficients of the support rows, and each judged row's prediction with its group left out.
Fit = tuple[np.ndarray, np.ndarray]
# From a penalty, and a mask of the whole groups to judge.
Solver = Callable[[float, np.ndarray], Fit]
JITTER = 1e-3
CELLS_AT_ONCE = 2**23


def exact(kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Solver:
    """With G = (K + penalty / weights)⁻¹, a left-out group's residuals are its own block of G, inverted, times its
    coefficients."""

    def fit(penalty: float, judged: np.ndarray) -> Fit:
        root = _inverse_root(kernel, penalty / weights).T
        coefficients = root @ (root.T @ targets.astype(root.dtype))
        held_out = targets.copy()
        for rows in _like_groups(groups, judged, np.zeros(len(groups)), len(root)):
            held_out[rows] -= np.linalg.solve(_products(root[rows]), coefficients[rows])
        return coefficients, held_out[judged]

    return fit


def low_rank(
    across: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> Solver:
    """Nyström's approximation, from the kernel `across` all rows and the `landmarks` among them, which it overwrites.

    A left-out group's landmarks are left out with it. Otherwise a landmark's score would be far noisier than a new
    lesion's, and a calibration learned from it would be wrong."""
    whiten = _inverse_root(across[landmarks], JITTER)
    scale = np.sqrt(weights)[:, None].astype(across.dtype)
    mapped = _times(whiten, across.T, overwrite=True).T
    mapped *= scale
    gram, scaled_targets = mapped.T @ mapped, (targets * scale).astype(across.dtype)
    moments = mapped.T @ scaled_targets
    place = np.full(len(groups), -1)
    place[landmarks] = np.arange(len(landmarks))

    def fit(penalty: float, judged: np.ndarray) -> Fit:
        # In these coordinates the hat matrix is leverage @ leverage.T, and holding a landmark's coefficient at zero
        # is a projection away from its row of `unmap`.
        root = _inverse_root(gram, penalty)
        unmap, solution = _times(root, whiten).T, root @ moments
        coefficients = unmap @ solution
        residuals = (scaled_targets - mapped @ (root.T @ solution)).astype(float)
        for rows in _like_groups(groups, judged, place >= 0, len(root)):
            leverage = _times(root, mapped[rows.ravel()].T, overwrite=True).T.reshape(*rows.shape, -1)
            own = place[rows][place[rows] >= 0].reshape(len(rows), -1)
            overlap = (leverage @ unmap[own].mT).astype(float)
            pull = np.linalg.solve(_products(unmap[own]), overlap.mT).mT
            hat = _products(leverage) - pull @ overlap.mT
            residuals[rows] = np.linalg.solve(np.eye(rows.shape[1]) - hat, residuals[rows] + pull @ coefficients[own])
        return coefficients, (targets - residuals / scale)[judged]

    return fit


def _inverse_root(matrix: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """The lower triangle R with RᵀR = (matrix + ridge)⁻¹."""
    system = matrix.copy()
    system[np.diag_indices_from(system)] += ridge
    lower = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", (lower,))(lower, lower=True, overwrite_c=True)[0]


def _times(lower: np.ndarray, matrix: np.ndarray, overwrite: bool = False) -> np.ndarray:
    """A triangle's product takes half the time of a full one."""
    return get_blas_funcs("trmm", (lower,))(1, lower, matrix, lower=True, overwrite_b=overwrite)


def _products(stack: np.ndarray) -> np.ndarray:
    return (stack @ stack.mT).astype(float)


def _like_groups(groups: np.ndarray, judged: np.ndarray, marked: np.ndarray, width: int) -> list[np.ndarray]:
    """Each judged group's rows, in stacks (groups, rows) of those with the same size and the same number marked."""
    order, sizes, marks = np.argsort(groups, kind="stable"), np.bincount(groups), np.bincount(groups, marked)
    wanted, stacks = np.bincount(groups, judged) > 0, []
    for size, count in np.unique(np.column_stack([sizes, marks.astype(int)])[wanted], axis=0):
        starts = (sizes.cumsum() - sizes)[wanted & (sizes == size) & (marks == count)]
        rows = order[starts[:, None] + np.arange(size)]
        stacks += np.array_split(rows, min(len(rows), -(-rows.size * width // CELLS_AT_ONCE)))
    return stacks
