"""One model fitted on one fold, and how its result is cached."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
from sklearn.base import clone

from dermprobe.baselines.models.ensembles import Ensemble, GeometricMean
from dermprobe.baselines.models.head import Head
from dermprobe.baselines.models.logistic import LogisticHead
from dermprobe.baselines.models.saving import dump_estimator
from dermprobe.features.common.checksums import read_with_checksum, write_with_checksum
from dermprobe.features.matrix.features import Features


@dataclass(frozen=True)
class Fold:
    """All that a fit may know: the labels of the held-out rows are not here.

    `labels` count through `classes`, which are those that the training rows have."""

    training: np.ndarray
    held_out: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    classes: np.ndarray
    subtypes: np.ndarray


@dataclass(frozen=True)
class Fit:
    """`arrays` always has `inner`, the training rows' own held-out logits, and `logits`, for the held-out rows.

    It may have `shap` and `base`; a linear head's `slopes` and `mean`; an ensemble's `weights`; and the `saved` model.
    """

    arrays: dict[str, np.ndarray]
    tuned: dict[str, float] = field(default_factory=dict)
    at_edge: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        notes = np.frombuffer(json.dumps([self.tuned, self.at_edge]).encode(), np.uint8)
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        write_with_checksum(path, safetensors.numpy.save(arrays | {"notes": notes}))

    @classmethod
    def read(cls, path: Path) -> "Fit | None":
        if (content := read_with_checksum(path)) is None:
            return None
        arrays = safetensors.numpy.load(content)
        return cls(arrays, *json.loads(arrays.pop("notes").tobytes()))


def fit_head(head: Head, features: Features, fold: Fold, explain: bool, save: bool) -> Fit:
    head = clone(head).fit(features[fold.training], fold.labels, fold.groups, fold.subtypes)
    held_out = features[fold.held_out]
    if save:
        head.compact(features[fold.training])
    arrays = {"inner": head.held_out_, "logits": head.logits(held_out) if len(held_out) else head.held_out_[:0]}
    if explain:
        values, arrays["base"] = head.explain(held_out)
        arrays["shap"] = values.astype(np.float32)
    if isinstance(head, LogisticHead):
        arrays |= {"slopes": head.slopes().astype(np.float32), "mean": head.scaler_.mean_.astype(np.float32)}
    return _finished(head, arrays, save)


def fit_ensemble(ensemble: Ensemble, members: dict[str, np.ndarray], fold: Fold, save: bool) -> Fit:
    """`members` has the members' arrays, stacked along the axis before the classes."""
    ensemble = clone(ensemble).fit(members["inner"], fold.labels, fold.groups)
    logits = ensemble.logits(members["logits"]) if len(fold.held_out) else ensemble.held_out_[:0]
    arrays = {"inner": ensemble.held_out_, "logits": logits}
    if "shap" in members:
        values, arrays["base"] = ensemble.explain(members["shap"], members["base"])
        arrays["shap"] = values.astype(np.float32)
    if isinstance(ensemble, GeometricMean):
        arrays["weights"] = ensemble.weights_
    return _finished(ensemble, arrays, save)


def _finished(model: Head | Ensemble, arrays: dict[str, np.ndarray], save: bool) -> Fit:
    if save:
        del model.held_out_
        arrays["saved"] = np.frombuffer(dump_estimator(model), np.uint8)
    return Fit(arrays, model.tuned_, model.at_edge_)
