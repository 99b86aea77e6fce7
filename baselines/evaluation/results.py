"""Everything that a run has found, ready to be written and shown."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation import description
from dermprobe.baselines.evaluation.breakdowns import ALL
from dermprobe.baselines.evaluation.checks import Check, Weight, data_checks
from dermprobe.baselines.evaluation.curves import Curves, curves_of
from dermprobe.baselines.evaluation.flow import Step, flow
from dermprobe.baselines.evaluation.measuring import measure
from dermprobe.baselines.evaluation.methods import STATISTICS_SOURCES
from dermprobe.baselines.evaluation.result_checks import shortcut_check, subgroup_check
from dermprobe.baselines.evaluation.shortcuts import Shortcut, find_shortcuts
from dermprobe.baselines.evaluation.statistics.bootstrap import resample_counts
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.baselines.evaluation.statistics.privacy import pool_rare
from dermprobe.baselines.external.clinicians import clinicians
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import PREVALENCE
from dermprobe.baselines.training.predictions import Predictions
from dermprobe.features.data.cohort import Cohort

Interval = tuple[float, float, float]


@dataclass(frozen=True)
class Results:
    """`tables` are further results by name, free of lesion ids. `references` are the models that the first screen
    holds the `lead` against, each with its name in plain words. `test` has the same results for the labelled test
    lesions."""

    cohort: Cohort
    labelled: LabelledLesions
    options: Options
    lead: Predictions
    models: list[Predictions]
    featured: list[str]
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    headlines: dict[str, Estimate]
    curves: Curves
    missed: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    references: dict[str, str]
    checks: list[Check]
    shortcuts: list[Shortcut]
    flow: list[Step]
    test: "Results | None" = None
    learning_curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    thresholds: pd.DataFrame = field(default_factory=pd.DataFrame)
    trained_without: dict[str, int] = field(default_factory=dict)
    parts: pd.DataFrame = field(default_factory=pd.DataFrame)
    methods: str = ""
    sources: tuple[str, ...] = ()

    @property
    def overall(self) -> pd.DataFrame:
        """The metrics over all the lesions."""
        return self.metrics[self.metrics["scope"] == ALL]

    def figure(self, metric: str, scope: str = ALL, level: str = "", model: str = "") -> Interval | None:
        """A value and its interval, by default the lead's. None where it is not defined, or rests on too few."""
        wanted = {"model": model or self.lead.name, "scope": scope, "level": level, "metric": metric}
        rows = self.metrics[(self.metrics[list(wanted)] == pd.Series(wanted)).all(axis=1)]
        return next(rows[["value", "low", "high"]].dropna().itertuples(index=False, name=None), None)

    @property
    def worries(self) -> list[Check]:
        """The failed checks that could change the conclusion, those that could change it most first."""
        failed = (check for check in self.checks if not check.passed and check.weight > Weight.NONE)
        return sorted(failed, key=lambda check: -check.weight)

    @property
    def shortcut(self) -> Shortcut | None:
        """The one that the score rests on, if any."""
        return next((own for own in self.shortcuts if own.inflates), None)


def evaluate_models(
    cohort: Cohort,
    labelled: LabelledLesions,
    models: list[Predictions],
    lead_name: str,
    featured: Collection[str],
    options: Options,
    part: str = "training",
) -> Results:
    """For our models and other people's alike. `part` is what the tables call the labelled lesions."""
    lead = next(model for model in models if model.name == lead_name)
    missed = _missed_by_all([model for model in models if model.name != PREVALENCE], labelled)
    models = [lead, *(model for model in models if model is not lead), *clinicians(cohort, labelled)]
    shown = [model for model in models if model.name in featured or model.kind == "calls"]
    counts = resample_counts(labelled.groups, options.resamples, options.seed)
    names = [model.name for model in shown]
    people = description.people(cohort)[labelled.ids].to_numpy()
    subgroups = cohort.subgroups.loc[labelled.ids].apply(pool_rare, groups=people)
    hospitals = description.hospitals(cohort)[labelled.ids]
    shortcuts = find_shortcuts(cohort, labelled, lead, counts) if lead.kind != "calls" else []
    measured = measure(lead, models, names, labelled, subgroups, hospitals, counts, options.sensitivity)
    sizes = cohort.lesions["label"][labelled.ids].value_counts().sort_index()
    by_class = pd.DataFrame({"lesions": sizes, "missed by every model": missed["label"].value_counts()})
    tables = {
        "sizes": description.sizes(cohort, part),
        "exclusions": description.exclusions(cohort, with_names=False),
        "cohort": description.characteristics(cohort, shareable=True, first=part),
        "by-class": description.table_one(cohort, labelled.ids, cohort.lesions["label"]),
        "by-hospital": description.table_one(cohort, labelled.ids, hospitals)
        if hospitals.nunique() > 1
        else pd.DataFrame(),
        "missed": by_class.fillna(0).astype(int).rename_axis("class").reset_index(),
    }
    return Results(
        cohort=cohort,
        labelled=labelled,
        options=options,
        lead=lead,
        models=models,
        featured=names,
        metrics=measured.metrics,
        comparisons=measured.comparisons,
        headlines=measured.headlines,
        curves=curves_of(lead, shown, labelled, counts),
        missed=missed,
        tables=tables,
        references={name: name for name in names},
        checks=[
            *shortcut_check(shortcuts),
            *data_checks(cohort, labelled.folds.max() + 1),
            *subgroup_check(measured.metrics[measured.metrics["model"] == lead.name]),
        ],
        shortcuts=shortcuts,
        flow=flow(cohort),
        sources=STATISTICS_SOURCES,
    )


def _missed_by_all(models: list[Predictions], labelled: LabelledLesions) -> pd.DataFrame:
    answered = np.array([model.answered for model in models])
    right = np.array([model.decisions.argmax(axis=1) == labelled.labels for model in models]) & answered
    missed = answered.any(axis=0) & ~right.any(axis=0)
    return pd.DataFrame(
        {"lesion_id": labelled.ids[missed], "label": np.array(labelled.classes)[labelled.labels[missed]]}
    )
