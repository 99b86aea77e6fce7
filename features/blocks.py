"""Feature blocks: one row per lesion, in named runs of columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.cohort import UNNAMED_VIEW, Cohort
from features.datasets.assemble import as_text
from features.encoders import POOL_WEIGHTS
from features.errors import InputError, few
from features.store import Arrays

EMBEDDING, CONCEPT, METADATA = "embedding", "concept", "metadata"
MAX_LEVELS = 100
# MILK10k names a concept by all of its terms, which is too long for a figure.
SHORT_NAMES = {
    "ulceration_crust": "ulceration or crust",
    "vasculature_vessels": "vessels",
    "gel_water_drop_fluid_dermoscopy_liquid": "gel or fluid",
    "skin_markings_pen_ink_purple_pen": "skin markings",
}


@dataclass(frozen=True)
class Block:
    """`source` is the encoder, or where concept scores came from. `weight` is relative to blocks of the same kind.
    A block with `levels` is one-hot."""

    kind: str
    name: str
    width: int = 1
    view: str = ""
    source: str = ""
    weight: float = 1.0
    levels: tuple[str, ...] = ()

    @property
    def player(self) -> str:
        """What an explanation calls this block. All the embeddings of one view are one player."""
        view = "" if self.view == UNNAMED_VIEW else self.view
        if self.kind == EMBEDDING:
            return f"{view} picture".strip()
        details = ", ".join(filter(None, (view, "estimate" if self.source == "estimated" else "")))
        return SHORT_NAMES.get(self.name, self.name.replace("_", " ")) + (f" ({details})" if details else "")


Filled = tuple[Block, np.ndarray]


def spans(blocks: Iterable[Block]) -> Iterator[tuple[Block, slice]]:
    start = 0
    for block in blocks:
        yield block, slice(start, start + block.width)
        start += block.width


def players(blocks: Sequence[Block]) -> dict[str, slice]:
    """Each player's columns. A player's blocks lie side by side."""
    columns: dict[str, slice] = {}
    for block, span in spans(blocks):
        columns[block.player] = slice(columns.get(block.player, span).start, span.stop)
    return columns


@dataclass(frozen=True)
class Features:
    """`values` is float32, with NaN for what a lesion lacks."""

    values: np.ndarray
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, filled: list[Filled], rows: int) -> "Features":
        """Empties `filled` as it copies, so that the features are not held twice."""
        filled.sort(key=lambda pair: (pair[0].kind != EMBEDDING, pair[0].kind, pair[0].view))
        blocks = tuple(block for block, _ in filled)
        values = np.empty((rows, sum(block.width for block in blocks)), np.float32)
        for _, span in spans(blocks):
            values[:, span] = filled.pop(0)[1]
        return cls(values, blocks)

    def take(self, blocks: Sequence[Block], rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These blocks' columns, in the order given. A block that is not here is all missing."""
        here = dict(spans(self.blocks))
        shape = (len(self.values[rows, :0]), sum(block.width for block in blocks))
        taken = np.empty(shape, np.float32)
        for block, span in spans(blocks):
            taken[:, span] = self.values[:, here[block]][rows] if block in here else np.nan
        return taken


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
        hot = as_text(column).fillna("").to_numpy()[:, None] == np.array(block.levels)
        return np.where(hot.any(axis=1, keepdims=True), hot, np.nan)
    numbers = pd.to_numeric(column, errors="coerce")
    if len(words := column[numbers.isna()].dropna().unique()):
        raise InputError(f"Column '{block.name}' held numbers in training, but here it has {few(words)}.")
    return numbers.to_numpy(float)[:, None]


def per_lesion(cohort: Cohort, view: str, per_image: np.ndarray) -> np.ndarray:
    """The mean over each lesion's images of one view. `per_image` has a row for each row of `cohort.images`."""
    rows = np.flatnonzero((cohort.images["view"] == view).to_numpy() & ~np.isnan(per_image[:, 0]))
    owners = cohort.lesions.index.get_indexer(cohort.images["lesion_id"])[rows]
    means = np.full((len(cohort.lesions), per_image.shape[1]), np.nan, np.float32)
    lesions, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    if len(rows) == len(lesions):
        means[lesions] = per_image[rows]
    else:
        means[lesions] = np.add.reduceat(per_image[rows], starts) / counts[:, None]
    return means


def embedding_blocks(cohort: Cohort, encoder: str, parts: Arrays) -> list[Filled]:
    """Each encoder weighs the same in each view, however many parts it has."""
    weights = {part: POOL_WEIGHTS[part.partition(".")[0]] for part in sorted(parts)}
    return [
        (
            Block(EMBEDDING, part, parts[part].shape[1], view, encoder, weight / sum(weights.values())),
            per_lesion(cohort, view, parts[part]),
        )
        for view in cohort.views
        for part, weight in weights.items()
    ]


def concept_blocks(cohort: Cohort, source: str, scores: pd.DataFrame) -> list[Filled]:
    """Scores enter as logits, which is the scale that MONET computes them on."""
    clipped = scores.to_numpy(float).clip(1e-4, 1 - 1e-4)
    logits = np.log(clipped / (1 - clipped))
    return [
        (Block(CONCEPT, str(name), view=view, source=source), per_lesion(cohort, view, logits[:, [column]]))
        for view in cohort.views
        for column, name in enumerate(scores)
    ]
