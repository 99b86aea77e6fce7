"""Finds the training lesions that look most like a new one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dermprobe.baselines.models.components import reduce_features
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.features.matrix.blocks import EMBEDDING, Block, feature_groups, group_spans
from dermprobe.features.matrix.features import Features

COMPONENTS = 24


@dataclass(frozen=True)
class Neighbours:
    """For each view, its leading `axes` and the training lesions' `places` along them, NaN where one lacks the view."""

    blocks: tuple[Block, ...]
    scaler: BlockScaler
    axes: tuple[np.ndarray, ...]
    places: tuple[np.ndarray, ...]

    @classmethod
    def learn(cls, features: Features, seed: int) -> Self | None:
        pictures = features.where(kind=EMBEDDING)
        if not pictures.blocks:
            return None
        scaler = BlockScaler(pictures.blocks).fit(pictures)
        views = list(reduce_features(pictures, scaler, COMPONENTS, seed))
        axes = tuple(view.axes.astype(np.float16) for view in views)
        return cls(pictures.blocks, scaler, axes, _masked([view.rows for view in views], pictures))

    def nearest(self, features: Features, count: int) -> list[np.ndarray]:
        """For each lesion, positions among the training lesions, nearest first, by the views that both have."""
        pictures = features.only(self.blocks)
        scaled = self.scaler.scale(pictures).values
        along = [scaled[:, span] @ axes for span, axes in zip(group_spans(self.blocks), self.axes, strict=True)]
        found = []
        for lesion in zip(*_masked(along, pictures), strict=True):
            by_view = [((theirs - own) ** 2).sum(axis=1) for own, theirs in zip(lesion, self.places, strict=True)]
            distances = np.ma.masked_invalid(by_view).mean(axis=0).filled(np.inf)
            order = np.argsort(distances, kind="stable")[:count]
            found.append(order[np.isfinite(distances[order])])
        return found


def _masked(places: list[np.ndarray], pictures: Features) -> tuple[np.ndarray, ...]:
    """Scaling puts a missing view at the centre, where it would be near to every picture."""
    firsts = (next(pictures.where(feature_group=name).parts())[:, :1] for name in feature_groups(pictures.blocks))
    return tuple(np.where(np.isnan(first), np.nan, own) for first, own in zip(firsts, places, strict=True))
