"""The one data model: lesions, their images, and what was left out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from features.cells import folded
from features.errors import InputError, few

UNNAMED_VIEW = "image"
SCORE = "score:"
DERMOSCOPIC = re.compile(r"(^|_)(?<!non_)(?<!no_)(derm|dscope|derm(at)?oscop[a-z]+)($|_|\d)")


def is_dermoscopic(view: str) -> bool:
    """A view keeps the user's own name, such as `dermoscopy_photo`."""
    return bool(DERMOSCOPIC.search(view))


@dataclass(frozen=True)
class Exclusion:
    """Something left out, and why. `reason` never holds an id, so that it can go into a shared report."""

    unit: str
    reason: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class Cohort:
    """Lesions and images, each sorted by id so that nothing downstream depends on a file's row order.

    lesions: indexed by `lesion_id`, with `group`, `diagnosis`, its class as `label` (missing if unknown), `test`, and
        `fold` (the user's own).
    images: `image`, `lesion_id`, `view`, `path` (missing if not found), then any shipped concept scores, and
        other models' predictions as `score:<column>`.
    metadata: the allow-listed facts, per lesion; each column holds floats or text.
    subgroups: text per lesion, by which results are broken down.
    impressions: clinicians' ranked guesses per lesion, as classes. A comparator, never a feature.
    classes: with two, the second is the positive one.
    covered: the diagnoses, in lower case, that each of the data set's tasks covers.
    """

    name: str
    task: str
    classes: tuple[str, ...]
    lesions: pd.DataFrame
    images: pd.DataFrame
    metadata: pd.DataFrame
    subgroups: pd.DataFrame
    impressions: pd.DataFrame = field(default_factory=pd.DataFrame)
    concepts: tuple[str, ...] = ()
    covered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    exclusions: tuple[Exclusion, ...] = ()
    grouped_by: str = "lesion"
    credit: str = ""
    synthetic: bool = False

    @property
    def views(self) -> list[str]:
        return sorted(self.images["view"].unique())

    @property
    def images_were_read(self) -> bool:
        return "digest" in self.images and bool(self.images["digest"].notna().any())

    def noting(self, unit: str, reason: str, names: Iterable[str]) -> "Cohort":
        listed = tuple(sorted(names))
        return replace(self, exclusions=(*self.exclusions, Exclusion(unit, reason, listed))) if listed else self

    def without_lesions(self, ids: Iterable[str], reason: str) -> "Cohort":
        gone = self.lesions.index.isin(list(ids))
        kept = self.lesions.index[~gone]
        return replace(
            self.noting("lesions", reason, self.lesions.index[gone]),
            lesions=self.lesions.loc[kept],
            images=self.images[self.images["lesion_id"].isin(kept)].reset_index(drop=True),
            metadata=self.metadata.loc[kept],
            subgroups=self.subgroups.loc[kept],
            impressions=self.impressions.reindex(kept),
        )

    def seen_as(self, views: list[str]) -> "Cohort":
        """This cohort with the views that a model was trained on."""
        if len(views) == len(self.views) == 1 and UNNAMED_VIEW in (views[0], self.views[0]):
            return replace(self, images=self.images.assign(view=views[0]))
        known = self.images["view"].isin(views)
        if not known.any():
            raise InputError(
                f"{self.name} has the views {few(self.views)}, but the model knows {few(views)}. "
                "Give --view the column that tells them apart, or the one view that all the images show."
            )
        noted = self.noting("images", "a view that training did not have", self.images["image"][~known])
        return replace(noted, images=self.images[known].reset_index(drop=True))

    def with_test(self, other: "Cohort") -> "Cohort":
        """This cohort, with every lesion of `other` as a test lesion."""
        other = other.seen_as(self.views)
        shared = self.lesions.index.intersection(other.lesions.index)
        if len(shared):
            raise InputError(
                f"The training and test data both have the lesions {few(shared)}. "
                "Remove them from one, or give different lesions different ids."
            )
        spelling = {name.casefold(): name for name in self.classes}
        labels = other.lesions["label"].str.casefold().map(spelling).astype("str")
        strange = other.lesions["label"][labels.isna()].dropna().unique()
        if len(strange):
            raise InputError(
                f"The test data has the classes {few(strange)}, which training lacks (it has {few(self.classes, 20)}). "
                "Rename them, or choose a --task that both share."
            )
        for name in self.metadata.columns.intersection(other.metadata.columns):
            ours, theirs = self.metadata[name], other.metadata[name].dropna()
            if len(theirs) and (ours.dtype == float) != (theirs.dtype == float):
                raise InputError(f"Column '{name}' holds numbers in only one of the training and test data.")
        known = dict(zip(folded(self.lesions["group"]), self.lesions["group"], strict=True))
        groups = folded(other.lesions["group"]).map(known).fillna(other.lesions["group"]).astype("str")
        facts = other.metadata.reindex(columns=self.metadata.columns).astype(self.metadata.dtypes)
        images = pd.concat([self.images, other.images.reindex(columns=self.images.columns)])
        return replace(
            self.noting(
                "columns", "absent from the test data", self.metadata.columns.difference(other.metadata.columns)
            ),
            lesions=pd.concat([self.lesions, other.lesions.assign(label=labels, group=groups, test=True)]).sort_index(),
            images=images.sort_values(["lesion_id", "view", "image"], ignore_index=True),
            metadata=pd.concat([self.metadata, facts]).sort_index(),
            subgroups=pd.concat([self.subgroups, other.subgroups.reindex(columns=self.subgroups.columns)]).sort_index(),
        )._noting_all(other.exclusions)

    def _noting_all(self, exclusions: tuple[Exclusion, ...]) -> "Cohort":
        return replace(self, exclusions=self.exclusions + exclusions)
