"""The one data model: lesions, their images, and what was left out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate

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
class Source:
    """Where something was read from, and the flag that says otherwise."""

    what: str
    where: str
    flag: str = ""


@dataclass(frozen=True)
class Cohort:
    """Lesions and images, each sorted by id so that nothing downstream depends on a file's row order.

    lesions: indexed by `lesion_id`, with the `group` that folds keep whole, `patient` (missing if unknown),
        `diagnosis`, its class as `label` (missing if unknown), `test`, `fold` (the user's own), `hospital`, and
        `has_id`, which is false where a lesion is only named after its picture. A layout may add `subtype`, a finer
        diagnosis.
    images: `image`, `lesion_id`, `view`, `path` (missing if not found), then any shipped concept scores, and
        other models' predictions as `score:<column>`.
    metadata: the allow-listed facts, per lesion; each column holds floats or text.
    subgroups: text per lesion, by which results are broken down.
    impressions: clinicians' ranked guesses per lesion, as classes. A comparator, never a feature.
    classes: with two, the second is the positive one.
    covered: the diagnoses, in lower case, that each of the data set's tasks covers.
    group_column: the column that `--group` names, if it holds something wider than patients.
    traits: by kind, numbers for each lesion that tell where its pictures came from. Never a feature.
    cautions: what reading showed that may make the results wrong, by the name of the check that it fails.
    copies: the pairs of pictures that joined two groups: each one's `lesion_id`, `image` and `path`, the same with
        `_other`, and their `likeness`. Edited copies are among them only if `searched_for_copies`.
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
    sources: tuple[Source, ...] = ()
    cautions: Mapping[str, str] = field(default_factory=dict)
    group_column: str = ""
    copies: pd.DataFrame = field(default_factory=pd.DataFrame)
    searched_for_copies: bool = False
    traits: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    files_found: int = 0
    credit: str = ""
    synthetic: bool = False

    @property
    def views(self) -> list[str]:
        return sorted(self.images["view"].unique())

    @property
    def grouped_by(self) -> str:
        """What folds are known to keep whole."""
        known = self.lesions["patient"][~self.lesions["test"]].notna()
        if self.group_column or (known.any() and not known.all()):
            return "group"
        return "patient" if known.any() else "lesion"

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
                f"{self.name} has the views {abbreviate(self.views)}, but the model knows {abbreviate(views)}. "
                "Give --view the column that tells them apart, or the one view that all the images show."
            )
        noted = self.noting("images", "a view that training did not have", self.images["image"][~known])
        return replace(noted, images=self.images[known].reset_index(drop=True))
