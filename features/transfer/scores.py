"""Each picture's scores for MILK10k's diagnoses. They were fitted to its labels, so its own lesions never get them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dermprobe.features.cache.store import Arrays
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.encoders.maps import RESOURCES, LinearMap
from dermprobe.features.transfer.recognition import recognised

DIAGNOSES = LinearMap(RESOURCES / "milk10k_diagnoses.safetensors")
# Past this share of the training or the test lesions, those that are not recognised may be edited copies too.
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
            f"The MILK10k scores are withheld from {count}, whose pictures may be those that they were fitted on."
            if self.recognised
            else "No picture is among those that the MILK10k scores were fitted on."
        )


def transfer_scores(cohort: Cohort, vectors: Mapping[str, Arrays]) -> Transfer:
    """One recognised picture stands for its whole lesion, and for the copies of it. It uses no label."""
    owners, lesions = cohort.images["lesion_id"], cohort.lesions
    known = set(owners[recognised(vectors)])
    pairs = cohort.copies.reindex(columns=["lesion_id", "lesion_id_other"])
    is_known = lesions.index.isin(known.union(*pairs[pairs.isin(known).any(axis=1)].to_numpy()))
    is_test = lesions["test"].to_numpy()
    if _is_from_milk10k(is_known[~is_test]):
        return Transfer(None, tuple(lesions.index[is_known]))
    withheld = lesions.index[is_known | (is_test & _is_from_milk10k(is_known[is_test]))]
    return Transfer(np.where(owners.isin(withheld).to_numpy()[:, None], np.nan, DIAGNOSES(vectors)), tuple(withheld))


def _is_from_milk10k(is_known: np.ndarray) -> bool:
    return bool(is_known.sum() > MOST_RECOGNISED * len(is_known))
