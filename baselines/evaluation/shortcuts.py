"""Could the label be read from where a picture came from? And how good is the model where it cannot be?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from dermprobe.baselines.evaluation.scoring import auroc_of, auroc_within
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.baselines.models.splits import splits_of
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.pictures.traits import BORDER, CAMERA, FORMAT

HOSPITAL = "hospital"
NAMES = {
    HOSPITAL: "the hospital",
    FORMAT: "the picture's size and format",
    CAMERA: "the camera",
    BORDER: "the picture's border",
}
AMONG = {
    HOSPITAL: "within one hospital",
    FORMAT: "among pictures of like size and format",
    CAMERA: "among pictures from like cameras",
    BORDER: "among pictures with like borders",
}
BINS = 5
TREES, FEWEST_IN_LEAF, ROWS_PER_TREE = 48, 3, 3000
# A shortcut is to blame if its own AUROC is this high, or if the model's falls this far without it.
NEARLY_GIVES, CLEAR_FALL = 0.85, 0.05
# Skin at the border shows age and sun damage, which is no shortcut. So a border must do well alone, and reach most of
# the model's lead over guessing.
TELLING_BORDER, SHARE_OF_MODEL = 0.82, 0.7


@dataclass(frozen=True)
class Shortcut:
    """AUROCs, as means over the classes if there are more than two: of the shortcut `alone`, of the model on all
    lesions, and of the model `within` sets of lesions that are alike in the shortcut."""

    kind: str
    alone: Estimate
    pooled: Estimate
    within: Estimate

    @property
    def name(self) -> str:
        return NAMES[self.kind]

    @property
    def among(self) -> str:
        return AMONG[self.kind]

    @property
    def inflates(self) -> bool:
        alone, low, _ = self.alone.interval()
        if not low > 0.5 or self.pooled.value <= 0.5:
            return False
        if self.kind == BORDER:
            return alone >= TELLING_BORDER and alone - 0.5 >= SHARE_OF_MODEL * (self.pooled.value - 0.5)
        fall, least_fall, _ = (self.pooled - self.within).interval()
        return alone >= NEARLY_GIVES or (fall >= CLEAR_FALL and least_fall > 0)


def find_shortcuts(cohort: Cohort, labelled: LabelledLesions, model: Predictions, counts: np.ndarray) -> list[Shortcut]:
    """For each that varies among the lesions. The hospital comes first, as the others often only stand for it."""
    hospitals = pd.factorize(cohort.lesions["hospital"][labelled.ids], sort=True)[0]
    inputs = {HOSPITAL: hospitals[:, None]} | {kind: own.loc[labelled.ids] for kind, own in cohort.traits.items()}
    pooled, found = auroc_of(model, labelled, counts), []
    for kind, values in inputs.items():
        values = np.nan_to_num(np.asarray(values, np.float32), nan=-1)
        if labelled.folds.max() > 0 and (values != values[0]).any():
            risks = _cross_validated(values, labelled)
            alone = Predictions(kind, "", risks, risks, kind="scores", refitted=True)
            strata = np.tile(hospitals[:, None], len(labelled.classes)) if kind == HOSPITAL else _bins(risks, labelled)
            within = auroc_within(model, labelled, strata, counts)
            found.append(Shortcut(kind, auroc_of(alone, labelled, counts), pooled, within))
    return found


def _cross_validated(values: np.ndarray, labelled: LabelledLesions) -> np.ndarray:
    """On the run's own folds. Trees take codes, sizes and colours alike, with no tuning."""
    risks = np.zeros((len(values), len(labelled.classes)))
    for train, rest in splits_of(labelled.folds):
        train = np.random.default_rng(0).permutation(train)[:ROWS_PER_TREE]
        forest = ExtraTreesClassifier(TREES, min_samples_leaf=FEWEST_IN_LEAF, max_features=0.5, random_state=0)
        forest.fit(values[train], labelled.labels[train])
        risks[np.ix_(rest, forest.classes_)] = forest.predict_proba(values[rest])
    return risks


def _bins(risks: np.ndarray, labelled: LabelledLesions) -> np.ndarray:
    """For each class, fifths of each fold by the shortcut's risk. Equal risks stay together."""
    ranks = pd.DataFrame(risks).groupby(labelled.folds).rank(pct=True).to_numpy()
    return np.ceil(BINS * ranks).astype(int)
