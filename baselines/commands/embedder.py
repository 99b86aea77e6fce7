"""A scikit-learn transformer from image files to cached vectors, for a user's own Pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from dermprobe.baselines.commands.settings import settings_for
from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.inspection import digest_of_picture, paths_by_digest
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.extract import extract
from dermprobe.features.encoders.jobs import Hardware


class Embedder(TransformerMixin, BaseEstimator):
    """X holds paths: a list, or one column for each view. A blank gives NaN. It learns nothing, so it cannot leak."""

    def __init__(
        self, encoders: str | Sequence[str] | None = None, cache: str | Path = "cache", device: str = "auto"
    ) -> None:
        self.encoders = encoders
        self.cache = cache
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        settings = settings_for("embed", self.get_params())
        store, table = Store(settings.cache), np.asarray(X, dtype=object).reshape(len(X), -1)
        paths = pd.Series(table.ravel()).map(str, na_action="ignore").astype("str").replace("", np.nan)
        if absent := [path for path in paths.dropna() if not Path(path).is_file()]:
            raise InputError(f"These images do not exist: {abbreviate(absent)}.")
        digests = paths.map(lambda path: digest_of_picture(path, store), na_action="ignore").astype("str")
        images = pd.DataFrame({"digest": digests, "path": paths})
        encoders = [catalogue.parse(name) for name in settings.encoder_names]
        extraction = extract(images, encoders, store, Hardware(settings.device))
        files = paths_by_digest(images)
        if extraction.unreadable:
            named = (f"{files[digest]} ({why})" for digest, why in extraction.unreadable.items())
            raise InputError(f"These images cannot be read: {abbreviate(named)}.")
        parts = [part for own in extraction.vectors for part in own.values()]
        return np.hstack(parts).reshape(len(table), -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
