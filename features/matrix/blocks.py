"""Feature blocks: named runs of columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dermprobe.features.data.cohort import UNNAMED_VIEW

EMBEDDING, CONCEPT, METADATA, TRANSFER = "embedding", "concept", "metadata", "transfer"
TRANSFERRED = "MILK10k scores"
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
    def feature_group(self) -> str:
        """What an explanation calls this block. All the embeddings of one view are one feature group."""
        view = "" if self.view == UNNAMED_VIEW else self.view
        if self.kind == EMBEDDING:
            return f"{view} picture".strip()
        if self.kind == TRANSFER:
            return TRANSFERRED
        # A user's column may have any name, so the brackets keep it apart from a picture and from a concept.
        words = self.name.replace("_", " ")
        if self.kind == METADATA:
            return f"{words} (metadata)" if words.rpartition(" ")[2] == "picture" else words
        details = ", ".join(filter(None, (view, "estimate" if self.source == "estimated" else "")))
        return f"{SHORT_NAMES.get(self.name, words)} ({details or CONCEPT})"


def spans(blocks: Iterable[Block]) -> Iterator[tuple[Block, slice]]:
    start = 0
    for block in blocks:
        yield block, slice(start, start + block.width)
        start += block.width


def group_spans(blocks: Sequence[Block]) -> list[slice]:
    return list(feature_groups(blocks).values())


def feature_groups(blocks: Sequence[Block]) -> dict[str, slice]:
    """Each feature group's columns. A feature group's blocks lie side by side."""
    columns: dict[str, slice] = {}
    for block, span in spans(blocks):
        columns[block.feature_group] = slice(columns.get(block.feature_group, span).start, span.stop)
    return columns
