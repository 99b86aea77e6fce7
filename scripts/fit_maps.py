"""Fits the linear maps from the default encoders' vectors that come with dermprobe, all to MILK10k.

    python scripts/fit_maps.py MILK10K_FOLDER [--cache DIR]

- Concept estimates. It prints their rank correlation with the shipped scores on held-out lesions.
- Scores for MILK10k's classes and its commoner diagnoses.
- Fingerprints, by which the pictures that those scores were fitted on are recognised.

It rewrites their files in features/resources. Saved models rest on the released ones, so new maps need new names.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy.special import logit
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dermprobe.baselines.commands.settings import USUAL
from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.concepts import estimates
from dermprobe.features.data import loading
from dermprobe.features.data.copies.likeness import NEAR
from dermprobe.features.data.layouts.milk10k import CREDIT
from dermprobe.features.data.reading.request import Request
from dermprobe.features.encoders.maps import LinearMap
from dermprobe.features.matrix import build
from dermprobe.features.matrix.columns import part_weights
from dermprobe.features.transfer.recognition import FINGERPRINTS, nearest_known
from dermprobe.features.transfer.scores import DIAGNOSES

CONCEPT_PENALTY, DIAGNOSIS_PENALTY = 0.8, 2
FEWEST_PICTURES = 30
COMPONENTS = 384
# In standard deviations, the slope that one byte reaches.
REACH = 5


@dataclass(frozen=True)
class Inputs:
    """Every picture's vectors side by side, `scaled` as a head scales them: less their `mean`, times `factor`."""

    embedded: build.Embedded
    widths: dict[str, int]
    mean: np.ndarray
    factor: np.ndarray
    scaled: np.ndarray

    @classmethod
    def of(cls, embedded: build.Embedded) -> "Inputs":
        parts, shares = {}, []
        for name, own in embedded.vectors.items():
            for part, weight in part_weights(own).items():
                parts[f"{name}/{part}"], width = own[part], own[part].shape[1]
                shares += [weight / width / len(embedded.vectors)] * width
        values = np.hstack(list(parts.values()))
        mean, factor = values.mean(axis=0), np.sqrt(shares, dtype=np.float32) / values.std(axis=0)
        widths = {name: part.shape[1] for name, part in parts.items()}
        return cls(embedded, widths, mean, factor, (values - mean) * factor)

    def write(self, linear: LinearMap, slopes: np.ndarray, bias: np.ndarray, more: Arrays, **notes: object) -> None:
        """`slopes` are for the raw vectors, and `bias` is the value at their mean."""
        pieces = np.split(slopes, np.cumsum(list(self.widths.values()))[:-1])
        tensors = dict(zip(self.widths, pieces, strict=True)) | more
        tensors["bias"] = (bias - self.mean @ slopes).astype(np.float32)
        notes["weights"] = [target.recipe["weights"][0] for target in self.embedded.targets.values()]
        notes |= {"credit": f"Fitted to {CREDIT}", "licence": "CC BY-NC 4.0"}
        texts = {name: json.dumps(note) for name, note in notes.items()}
        arrays = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
        linear.path.write_bytes(safetensors.numpy.save(arrays, texts))

    def write_ridge(self, linear: LinearMap, ridge: Ridge, **notes: object) -> None:
        self.write(linear, (ridge.coef_ * self.factor).T.astype(np.float32), ridge.intercept_, {}, **notes)


def fit_concepts(inputs: Inputs) -> None:
    cohort, scores = inputs.embedded.cohort, inputs.embedded.scores
    targets, ridge = logit(scores.to_numpy().clip(1e-4, 1 - 1e-4)).astype(np.float32), Ridge(CONCEPT_PENALTY)
    held_out = cross_val_predict(ridge, inputs.scaled, targets, groups=cohort.images["lesion_id"], cv=GroupKFold(5))
    views = cohort.images["view"]
    correlations = {
        name: [spearmanr(*pair).statistic for pair in zip(held_out[rows].T, targets[rows].T, strict=True)]
        for name, rows in ({"all": views.notna()} | {view: views == view for view in cohort.views}).items()
    }
    print(pd.DataFrame(correlations, scores.columns).round(3).to_string())
    about = "Estimates of MONET's concept scores (Kim et al. 2024), not the scores themselves."
    inputs.write_ridge(estimates.MAPS[0], ridge.fit(inputs.scaled, targets), concepts=list(scores), about=about)


def fit_diagnoses(inputs: Inputs) -> None:
    cohort = inputs.embedded.cohort
    lesions = cohort.lesions.loc[cohort.images["lesion_id"]]
    subtypes = pd.get_dummies(lesions["label"] + ": " + lesions["subtype"])
    targets = pd.concat([pd.get_dummies(lesions["label"]), subtypes.loc[:, subtypes.sum() >= FEWEST_PICTURES]], axis=1)
    weights = lesions.groupby("label")["label"].transform("size").to_numpy(np.float32) ** -0.5
    ridge = Ridge(DIAGNOSIS_PENALTY).fit(inputs.scaled, targets.to_numpy(np.float32), weights / weights.mean())
    inputs.write_ridge(DIAGNOSES, ridge, diagnoses=list(targets))


def fit_fingerprints(inputs: Inputs) -> None:
    """Whitened components. Only directions count, so the slopes and the pictures are kept as bytes, with no scale."""
    _, spreads, axes = randomized_svd(inputs.scaled, COMPONENTS, n_iter=2, random_state=0)
    slopes = axes.T / spreads * inputs.factor[:, None]
    slopes = np.rint(slopes * 127 / (REACH * slopes.std())).clip(-127, 127).astype(np.int8)
    points = inputs.scaled / inputs.factor @ slopes.astype(np.float32)
    pictures = np.rint(127 * normalize(points, "max")).astype(np.int8)
    known = normalize(pictures.astype(np.float32))
    usual = nearest_known(known, known)[1][:, 1:][:, NEAR.ranks].mean(axis=1)  # The nearest is the picture itself.
    inputs.write(FINGERPRINTS, slopes, np.zeros(COMPONENTS), {"pictures": pictures, "usual": usual})


def main(folder: Path, cache: Path) -> None:
    cohort = loading.load(folder, Request(), cache)
    cohort = cohort.without_lesions(cohort.lesions.index[cohort.lesions["test"]], "a test lesion")
    inputs = Inputs.of(build.embed(cohort, build.Recipe(USUAL, build.SHIPPED), Store(cache)))
    for fit in (fit_concepts, fit_diagnoses, fit_fingerprints):
        fit(inputs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    main(**vars(parser.parse_args()))
