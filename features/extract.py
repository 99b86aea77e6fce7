"""Embeds what the store lacks."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from features import images
from features.encoders import Encoder
from features.jobs import Hardware, Target, target_for
from features.progress import progress_bar
from features.store import Store
from features.worker import in_worker


@dataclass
class Extraction:
    """Where each encoder's vectors now lie, how many images were embedded, and why any digest could not be."""

    targets: list[Target]
    embedded: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)


def extract(paths: dict[str, str], encoders: list[Encoder], store: Store, hardware: Hardware) -> Extraction:
    """`paths` gives a file for each image digest."""
    targets = [target_for(encoder, store, hardware) for encoder in encoders]
    by_shelf = {target.shelf: target for target in targets}
    needy = [replace(target, lacking=target.shelf.lacking(paths)) for target in by_shelf.values()]
    needy = [target for target in needy if target.lacking]
    pending = {digest: paths[digest] for digest in sorted(frozenset().union(*(target.lacking for target in needy)))}
    unreadable = _reasons_if_all_unreadable(pending)
    if unreadable is None:
        unreadable = {}
        with progress_bar("Embedding", len(pending), "images") as advance:
            for count, failures in in_worker("embedding", "embed", needy, pending, hardware):
                unreadable |= failures
                advance(count)
    return Extraction(targets, len(pending) - len(unreadable), unreadable)


def _reasons_if_all_unreadable(paths: dict[str, str]) -> dict[str, str] | None:
    """A damaged image is never cached. Seeing that only such images are left saves loading the models again."""
    reasons = {}
    for digest, path in paths.items():
        try:
            images.decode(Path(path).read_bytes())
        except images.UnreadableImage as error:
            reasons[digest] = str(error)
        else:
            return None
    return reasons
