"""Fits the built-in concept estimates to the MONET scores that come with MILK10k.

    python scripts/fit_concept_estimates.py MILK10K_FOLDER [--cache DIR]

It prints each estimate's rank correlation with the shipped score on held-out lesions, then fits on all the lesions and
rewrites features/data/concept_estimates.safetensors. Run it whenever the default encoders or their pooling change.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy.special import logit
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dermprobe.features.cache.store import Store
from dermprobe.features.concepts import estimates
from dermprobe.features.data import loading
from dermprobe.features.data.layouts.milk10k import CREDIT
from dermprobe.features.data.reading.request import Request
from dermprobe.features.matrix import build

PENALTY = 5000


def main(folder: Path, cache: Path) -> None:
    recipe = build.Recipe(estimates.ESTIMATED_FROM, build.SHIPPED)
    embedded = build.embed(loading.load(folder, Request(), cache), recipe, Store(cache))
    parts = {f"{name}/{part}": values for name, own in embedded.vectors.items() for part, values in own.items()}
    inputs, images = np.hstack(list(parts.values())), embedded.cohort.images
    targets = logit(embedded.scores.to_numpy().clip(1e-4, 1 - 1e-4)).astype(np.float32)
    model = make_pipeline(StandardScaler(), Ridge(PENALTY))

    held_out = cross_val_predict(model, inputs, targets, groups=images["lesion_id"], cv=GroupKFold(5))
    subsets = {"all": images["view"].notna()} | {view: images["view"] == view for view in embedded.cohort.views}
    correlations = {
        name: [
            spearmanr(ours, theirs).statistic for ours, theirs in zip(held_out[rows].T, targets[rows].T, strict=True)
        ]
        for name, rows in subsets.items()
    }
    print(pd.DataFrame(correlations, embedded.scores.columns).round(3).to_string())

    scaler, ridge = model.fit(inputs, targets)
    slopes = ridge.coef_.T / scaler.scale_[:, None]
    pieces = np.split(slopes, np.cumsum([values.shape[1] for values in parts.values()])[:-1])
    tensors = dict(zip(parts, pieces, strict=True)) | {"bias": ridge.intercept_ - scaler.mean_ @ slopes}
    notes = {
        "concepts": json.dumps(list(embedded.scores.columns)),
        "weights": json.dumps([target.recipe["weights"][0] for target in embedded.targets.values()]),
        "about": "Estimates of MONET's concept scores (Kim et al. 2024), not the scores themselves.",
        "credit": f"Fitted to the images and scores of {CREDIT}",
        "licence": "CC BY-NC 4.0",
    }
    tensors = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    estimates.ESTIMATES.write_bytes(safetensors.numpy.save(tensors, notes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    main(**vars(parser.parse_args()))
