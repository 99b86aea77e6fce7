"""Everything that a run has found, ready to be written and shown."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from baselines.config import Settings
from baselines.explain.summary import Explanations
from baselines.outcomes import Scored
from baselines.results import description
from baselines.results.checks import Check
from baselines.results.clinicians import clinicians
from baselines.results.curves import Curves, curves_of
from baselines.results.tables import measure
from baselines.stats.bootstrap import resample_counts
from baselines.stats.privacy import pool_rare
from baselines.sweep.plan import PREVALENCE
from baselines.truth import Truth
from features.cohort import Cohort


@dataclass
class Findings:
    """The first of `models` leads the report. `tables` are further results by name, free of lesion ids.
    `yardsticks` are the models that the first screen holds the lead against, each with its name in plain words."""

    cohort: Cohort
    truth: Truth
    models: list[Scored]
    featured: list[str]
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    curves: Curves
    missed: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    yardsticks: dict[str, str]
    checks: list[Check] = field(default_factory=list)
    parts: pd.DataFrame = field(default_factory=pd.DataFrame)
    explanations: Explanations | None = None
    methods: str = ""


def judge(
    cohort: Cohort, truth: Truth, models: list[Scored], featured: Collection[str], settings: Settings
) -> Findings:
    missed = _missed_by_all([model for model in models if model.name != PREVALENCE], truth)
    models = models + clinicians(cohort, truth)
    shown = [model for model in models if model.name in featured or model.kind == "calls"]
    counts = resample_counts(truth.groups, settings.resamples, settings.seed)
    names = [model.name for model in shown]
    people = description.people(cohort)[truth.ids].to_numpy()
    subgroups = cohort.subgroups.loc[truth.ids].apply(pool_rare, groups=people)
    measured = measure(models, names, truth, subgroups, counts, settings.sensitivity)
    sizes = pd.Series(truth.labels).map(dict(enumerate(truth.classes))).value_counts().sort_index()
    by_class = pd.DataFrame({"lesions": sizes, "missed by every model": missed["label"].value_counts()})
    tables = {
        "sizes": description.sizes(cohort),
        "exclusions": description.exclusions(cohort, with_names=False),
        "cohort": description.characteristics(cohort, shareable=True),
        "missed": by_class.fillna(0).astype(int).rename_axis("class").reset_index(),
    }
    return Findings(
        cohort,
        truth,
        models,
        names,
        measured.metrics,
        measured.comparisons,
        curves_of(shown, truth, counts),
        missed,
        tables,
        {name: name for name in names},
    )


def _missed_by_all(models: list[Scored], truth: Truth) -> pd.DataFrame:
    answered = np.array([model.answered for model in models])
    right = np.array([model.decisions.argmax(axis=1) == truth.labels for model in models]) & answered
    missed = answered.any(axis=0) & ~right.any(axis=0)
    return pd.DataFrame({"lesion_id": truth.ids[missed], "label": np.array(truth.classes)[truth.labels[missed]]})
