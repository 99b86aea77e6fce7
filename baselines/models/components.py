"""Narrows each view's embeddings to their leading principal components, for heads that width does not suit."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from features.blocks import EMBEDDING, Block, players


def axes_by_player(scaled: np.ndarray, blocks: Sequence[Block], count: int, seed: int) -> list[np.ndarray]:
    """For each player a matrix (its columns, its components). Players are never mixed, so explanations stay exact."""
    wide = {block.player for block in blocks if block.kind == EMBEDDING}
    axes = []
    for player, span in players(blocks).items():
        columns = scaled[:, span]
        if player in wide and columns.shape[1] > count:
            axes.append(
                randomized_svd(columns, count, n_oversamples=0, n_iter=1, transpose=False, random_state=seed)[2].T
            )
        else:
            axes.append(np.eye(columns.shape[1], dtype=scaled.dtype))
    return axes


def project(scaled: np.ndarray, blocks: Sequence[Block], axes: Sequence[np.ndarray]) -> np.ndarray:
    """Each player's columns times its own matrix, side by side."""
    return np.hstack([scaled[:, span] @ own for span, own in zip(players(blocks).values(), axes, strict=True)])
