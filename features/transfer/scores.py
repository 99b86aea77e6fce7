"""Each picture's scores for MILK10k's diagnoses. They were fitted to its labels, so its own lesions never get them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dermprobe.features.cache.store import Arrays
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.encoders.maps import RESOURCES, LinearMap
from dermprobe.features.transfer.recognition import recognised

DIAGNOSES = LinearMap(RESOURCES / "milk10k_diagnoses.safetensors")
# Past this share of the training lesions the data comes from MILK10k, and those not recognised may be edited copies.
MOST_RECOGNISED = 1 / 3


@dataclass(frozen=True)
class Transfer:
    """`scores` has a row for each image, NaN for the `recognised` lesions'. It is None if no lesion may have them."""

    scores: np.ndarray | None
    recognised: tuple[str, ...]

    @property
    def note(self) -> str:
        count = f"{len(self.recognised):,} lesion{'s' * (len(self.recognised) != 1)}"
        if self.scores is None:
            return f"The MILK10k scores are not used: {count} have pictures like those that they were fitted on."
        return (
            f"The MILK10k scores are withheld from {count}, whose pictures are like those that they were fitted on."
            if self.recognised
            else "No picture is among those that the MILK10k scores were fitted on."
        )


def transfer_scores(cohort: Cohort, vectors: Mapping[str, Arrays]) -> Transfer:
    """One recognised picture stands for its whole lesion. It uses no label."""
    owners, lesions = cohort.images["lesion_id"], cohort.lesions
    is_known = lesions.index.isin(owners[recognised(vectors)])
    known, is_training = tuple(lesions.index[is_known]), ~lesions["test"].to_numpy()
    if is_known[is_training].sum() > MOST_RECOGNISED * is_training.sum():
        return Transfer(None, known)
    return Transfer(np.where(owners.isin(known).to_numpy()[:, None], np.nan, DIAGNOSES(vectors)), known)
