"""Embeds what the store lacks."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from features import images
from features.encoders import Encoder
from features.jobs import Hardware, Probe, Target, target_for
from features.progress import progress_bar
from features.store import Arrays, Store, sha256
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
        if (reason := images.fault_in(Path(path))) is None:
            return None
        reasons[digest] = reason
    return reasons


def embed_prompts(texts: Collection[str], encoder: Encoder, store: Store) -> dict[str, np.ndarray]:
    """Each text's vector from a CLIP model's text tower."""
    target = target_for(encoder, store, Hardware(exact=True), kind="text")
    by_digest = {sha256(text.encode()): text for text in sorted(texts)}
    if lacking := target.shelf.lacking(by_digest):
        pending = {digest: text for digest, text in by_digest.items() if digest in lacking}
        with progress_bar("Embedding prompts", len(pending), "prompts") as advance:
            for count in in_worker("prompts", "embed", target, pending):
                advance(count)
    return {by_digest[digest]: parts["output"] for digest, parts in target.shelf.get(by_digest).items()}


def trace_evidence(probes: dict[Encoder, list[Probe]], store: Store, hardware: Hardware) -> dict[str, Arrays]:
    """By each probe's key: its `grid` of one term for each patch, and the `box` that the grid covers, in fractions."""
    wanted = [
        (target_for(encoder, store, hardware, kind="map"), {probe.key: probe for probe in own})
        for encoder, own in probes.items()
    ]
    jobs = [
        (target, [own[key] for key in sorted(lacking)])
        for target, own in wanted
        if (lacking := target.shelf.lacking(own))
    ]
    if jobs:
        with progress_bar("Mapping evidence", sum(len(own) for _, own in jobs), "maps") as advance:
            for count in in_worker("evidence", "trace", jobs, hardware):
                advance(count)
    return {key: arrays for target, own in wanted for key, arrays in target.shelf.get(own).items()}
