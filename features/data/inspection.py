"""Looks at the files behind a cohort: which are missing, which are identical, and what that means for the folds."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.copies.joining import known_copies, with_copies_joined
from dermprobe.features.data.pictures.images import picture_digest
from dermprobe.features.data.pictures.traits import picture_traits

TOLERATED_LOSS = 0.05
NOT_FOUND = "the file was not found"


def inspect_images(cohort: Cohort, store: Store, needs_images: bool) -> Cohort:
    """Adds each image's `digest` (missing where the file is) and joins the groups that share an image."""
    digests, faults = {}, {}
    for path in cohort.images["path"].dropna().unique():
        try:
            digests[path] = digest_of_picture(path, store)
        except PermissionError as error:
            if error.filename != path:
                raise
            faults[path] = "the file may not be read"
    images = cohort.images.assign(digest=cohort.images["path"].map(digests).astype("str"))
    cohort = with_copies_joined(replace(cohort, images=images), known_copies(images))
    if not needs_images:
        return cohort
    cohort = _without_absent_test_images(cohort)
    images = cohort.images
    return _lose(cohort, images["path"].map(faults).astype("str").mask(images["path"].isna(), NOT_FOUND))


def digest_of_picture(path: str, store: Store) -> str:
    with open(path, "rb") as file:
        return picture_digest(store.digest(path), file)


def with_traits(cohort: Cohort, store: Store) -> Cohort:
    """Each view's first picture stands for its lesion."""
    images, traits = cohort.images, {}
    first = ~images.duplicated(["lesion_id", "view"])
    for kind, values in picture_traits(images[first], store).items():
        by_picture = pd.DataFrame(values, pd.MultiIndex.from_frame(images.loc[first, ["lesion_id", "view"]]))
        traits[kind] = by_picture.unstack().reindex(cohort.lesions.index)
    return replace(cohort, traits=traits)


def paths_by_digest(images: pd.DataFrame) -> dict[str, str]:
    """One file for each distinct image that is there."""
    present = images.dropna(subset="digest")
    return dict(zip(present["digest"], present["path"], strict=True))


def without_unreadable(cohort: Cohort, reasons: Mapping[str, str]) -> Cohort:
    return _lose(cohort, cohort.images["digest"].map(reasons).astype("str"))


def _lose(cohort: Cohort, reasons: pd.Series) -> Cohort:
    """The lesions stay in, with whatever else is known of them."""
    for reason, names in cohort.images["image"].groupby(reasons.astype("str")):
        cohort = cohort.noting("images", str(reason), names)
    images = cohort.images
    return replace(cohort, images=images.assign(digest=images["digest"].mask(reasons.notna())))


def refuse_heavy_loss(cohort: Cohort) -> None:
    lost = cohort.images["image"][cohort.images["digest"].isna()]
    if len(lost) > TOLERATED_LOSS * len(cohort.images):
        reasons = {name: item.reason for item in cohort.exclusions for name in item.names}
        raise InputError(
            f"{len(lost)} of the {len(cohort.images)} images of {cohort.name} are missing or unreadable, "
            f"over the limit of {TOLERATED_LOSS:.0%}: {abbreviate((f'{name} ({reasons[name]})' for name in lost), 3)}. "
            "Put whole files under the table's folder, or remove their rows."
        )


def _without_absent_test_images(cohort: Cohort) -> Cohort:
    """Many users hold a challenge's test table without its images."""
    lesions, images = cohort.lesions, cohort.images
    unlabelled = lesions.index[lesions["test"] & lesions["label"].isna()]
    if len(unlabelled) == len(lesions) or images["path"][images["lesion_id"].isin(unlabelled)].notna().any():
        return cohort
    return cohort.without_lesions(unlabelled, "unlabelled, and none of the test images is present")
