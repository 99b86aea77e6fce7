"""From a cohort to its feature blocks."""

from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.concepts import estimates, monet
from dermprobe.features.concepts.monet import Concept
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.copies.joining import with_copies_joined
from dermprobe.features.data.copies.likeness import FEWEST_PICTURES, like_pictures
from dermprobe.features.data.inspection import inspect_images, refuse_heavy_loss, without_unreadable
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.catalogue import Encoder
from dermprobe.features.encoders.extract import Extraction, embed_prompts, extract
from dermprobe.features.encoders.imported import imported_vectors, is_imported, refuse_label_among
from dermprobe.features.encoders.jobs import Hardware, Target
from dermprobe.features.encoders.maps import LinearMap, fitted_to
from dermprobe.features.encoders.weights import locate
from dermprobe.features.matrix import columns
from dermprobe.features.matrix.blocks import Block
from dermprobe.features.matrix.features import Features
from dermprobe.features.transfer.scores import Transfer, transfer_scores

SHIPPED, ESTIMATED, MONET, NONE = "shipped", "estimated", "monet", "none"


@dataclass(frozen=True)
class Recipe:
    """Which features to make. `concepts` is one source, never a mixture. MONET's prompts differ for the views
    that are `dermoscopic`. `transfer` adds the scores for MILK10k's diagnoses."""

    encoders: tuple[str, ...]
    concepts: str = NONE
    vocabulary: tuple[Concept, ...] = ()
    weights: dict[str, str] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware)
    dermoscopic: tuple[str, ...] = ("dermoscopic",)
    transfer: bool = False

    @property
    def networks(self) -> dict[str, Encoder]:
        """The encoders that must run, by name."""
        names = [name for name in self.encoders if not is_imported(name)] + [MONET] * (self.concepts == MONET)
        return {name: catalogue.parse(name, self.weights) for name in names}


@dataclass(frozen=True)
class Embedded:
    """`vectors` and `scores` have a row for each row of `cohort.images`, NaN where the image is lost."""

    cohort: Cohort
    recipe: Recipe
    vectors: dict[str, Arrays]
    scores: pd.DataFrame
    targets: dict[str, Target]
    newly_embedded: int
    transfer: Transfer | None = None


def automatic_concepts(cohort: Cohort, encoder_names: tuple[str, ...], weights: dict[str, str], store: Store) -> str:
    """The data set's own scores if training and test both have them, else estimates where the encoders allow."""
    scored = cohort.images[list(cohort.concepts)].notna().any(axis=1)
    if scored.groupby(cohort.images["lesion_id"].map(cohort.lesions["test"])).any().all() and cohort.concepts:
        return SHIPPED
    linear = estimates.map_for(encoder_names)
    return ESTIMATED if linear and suits(linear, encoder_names, weights, store) else NONE


def suits(linear: LinearMap, encoder_names: tuple[str, ...], weights: dict[str, str], store: Store) -> bool:
    """Whether the encoders that the map needs are among these, with the weights that it was fitted to."""
    if not set(linear.encoders) <= set(encoder_names):
        return False
    local = [catalogue.parse(name, weights) for name in linear.encoders if name.partition("@")[0] in weights]
    return fitted_to(linear.path, [store.digest(locate(encoder)[0]) for encoder in local])


def embed(cohort: Cohort, recipe: Recipe, store: Store) -> Embedded:
    networks = recipe.networks
    cohort = inspect_images(cohort, store, needs_images=bool(networks))
    cohort, vectors, extraction = gather_vectors(cohort, recipe, store)
    targets = dict(zip(networks, extraction.targets, strict=True))

    if recipe.concepts == MONET:
        views = cohort.images["view"].replace(list(recipe.dermoscopic), "dermoscopic")
        posed = [group for view in views.unique() for concept in recipe.vocabulary for group in concept.groups(view)]
        texts = {text for group in posed for side in group for text in side}
        prompts = embed_prompts(texts, networks[MONET], store)
        scores = monet.monet_scores(vectors[MONET]["output"], views, list(recipe.vocabulary), prompts)
    elif recipe.concepts == ESTIMATED:
        scores = estimates.estimated_scores(vectors)
    else:
        scores = cohort.images[list(cohort.concepts) if recipe.concepts == SHIPPED else []]
        scores = scores.rename(columns=lambda name: name.removeprefix("monet_"))
    vectors = {name: vectors[name] for name in recipe.encoders}
    transfer = transfer_scores(cohort, vectors) if recipe.transfer else None
    return Embedded(cohort, recipe, vectors, scores, targets, extraction.embedded, transfer)


def gather_vectors(cohort: Cohort, recipe: Recipe, store: Store) -> tuple[Cohort, dict[str, Arrays], Extraction]:
    """Each encoder's vectors for an inspected cohort, and that cohort with the copies that they show."""
    networks, images, vectors = recipe.networks, cohort.images, {}
    if networks:
        refuse_heavy_loss(cohort)
    for name in filter(is_imported, recipe.encoders):
        vectors[name] = {"output": imported_vectors(Path(name), images["image"])}
        labels = images["lesion_id"].map(cohort.lesions["label"].mask(cohort.lesions["test"]))
        refuse_label_among(Path(name), vectors[name]["output"], labels)
        lacking = np.isnan(vectors[name]["output"][:, 0])
        cohort = cohort.noting("vectors", f"not in {Path(name).name}", images["image"][lacking])
    extraction = extract(images, list(networks.values()), store, recipe.hardware)
    cohort = without_unreadable(cohort, extraction.unreadable)
    if networks:
        refuse_heavy_loss(cohort)
    vectors |= dict(zip(networks, extraction.vectors, strict=True))
    if vectors and not cohort.lesions["test"].all():
        cohort = _with_like_pictures(cohort, [vectors[name] for name in networks or vectors], store)
    kept = images["lesion_id"].isin(cohort.lesions.index).to_numpy()
    for parts in () if kept.all() else vectors.values():
        for part in parts:
            parts[part] = parts[part][kept]
    return cohort, vectors, extraction


def _with_like_pictures(cohort: Cohort, vectors: list[Arrays], store: Store) -> Cohort:
    pairs = like_pictures(cohort, [part for parts in vectors for part in _later_parts(parts)], store)
    return replace(with_copies_joined(cohort, pairs), searched_for_copies=len(cohort.images) >= FEWEST_PICTURES)


def _later_parts(parts: Arrays) -> list[np.ndarray]:
    """The fourth layer changes so much when a picture is turned or resized that it hides copies."""
    later = [values for part, values in parts.items() if not part.endswith(".04")]
    return later or list(parts.values())


def lesion_features(embedded: Embedded, metadata: list[Block], folder: Path | None = None) -> Features:
    """Moves the vectors out of `embedded`: to files, if there is a `folder` for them."""
    cohort, recipe = embedded.cohort, embedded.recipe
    transferred = embedded.transfer.scores if embedded.transfer else None
    filled = chain(
        [] if transferred is None else columns.transfer_blocks(cohort, transferred),
        ((block, columns.metadata_values(cohort, block)) for block in metadata),
        columns.concept_blocks(cohort, recipe.concepts, embedded.scores),
        *(columns.embedding_blocks(cohort, source_name(name), embedded.vectors[name]) for name in recipe.encoders),
    )
    return Features.of(filled, len(cohort.lesions), folder)


def source_name(encoder: str) -> str:
    """An encoder's name in results, free of the user's folders."""
    library, colon, source = encoder.partition(":")
    if colon and library in catalogue.LIBRARIES:
        return f"{library}:{Path(source).name}"
    return Path(encoder).stem if is_imported(encoder) else encoder
