"""Concept scores: MONET's vocabularies, prompts and formula."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, TypeAdapter, ValidationError
from scipy.special import expit

from dermprobe.features.common.errors import InputError, unknown
from dermprobe.features.data.tables.parse import categories
from dermprobe.features.data.tables.table import key, read_table

DATA = Path(__file__).parents[1] / "resources"
SCALE = float(np.exp(4.5944))
CLINICAL = ("This is skin image", "This is dermatology image", "This is image")
DERMOSCOPIC = ("This is dermatoscopy", "This is dermoscopy")
TERMS_BY_CONCEPT = TypeAdapter(dict[str, Annotated[list[str], Field(min_length=1)]])

# Prompts for the concept, and the reference prompts that they are weighed against.
Group = tuple[list[str], list[str]]


@dataclass(frozen=True)
class Concept:
    name: str
    terms: tuple[str, ...]
    artefact: bool = False

    def groups(self, view: str) -> list[Group]:
        """A group for each of MONET's templates, but one in all for a dermoscopic feature, as in its notebook."""
        dermoscopic = view == "dermoscopic"
        templates = DERMOSCOPIC if dermoscopic else CLINICAL
        sets = [templates] if dermoscopic and not self.artefact else [(template,) for template in templates]
        return [([f"{start} of {term}" for start in starts for term in self.terms], list(starts)) for starts in sets]


def vocabulary(name: str) -> list[Concept]:
    """A built-in vocabulary by name, or a table with the columns `concept`, `terms` and, optionally, `artefact`,
    or a JSON object that gives each concept its list of terms."""
    built_in = {path.stem: path for path in sorted((DATA / "vocabularies").glob("*.csv"))}
    if name not in built_in and not Path(name).is_file():
        raise unknown("vocabulary", name, [*built_in, "or the path of a table"])
    if name.lower().endswith(".json"):
        try:
            listed = TERMS_BY_CONCEPT.validate_json(Path(name).read_bytes())
        except ValidationError as error:
            raise InputError(f"{name} must map each concept to a list of terms: {error.errors()[0]['msg']}.") from error
        return [Concept(key(concept), tuple(terms)) for concept, terms in listed.items()]
    table = read_table(built_in.get(name, Path(name)), ["concept", "terms"])
    names = table.filled("concept")
    table.refuse(names, names.map(key).duplicated(), "is listed twice")
    terms = table["terms"].mask(table["terms"] == "", names) if table.find("terms") else names
    artefacts = categories(table, "artefact").isin(["yes", "1"]) if table.find("artefact") else names == ""
    return [
        Concept(key(name), tuple(filter(None, map(str.strip, re.split("[;|]", words)))), bool(artefact))
        for name, words, artefact in zip(names, terms, artefacts, strict=True)
    ]


def score_cosines(groups: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """MONET's score, from each group's cosines (images, prompts) to its target and its reference prompts."""
    return np.mean(
        [expit(SCALE * (target.mean(axis=1) - reference.mean(axis=1))) for target, reference in groups], axis=0
    )


def monet_scores(
    images: np.ndarray, views: pd.Series, concepts: list[Concept], prompts: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """One row for each image vector. `prompts` has the vector of every prompt that the concepts pose in these views."""
    scores = pd.DataFrame(np.nan, index=views.index, columns=[concept.name for concept in concepts])
    for view in views.unique():
        rows = (views == view).to_numpy()
        shown = _unit(images[rows])

        def cosines(texts: list[str], shown: np.ndarray = shown) -> np.ndarray:
            return shown @ _unit(np.stack([prompts[text] for text in texts])).T

        for concept in concepts:
            groups = [(cosines(targets), cosines(references)) for targets, references in concept.groups(view)]
            scores.loc[rows, concept.name] = score_cosines(groups)
    return scores


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
