"""Lines other models' answers up with the cohort's lesions."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dermprobe.baselines.external.answers import Answers, Reading, one_score
from dermprobe.baselines.external.formats import read_answers
from dermprobe.baselines.external.owners import owners_of
from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.common.names import names_apart
from dermprobe.features.data.cohort import SCORE, UNNAMED_VIEW, Cohort, is_dermoscopic

ENSEMBLE_NAMES = ("ensemble-a", "ensemble-b", "ensemble-c", "mix", "stack-with-others", "prevalence")


@dataclass(frozen=True)
class ExternalModel:
    """Scores (lesions of the cohort, classes), NaN where it has no answer. `top` is its own best guess."""

    name: str
    about: str
    rule: str | float
    scores: np.ndarray
    top: np.ndarray
    by_view: dict[str, np.ndarray]
    tally: dict[str, object]
    only_calls: bool = False


def read_files(files: Collection[str], cohort: Cohort, mapping: Path | None) -> list[Answers]:
    paths = [Path(file).expanduser() for file in files]
    return named_after([read_answers(path, cohort, mapping) for path in paths], paths)


def named_after(answers: list[Answers], paths: list[Path]) -> list[Answers]:
    names = names_apart([path.with_suffix("") for path in paths])
    return [replace(own, name=name) for own, name in zip(answers, names, strict=True)]


def match_external(
    cohort: Cohort, files: list[Answers], columns: Collection[str] = (), taken: Collection[str] = ()
) -> list[ExternalModel]:
    """From `files` and from DATA's own `columns`. A model whose name is `taken` by one of ours, as an earlier run's
    `final.csv` is, becomes `given-<name>`."""
    answers = [_from_column(cohort, name) for name in columns] + files
    answers = [
        replace(own, name=f"given-{own.name}") if own.name in taken or own.name in ENSEMBLE_NAMES else own
        for own in answers
    ]
    names = [own.name for own in answers]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two models would be named {abbreviate(repeated)}. Rename a file or a column.")
    return [line_up(own, cohort) for own in answers]


def _from_column(cohort: Cohort, name: str) -> Answers:
    reading = Reading(one_score(SCORE + name, cohort, f"Column '{name}'"))
    return Answers(name, cohort.images["image"], cohort.images[[SCORE + name]], reading)


def line_up(answers: Answers, cohort: Cohort) -> ExternalModel:
    owners = owners_of(answers.ids, cohort, answers.by_lesion)
    if owners["lesion_id"].isna().all():
        raise InputError(
            f"No row of {answers.name} matches a lesion or an image of {cohort.name}. Its ids begin "
            f"{abbreviate(answers.ids, 3)}; the data's begin {abbreviate(cohort.lesions.index, 3)}."
        )
    matched = owners["lesion_id"].notna()
    meant = matched & _meant_for(answers, owners, cohort)
    usable = meant & answers.scores.notna().all(axis=1)
    if not (usable & owners["lesion_id"].map(cohort.lesions["label"]).notna()).any():
        raise InputError(
            f"{answers.name} ({answers.reading.about}) has no score for a labelled lesion in a view that suits it."
        )

    def per_lesion(rows: pd.Series) -> pd.DataFrame:
        return answers.scores[rows].groupby(owners["lesion_id"][rows]).mean().reindex(cohort.lesions.index)

    own = per_lesion(usable)
    views = owners["view"][usable].dropna().unique()
    scores = _by_class(own, answers, cohort)
    top = np.nan_to_num(scores).argmax(axis=1)
    if answers.reading.rule == "top column":
        top = pd.Index(cohort.classes).get_indexer(own.fillna(0).idxmax(axis=1).map(answers.reading.class_of))
    tally = {
        "model": answers.name,
        "rows": len(owners),
        "unmatched": int((~matched).sum()),
        "outside its views or classes": int((matched & ~meant).sum()),
        "with no score": int((meant & ~usable).sum()),
        "lesions answered": int(own.notna().all(axis=1).sum()),
        "lesions left out": int(own.isna().any(axis=1).sum()),
    }
    by_view = {
        view: _by_class(per_lesion(usable & (owners["view"] == view)), answers, cohort) for view in sorted(views)
    }
    reading = answers.reading
    return ExternalModel(answers.name, reading.about, reading.rule, scores, top, by_view, tally, reading.only_calls)


def _meant_for(answers: Answers, owners: pd.DataFrame, cohort: Cohort) -> pd.Series:
    meant = pd.Series(True, owners.index)
    if answers.reading.views:
        unstated = owners["view"].isna() | (owners["view"] == UNNAMED_VIEW)
        dermoscopic = owners["view"].isin(list(filter(is_dermoscopic, cohort.views)))
        meant &= unstated | (dermoscopic == (answers.reading.views == "dermoscopic"))
    if answers.reading.task in cohort.covered:
        diagnoses = owners["lesion_id"].map(cohort.lesions["diagnosis"]).astype("str").str.casefold()
        meant &= diagnoses.isin(cohort.covered[answers.reading.task]) | diagnoses.isna()
    return meant


def _by_class(own: pd.DataFrame, answers: Answers, cohort: Cohort) -> np.ndarray:
    belongs = np.array([answers.reading.class_of[column] for column in own])[:, None] == np.array(cohort.classes)
    scores = own.to_numpy() @ belongs
    if len(cohort.classes) == 2:
        if own.shape[1] == 1:
            return np.where(belongs, own.to_numpy(), 1 - own.to_numpy())
        positive = scores[:, 1] / np.maximum(scores.sum(axis=1), 1e-12)
        return np.column_stack([1 - positive, positive])
    return scores.clip(max=1)
