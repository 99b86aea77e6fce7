"""Fills blocks with one row for each lesion: from metadata, concept scores and the images' vectors."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dermprobe.features.cache.store import Arrays
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.assemble import as_text
from dermprobe.features.data.tables.parse import plain
from dermprobe.features.encoders.catalogue import POOL_WEIGHTS
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA, TRANSFER, Block
from dermprobe.features.matrix.features import Filled

MAX_LEVELS = 100


def metadata_blocks(cohort: Cohort) -> list[Block]:
    blocks = []
    for name, column in cohort.metadata[~cohort.lesions["test"]].items():
        levels = () if column.dtype == float else tuple(sorted(column.dropna().unique()))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"Column '{name}' has {len(levels)} different values, over the limit of {MAX_LEVELS}. "
                "It looks like an id or free text: group its values, or leave it out of --metadata."
            )
        if column.notna().any():
            blocks.append(Block(METADATA, str(name), len(levels) or 1, levels=levels))
    return blocks


def metadata_values(cohort: Cohort, block: Block) -> np.ndarray:
    """A category that training did not have counts as missing."""
    column = cohort.metadata[block.name] if block.name in cohort.metadata else pd.Series(np.nan, cohort.lesions.index)
    if block.levels:
        hot = _as_levels(as_text(column), block.levels).fillna("").to_numpy()[:, None] == np.array(block.levels)
        return np.where(hot.any(axis=1, keepdims=True), hot, np.nan)
    numbers = pd.to_numeric(column, errors="coerce")
    if len(words := column[numbers.isna()].dropna().unique()):
        raise InputError(f"Column '{block.name}' held numbers in training, but here it has {abbreviate(words)}.")
    return numbers.to_numpy(float)[:, None]


def _as_levels(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    """In training's spelling."""
    meanings = plain(pd.concat([pd.Series(levels, dtype="str"), column], ignore_index=True))
    level_of = dict(zip(meanings, levels, strict=False))
    return column.where(column.isin(levels), meanings[len(levels) :].map(level_of).to_numpy())


def per_lesion(cohort: Cohort, view: str, per_image: np.ndarray) -> np.ndarray:
    """The mean over each lesion's images of one view. `per_image` has a row for each row of `cohort.images`."""
    rows = np.flatnonzero((cohort.images["view"] == view).to_numpy() & ~np.isnan(per_image[:, 0]))
    owners = cohort.lesions.index.get_indexer(cohort.images["lesion_id"])[rows]
    counts = np.bincount(owners, minlength=len(cohort.lesions))
    sums = csr_array((np.ones(len(rows), per_image.dtype), (owners, rows)), (len(counts), len(per_image))) @ per_image
    sums /= np.where(counts, counts, np.nan).astype(sums.dtype)[:, None]
    return sums


def part_weights(parts: Arrays) -> dict[str, float]:
    """Each encoder weighs the same in each view, however many parts it has."""
    weights = {part: POOL_WEIGHTS[part.partition(".")[0]] for part in sorted(parts)}
    return {part: weight / sum(weights.values()) for part, weight in weights.items()}


def embedding_blocks(cohort: Cohort, encoder: str, parts: Arrays) -> Iterator[Filled]:
    """Empties `parts` as it goes, so that the vectors are not held twice."""
    for part, weight in part_weights(parts).items():
        vectors = parts.pop(part)
        for view in cohort.views:
            block = Block(EMBEDDING, part, vectors.shape[1], view, encoder, weight)
            yield block, per_lesion(cohort, view, vectors)


def concept_blocks(cohort: Cohort, source: str, scores: pd.DataFrame) -> list[Filled]:
    """Scores enter as logits, which is the scale that MONET computes them on."""
    clipped = scores.to_numpy(float).clip(1e-4, 1 - 1e-4)
    logits = np.log(clipped / (1 - clipped))
    return [
        (Block(CONCEPT, str(name), view=view, source=source), per_lesion(cohort, view, logits[:, [column]]))
        for view in cohort.views
        for column, name in enumerate(scores)
    ]


def transfer_blocks(cohort: Cohort, scores: np.ndarray) -> list[Filled]:
    return [
        (Block(TRANSFER, "diagnoses", scores.shape[1], view, "MILK10k"), per_lesion(cohort, view, scores))
        for view in cohort.views
    ]
