"""Weighted kernel ridge regression, with exact leave-group-out predictions from a single fit."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs, solve_triangular

# A fit: the coefficients of the support rows, and each row's prediction with its group left out.
Fit = tuple[np.ndarray, np.ndarray]
JITTER = 1e-3


def exact(kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Callable[[float], Fit]:
    """With G = (K + penalty / weights)⁻¹, a left-out group's residuals are its own block of G, inverted, times its
    coefficients."""

    def fit(penalty: float) -> Fit:
        system = kernel.copy()
        system[np.diag_indices_from(system)] += penalty / weights
        root = _inverse_root(system).T
        coefficients = root @ (root.T @ targets.astype(root.dtype))
        return coefficients, targets - _solve_blocks(root, coefficients, groups, complement=False)

    return fit


def low_rank(
    across: np.ndarray, among: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> Callable[[float], Fit]:
    """Nyström's approximation, from the kernel `across` rows and landmarks, and `among` the landmarks."""
    whiten = cholesky(among + JITTER * np.eye(len(among), dtype=among.dtype), lower=True)
    scale = np.sqrt(weights)[:, None].astype(across.dtype)
    mapped = solve_triangular(whiten, across.T, lower=True, overwrite_b=True, check_finite=False).T
    mapped *= scale
    gram, scaled_targets = mapped.T @ mapped, (targets * scale).astype(across.dtype)

    def fit(penalty: float) -> Fit:
        root = _inverse_root(gram + np.diag(np.full(len(gram), penalty, gram.dtype)))
        leverage = mapped @ root.T
        projected = leverage.T @ scaled_targets
        residuals = _solve_blocks(leverage, scaled_targets - leverage @ projected, groups, complement=True)
        return solve_triangular(whiten, root.T @ projected, lower=True, trans="T"), targets - residuals / scale

    return fit


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """R with RᵀR = matrix⁻¹. It overwrites `matrix`."""
    lower = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", (lower,))(lower, lower=True, overwrite_c=True)[0]


def _solve_blocks(factor: np.ndarray, right: np.ndarray, groups: np.ndarray, complement: bool) -> np.ndarray:
    """Solves each group's block of FFᵀ (or of I − FFᵀ) against its rows of `right`."""
    diagonal = np.einsum("ij,ij->i", factor, factor)
    solved = right / (1 - diagonal if complement else diagonal)[:, None]
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    for end, size in zip(sizes.cumsum()[sizes > 1], sizes[sizes > 1], strict=True):
        rows = order[end - size : end]
        block = (factor[rows] @ factor[rows].T).astype(float)
        solved[rows] = np.linalg.solve(np.eye(size) - block if complement else block, right[rows])
    return solved
