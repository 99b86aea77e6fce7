"""From a cohort to its feature blocks."""

from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from features import concepts, encoders, estimates, filling
from features.blocks import Block
from features.cohort import Cohort
from features.concepts import Concept
from features.copies import with_copies_joined
from features.encoders import Encoder
from features.extract import embed_prompts, extract
from features.imported import imported_vectors, is_imported, refuse_label_among
from features.jobs import Hardware, Target, target_for
from features.likeness import FEWEST_PICTURES, like_pictures
from features.matrix import Features
from features.store import Arrays, Shelf, Store
from features.survey import paths_by_digest, refuse_heavy_loss, survey, without_unreadable
from features.weights import locate

SHIPPED, ESTIMATED, MONET, NONE = "shipped", "estimated", "monet", "none"


@dataclass(frozen=True)
class Recipe:
    """Which features to make. `concepts` is one source, never a mixture. MONET's prompts differ for the views
    that are `dermoscopic`."""

    encoders: tuple[str, ...]
    concepts: str = NONE
    vocabulary: tuple[Concept, ...] = ()
    weights: dict[str, str] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware)
    dermoscopic: tuple[str, ...] = ("dermoscopic",)

    @property
    def networks(self) -> dict[str, Encoder]:
        """The encoders that must run, by name."""
        names = [name for name in self.encoders if not is_imported(name)] + [MONET] * (self.concepts == MONET)
        return {name: encoders.parse(name, self.weights) for name in names}


@dataclass(frozen=True)
class Embedded:
    """`vectors` and `scores` have a row for each row of `cohort.images`, NaN where the image is lost."""

    cohort: Cohort
    recipe: Recipe
    vectors: dict[str, Arrays]
    scores: pd.DataFrame
    targets: dict[str, Target]
    newly_embedded: int


def automatic_concepts(cohort: Cohort, encoder_names: tuple[str, ...], weights: dict[str, str], store: Store) -> str:
    """The data set's own scores if training and test both have them, else estimates where the encoders allow."""
    scored = cohort.images[list(cohort.concepts)].notna().any(axis=1)
    if scored.groupby(cohort.images["lesion_id"].map(cohort.lesions["test"])).any().all() and cohort.concepts:
        return SHIPPED
    if not set(estimates.ESTIMATED_FROM) <= set(encoder_names):
        return NONE
    local = [encoders.parse(name, weights) for name in estimates.ESTIMATED_FROM if name.partition("@")[0] in weights]
    return ESTIMATED if estimates.estimates_suit([store.digest(locate(encoder)[0]) for encoder in local]) else NONE


def embed(cohort: Cohort, recipe: Recipe, store: Store) -> Embedded:
    networks = recipe.networks
    cohort = survey(cohort, store, needs_images=bool(networks))
    if networks:
        refuse_heavy_loss(cohort)
    extraction = extract(paths_by_digest(cohort), list(networks.values()), store, recipe.hardware)
    cohort = without_unreadable(cohort, extraction.unreadable)
    if networks:
        refuse_heavy_loss(cohort)
    targets = dict(zip(networks, extraction.targets, strict=True))
    cohort, vectors = gather_vectors(cohort, recipe, store)

    if recipe.concepts == MONET:
        views = cohort.images["view"].replace(list(recipe.dermoscopic), "dermoscopic")
        posed = [group for view in views.unique() for concept in recipe.vocabulary for group in concept.groups(view)]
        texts = {text for group in posed for side in group for text in side}
        prompts = embed_prompts(texts, networks[MONET], store)
        scores = concepts.monet_scores(vectors[MONET]["output"], views, list(recipe.vocabulary), prompts)
    elif recipe.concepts == ESTIMATED:
        scores = estimates.estimated_scores(vectors)
    else:
        scores = cohort.images[list(cohort.concepts) if recipe.concepts == SHIPPED else []]
        scores = scores.rename(columns=lambda name: name.removeprefix("monet_"))
    vectors = {name: vectors[name] for name in recipe.encoders}
    return Embedded(cohort, recipe, vectors, scores, targets, extraction.embedded)


def gather_vectors(cohort: Cohort, recipe: Recipe, store: Store) -> tuple[Cohort, dict[str, Arrays]]:
    """Each encoder's vectors, from the cache or the user's files, and the cohort with the copies that they show."""
    images, vectors = cohort.images, {}
    for name in filter(is_imported, recipe.encoders):
        vectors[name] = {"output": imported_vectors(Path(name), images["image"])}
        labels = images["lesion_id"].map(cohort.lesions["label"].mask(cohort.lesions["test"]))
        refuse_label_among(Path(name), vectors[name]["output"], labels)
        lacking = np.isnan(vectors[name]["output"][:, 0])
        cohort = cohort.noting("vectors", f"not in {Path(name).name}", images["image"][lacking])
    for name, encoder in recipe.networks.items():
        vectors[name] = per_image(target_for(encoder, store, recipe.hardware).shelf, images["digest"])
    if not vectors or cohort.lesions["test"].all():
        return cohort, vectors
    searched = [part for name in recipe.networks or vectors for part in vectors[name].values()]
    cohort = with_copies_joined(cohort, like_pictures(cohort, searched, store))
    cohort = replace(cohort, searched_for_copies=len(images) >= FEWEST_PICTURES)
    del searched
    kept = images["lesion_id"].isin(cohort.lesions.index).to_numpy()
    for parts in () if kept.all() else vectors.values():
        for part in parts:
            parts[part] = parts[part][kept]
    return cohort, vectors


def per_image(shelf: Shelf, digests: pd.Series) -> Arrays:
    """Each part's vectors, in the order of `digests`."""
    rows_of = digests.groupby(digests).indices
    parts: Arrays = {}
    for found, arrays in shelf.read(rows_of):
        rows = [rows_of.pop(digest) for digest in found]
        into, sources = np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
        for name, array in arrays.items():
            if name not in parts:
                parts[name] = np.full((len(digests), array.shape[1]), np.nan, np.float32)
            parts[name][into] = array[sources]
    if rows_of:
        raise OSError(f"Vectors were removed from {shelf.folder} during the run. Run the command again.")
    return dict(sorted(parts.items()))


def lesion_features(embedded: Embedded, metadata: list[Block], folder: Path | None = None) -> Features:
    """Moves the vectors out of `embedded`: to files, if there is a `folder` for them."""
    cohort, recipe = embedded.cohort, embedded.recipe
    filled = chain(
        ((block, filling.metadata_values(cohort, block)) for block in metadata),
        filling.concept_blocks(cohort, recipe.concepts, embedded.scores),
        *(filling.embedding_blocks(cohort, source_name(name), embedded.vectors[name]) for name in recipe.encoders),
    )
    return Features.of(filled, len(cohort.lesions), folder)


def source_name(encoder: str) -> str:
    """An encoder's name in results, free of the user's folders."""
    library, colon, source = encoder.partition(":")
    if colon and library in encoders.LIBRARIES:
        return f"{library}:{Path(source).name}"
    return Path(encoder).stem if is_imported(encoder) else encoder
