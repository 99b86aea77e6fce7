"""All that a run explains: SHAP values, the audits and single cases."""

from dataclasses import dataclass

import pandas as pd

from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.explain import audits, cases, summary
from dermprobe.baselines.training.sweep import Sweep
from dermprobe.features.cache.store import Store
from dermprobe.features.concepts.monet import vocabulary
from dermprobe.features.matrix.build import ESTIMATED, NONE, Recipe
from dermprobe.features.matrix.features import Features


@dataclass(frozen=True)
class Explanations:
    """`tables` are by name, and free of lesion ids."""

    summary: summary.Summary
    tables: dict[str, pd.DataFrame]
    cases: list[cases.Case]
    has_estimated_concepts: bool


def explain(results: Results, sweep: Sweep, features: Features, recipe: Recipe, store: Store) -> Explanations:
    labelled, final, seed = results.labelled, results.lead, results.options.seed
    shap = summary.summarise(sweep, features)
    space = audits.picture_space(features, labelled.rows, seed)
    tables = {}
    if recipe.concepts != NONE:
        groups, concepts = results.cohort.lesions["group"], recipe.vocabulary or vocabulary("milk10k")
        tables["bottleneck"] = summary.bottleneck_weights(sweep, features).rename_axis("concept").reset_index()
        tables["data-audit"] = audits.data_audit(features, groups, labelled, concepts)
        if space is not None:
            tables["model-audit"] = audits.model_audit(features, space, labelled, final, seed)
    chosen = cases.choose_cases(results.cohort, labelled, final, shap, space)
    cases.add_evidence(chosen, sweep, recipe, store)
    return Explanations(shap, tables, chosen, recipe.concepts == ESTIMATED)
