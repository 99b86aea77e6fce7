"""Embeds what the store lacks."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from features import images
from features.checksums import sha256
from features.encoders import Encoder
from features.jobs import Hardware, Needs, Probe, Target, target_for
from features.parallel.encoders import encoder_pool, inference
from features.parallel.worker import Call
from features.progress import progress_bar
from features.store import Arrays, Store

SHARES_PER_WORKER = 4
LARGEST_SHARE = 16_384
FEWEST_FOR_SEVERAL_GPUS = 1000


@dataclass
class Extraction:
    """Where each encoder's vectors now lie, how many images were embedded, and why any digest could not be."""

    targets: list[Target]
    embedded: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)


def extract(paths: dict[str, str], encoders: list[Encoder], store: Store, hardware: Hardware) -> Extraction:
    """`paths` gives a file for each image digest."""
    targets = [target_for(encoder, store, hardware) for encoder in encoders]
    needs = [(target, target.shelf.lacking(paths)) for target in {own.shelf: own for own in targets}.values()]
    pending = {digest: paths[digest] for digest in sorted(frozenset().union(*(lacking for _, lacking in needs)))}
    unreadable = _reasons_if_all_unreadable(pending)
    if unreadable is None:
        unreadable = {}
        with (
            encoder_pool(store, hardware, several=len(pending) >= FEWEST_FOR_SEVERAL_GPUS) as pool,
            progress_bar("Embedding", len(pending), "images") as advance,
        ):
            shares = _shares(pending, needs, len(pool.workers))
            for count, failures in pool.spread(inference("embedding.embed", *share, hardware) for share in shares):
                unreadable |= failures
                advance(count)
    return Extraction(targets, len(pending) - len(unreadable), unreadable)


def _shares(paths: dict[str, str], needs: Needs, workers: int) -> Iterator[tuple[Needs, dict[str, str]]]:
    """Several for each worker, so that a slow or a dead one holds up little."""
    count = max(SHARES_PER_WORKER * workers if workers > 1 else 1, -(-len(paths) // LARGEST_SHARE))
    digests, size = list(paths), -(-len(paths) // count)
    for start in range(0, len(digests), size):
        share = {digest: paths[digest] for digest in digests[start : start + size]}
        yield [(target, own) for target, lacking in needs if (own := lacking.intersection(share))], share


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
        _run_one(inference("prompts.embed", target, pending), store, Hardware(), "prompts", len(pending))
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
        _run_one(inference("evidence.trace", jobs, hardware), store, hardware, "maps", sum(len(own) for _, own in jobs))
    return {key: arrays for target, own in wanted for key, arrays in target.shelf.get(own).items()}


def _run_one(call: Call, store: Store, hardware: Hardware, unit: str, total: int) -> None:
    with encoder_pool(store, hardware) as pool, progress_bar(f"Computing {unit}", total, unit) as advance:
        for count in pool.spread([call]):
            advance(count)
