"""Explains a saved model's calls on new lesions."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from dermprobe.baselines.explain.cases import NEIGHBOURS, Case, Neighbour, Picture, pictures_by_lesion, waterfall
from dermprobe.baselines.explain.summary import Shap, as_log_odds, readable_inputs
from dermprobe.baselines.models.doubts import missing_inputs
from dermprobe.baselines.models.ensembles import Ensemble
from dermprobe.baselines.models.head import Head
from dermprobe.baselines.models.neighbours import Neighbours
from dermprobe.features.cache.store import Store
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.inspection import digest_of_picture
from dermprobe.features.matrix.blocks import feature_groups
from dermprobe.features.matrix.features import Features


def ensemble_shap(members: Sequence[Head], ensemble: Ensemble, features: Features) -> Shap:
    """On the scale of a run's SHAP values, with a column for each class that training had."""
    names, classes = list(feature_groups(features.blocks)), len(ensemble.classes_)
    values = np.zeros((len(features), len(names), len(members), classes))
    bases = np.zeros((len(members), classes))
    for position, head in enumerate(members):
        own = features.only(head.blocks or ())
        places = [names.index(name) for name in feature_groups(own.blocks)]
        values[:, places, position], bases[position] = head.explain(own)
    values, base = ensemble.explain(values, bases)
    return Shap(names, as_log_odds(values), np.tile(as_log_odds(base), (len(features), 1)))


def similar_lesions(
    space: Neighbours, training: pd.DataFrame, features: Features, store: Store
) -> list[list[Neighbour]]:
    """`training` has each lesion's `label` and pictures, in the order that `space` learned them."""
    labels = training.drop_duplicates("lesion_id").set_index("lesion_id")["label"]
    pictures = pictures_by_lesion(training)

    def neighbour(lesion: str) -> Neighbour:
        return lesion, labels[lesion], [own for own in pictures(lesion) if _is_at_hand(own, store)]

    return [list(map(neighbour, labels.index[rows])) for rows in space.nearest(features, NEIGHBOURS)]


def _is_at_hand(picture: Picture, store: Store) -> bool:
    """Another picture may since have taken the file's name."""
    with suppress(OSError):
        return Path(picture.path).is_file() and digest_of_picture(picture.path, store) == picture.digest
    return False


def new_cases(
    cohort: Cohort,
    features: Features,
    calls: pd.DataFrame,
    shap: Shap,
    classes: list[str],
    neighbours: list[list[Neighbour]],
) -> list[Case]:
    """`calls` has, by lesion, the `call`, its `probability` and why it is `unsure`. `classes` name `shap`'s columns."""
    pictures, gaps = pictures_by_lesion(cohort.images), missing_inputs(features)
    inputs = readable_inputs(features, np.arange(len(features))).reindex(columns=gaps.columns, fill_value="").mask(gaps)
    cases = []
    for row, (lesion, called, probability, unsure) in enumerate(calls.itertuples()):
        column = classes.index(called)
        steps = waterfall(pd.Series(shap.values[row, :, column], shap.feature_groups), inputs.iloc[row])
        explanation = pictures(lesion), shap.base[row, column], steps, neighbours[row]
        missing = tuple(gaps.columns[gaps.iloc[row]])
        cases.append(Case(row, lesion, "", called, probability, *explanation, unsure, missing))
    return cases
