"""A scikit-learn transformer from image files to cached vectors, for a user's own Pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from baselines.config import settings_for
from features import encoders
from features.build import per_image
from features.errors import InputError, few
from features.extract import extract
from features.jobs import Hardware
from features.store import Store
from features.survey import digest_of_picture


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
            raise InputError(f"These images do not exist: {few(absent)}.")
        digests = paths.map(lambda path: digest_of_picture(path, store), na_action="ignore").astype("str")
        files = dict(zip(digests.dropna(), paths.dropna(), strict=True))
        extraction = extract(
            files, [encoders.parse(name) for name in settings.encoder_names], store, Hardware(settings.device)
        )
        if extraction.unreadable:
            named = (f"{files[digest]} ({why})" for digest, why in extraction.unreadable.items())
            raise InputError(f"These images cannot be read: {few(named)}.")
        parts = [part for target in extraction.targets for part in per_image(target.shelf, digests).values()]
        return np.hstack(parts).reshape(len(table), -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
