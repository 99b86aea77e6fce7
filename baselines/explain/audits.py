"""MONET's two audits (Kim et al. 2024): what sets two groups of images apart, and where a model fails."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import binom, mannwhitneyu
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from dermprobe.baselines.evaluation.statistics.comparisons import holm
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS, effective_groups
from dermprobe.baselines.models.components import reduce_features
from dermprobe.baselines.models.fusion import BlockScaler
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.concepts.monet import Concept
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING
from dermprobe.features.matrix.features import Features

LEVEL = 0.05
SMALLEST_AUROC_GAP = 0.1
MOST_PER_GROUP = 3
LESIONS_PER_CLUSTER = 60
MOST_CLUSTERS = 30
COMPONENTS = 24


def concept_table(features: Features) -> pd.DataFrame:
    concepts = features.where(kind=CONCEPT)
    return pd.DataFrame(concepts.matrix(), columns=[block.feature_group for block in concepts.blocks])


def _differences(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """For each concept, the chance that a lesion of `first` scores above one of `second`.

    Both are indexed by group. The test takes one lesion from each, since a patient's lesions are alike."""
    rows = []
    for name in first:
        ours, theirs = first[name].dropna(), second[name].dropna()
        independent = [side[~side.index.duplicated()] for side in (ours, theirs)]
        if min(map(len, independent)) >= FEWEST_GROUPS:
            auroc = mannwhitneyu(ours, theirs, method="asymptotic").statistic / len(ours) / len(theirs)
            rows.append((name, auroc, mannwhitneyu(*independent, method="asymptotic").pvalue))
    table = pd.DataFrame(rows, columns=["concept", "auroc", "p"])
    return table.iloc[np.argsort(-np.abs(table["auroc"].to_numpy(float) - 0.5), kind="stable")]


def data_audit(
    features: Features, groups: pd.Series, labelled: LabelledLesions, vocabulary: Sequence[Concept]
) -> pd.DataFrame:
    """The concepts that most set each class apart from the others, and the test lesions from training."""
    concepts = concept_table(features).set_axis(groups)
    training = concepts.iloc[labelled.rows]
    labels = [1] if labelled.binary else np.unique(labelled.labels)
    contrasts = {
        labelled.classes[k]: _differences(training[labelled.labels == k], training[labelled.labels != k])
        for k in labels
    }
    contrasts["test lesions"] = _differences(concepts.iloc[np.setdiff1d(range(len(groups)), labelled.rows)], training)
    table = pd.concat(contrasts, names=["lesions", None]).reset_index(level=0)
    clear = (holm(table["p"].to_numpy(float)) < LEVEL) & (
        np.abs(table["auroc"].to_numpy(float) - 0.5) >= SMALLEST_AUROC_GAP
    )
    table = table[clear].drop(columns="p").reset_index(drop=True)
    marked = {concept.name for concept in vocabulary if concept.artefact}
    artefact = table["concept"].isin([block.feature_group for block in features.blocks if block.name in marked])
    table.insert(2, "kind", np.where(artefact, "artefact", "lesion"))
    table.insert(3, "direction", np.where(table["auroc"] > 0.5, "more", "less"))
    # An artefact may be a shortcut, so each clear one is listed however many stronger concepts there are.
    return table[artefact | (table.groupby("lesions").cumcount() < MOST_PER_GROUP)]


def picture_space(features: Features, rows: np.ndarray, seed: int) -> np.ndarray | None:
    """A few components of each view, in which near lesions look alike. It uses no label and feeds no model."""
    pictures = features.where(kind=EMBEDDING)[rows]
    if not pictures.blocks:
        return None
    return np.hstack([view.rows for view in reduce_features(pictures, BlockScaler().fit(pictures), COMPONENTS, seed)])


def model_audit(
    features: Features, space: np.ndarray, labelled: LabelledLesions, model: Predictions, seed: int
) -> pd.DataFrame:
    """Clusters of like lesions with more errors than chance allows, named against the nearest good one."""
    count = min(int(np.clip(len(space) // LESIONS_PER_CLUSTER, 2, MOST_CLUSTERS)), len(np.unique(space, axis=0)))
    clusters = KMeans(count, n_init=1, random_state=seed).fit(space)
    wrong = pd.Series(model.decisions.argmax(axis=1) != labelled.labels)
    errors = wrong.groupby(clusters.labels_).agg(["size", "mean"])
    # A patient's lesions tend to be missed together, so a cluster has only as many trials as groups.
    trials = pd.Series(labelled.groups).groupby(clusters.labels_).agg(effective_groups).astype(float).round()
    p_values = binom.sf((errors["mean"] * trials).round() - 1, trials, wrong.mean())
    bad = errors[(holm(p_values) < LEVEL) & (trials >= FEWEST_GROUPS)].sort_values("mean", ascending=False)
    good = errors.index[errors["mean"] <= wrong.mean()]
    concepts, rows = concept_table(features).iloc[labelled.rows].set_axis(labelled.groups), []
    for cluster, figures in bad.iterrows():
        centres = clusters.cluster_centers_
        nearest = good[pairwise_distances_argmin(centres[[cluster]], centres[good])[0]]
        members = clusters.labels_ == cluster
        strongest = _differences(concepts[members], concepts[clusters.labels_ == nearest]).head(MOST_PER_GROUP)
        named = [
            f"{'more' if auroc > 0.5 else 'less'} {concept}" for concept, auroc, p in strongest.to_numpy() if p < LEVEL
        ]
        shares = pd.Series(labelled.labels[members]).value_counts(normalize=True).head(2)
        classes = ", ".join(
            f"{labelled.classes[label]} {share:.0%}" for label, share in zip(shares.index, shares, strict=True)
        )
        rows.append(
            (
                "; ".join(named) or "no concept differs",
                classes,
                int(figures["size"]),
                figures["mean"],
                errors["mean"][nearest],
            )
        )
    return pd.DataFrame(rows, columns=["set apart by", "main classes", "lesions", "error rate", "nearest good cluster"])
