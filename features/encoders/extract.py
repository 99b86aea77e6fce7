"""Embeds what the store lacks."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.common.checksums import sha256
from dermprobe.features.common.progress import progress_bar
from dermprobe.features.data.inspection import paths_by_digest
from dermprobe.features.data.pictures import images
from dermprobe.features.encoders.catalogue import Encoder
from dermprobe.features.encoders.jobs import Hardware, MapRequest, Needs, Target, target_for
from dermprobe.features.encoders.workers import encoder_pool, inference
from dermprobe.features.parallel.worker import Call

SHARES_PER_WORKER = 4
LARGEST_SHARE = 16_384
FEWEST_FOR_SEVERAL_GPUS = 1000


@dataclass(frozen=True)
class Extraction:
    """Each encoder's target and vectors, how many images were embedded, and why any digest could not be."""

    targets: list[Target]
    vectors: list[Arrays]
    embedded: int
    unreadable: dict[str, str]


def extract(images: pd.DataFrame, encoders: list[Encoder], store: Store, hardware: Hardware) -> Extraction:
    """The vectors have a row for each row of `images`, which has `digest` and `path`. Each shard is read once."""
    paths, digests = paths_by_digest(images), list(images["digest"])
    targets = [target_for(encoder, store, hardware) for encoder in encoders]
    vectors: list[Arrays] = [{} for _ in targets]
    lacking = [target.shard_folder.fill(parts, digests, paths) for target, parts in zip(targets, vectors, strict=True)]
    needs = {target.shard_folder: (target, own) for target, own in zip(targets, lacking, strict=True)}
    pending = {digest: paths[digest] for digest in sorted(frozenset().union(*lacking))}
    unreadable = _embed(pending, list(needs.values()), store, hardware)
    for target, parts, own in zip(targets, vectors, lacking, strict=True):
        if (new := own.difference(unreadable)) and target.shard_folder.fill(parts, digests, new):
            folder = target.shard_folder.folder
            raise OSError(f"Vectors were removed from {folder} during the run. Run the command again.")
    in_order = [dict(sorted(parts.items())) for parts in vectors]
    return Extraction(targets, in_order, len(pending) - len(unreadable), unreadable)


def _embed(paths: dict[str, str], needs: Needs, store: Store, hardware: Hardware) -> dict[str, str]:
    """Fills the cache, and returns why any digest could not be embedded."""
    unreadable = _reasons_if_all_unreadable(paths)
    if unreadable is not None:
        return unreadable
    unreadable = {}
    with (
        encoder_pool(store, hardware, several=len(paths) >= FEWEST_FOR_SEVERAL_GPUS) as pool,
        progress_bar("Embedding", len(paths), "images") as advance,
    ):
        shares = _shares(paths, needs, len(pool.workers))
        for count, failures in pool.spread(inference("embedding.embed", *share, hardware) for share in shares):
            unreadable |= failures
            advance(count)
    return unreadable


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
    if lacking := target.shard_folder.lacking(by_digest):
        pending = {digest: text for digest, text in by_digest.items() if digest in lacking}
        _run_one(inference("prompts.embed", target, pending), store, Hardware(), "prompts", len(pending))
    return {by_digest[digest]: parts["output"] for digest, parts in target.shard_folder.get(by_digest).items()}


def trace_evidence(requests: dict[Encoder, list[MapRequest]], store: Store, hardware: Hardware) -> dict[str, Arrays]:
    """By each request's key: its `grid` of one term for each patch, the `box` that the grid covers, and the
    lesion's `place` if it was looked for."""
    wanted = [
        (target_for(encoder, store, hardware, kind="map"), {request.key: request for request in own})
        for encoder, own in requests.items()
    ]
    jobs = [
        (target, [own[key] for key in sorted(lacking)])
        for target, own in wanted
        if (lacking := target.shard_folder.lacking(own))
    ]
    if jobs:
        _run_one(inference("evidence.trace", jobs, hardware), store, hardware, "maps", sum(len(own) for _, own in jobs))
    return {key: arrays for target, own in wanted for key, arrays in target.shard_folder.get(own).items()}


def _run_one(call: Call, store: Store, hardware: Hardware, unit: str, total: int) -> None:
    with encoder_pool(store, hardware) as pool, progress_bar(f"Computing {unit}", total, unit) as advance:
        for count in pool.spread([call]):
            advance(count)
