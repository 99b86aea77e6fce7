"""A run's explanations: SHAP files and cases.html, and the audits that join its findings."""

from baselines.config import Settings
from baselines.explain import audits, cases, summary
from baselines.output.result import SHAP_INPUTS
from baselines.output.sheets import file_names
from baselines.report.cases import cases_page
from baselines.results.findings import Findings
from baselines.sweep.runner import Sweep
from features import build
from features.concepts import vocabulary
from features.matrix import Features
from features.store import Store


def deliver_explanations(
    findings: Findings, sweep: Sweep, features: Features, recipe: build.Recipe, settings: Settings
) -> dict[str, bytes]:
    truth, final = findings.truth, findings.models[0]
    explanations = findings.explanations = summary.explain(sweep, features)
    space = audits.picture_space(features, truth.rows, settings.seed)
    if recipe.concepts != build.NONE:
        findings.tables["bottleneck"] = summary.bottleneck_weights(sweep, features).rename_axis("concept").reset_index()
        groups, concepts = findings.cohort.lesions["group"], recipe.vocabulary or vocabulary("milk10k")
        findings.tables["data-audit"] = audits.data_audit(features, groups, truth, concepts)
        if space is not None:
            findings.tables["model-audit"] = audits.model_audit(features, space, truth, final, settings.seed)
    chosen = cases.choose_cases(findings.cohort, truth, final, explanations, space)
    cases.add_evidence(chosen, sweep, recipe, Store(settings.cache))
    stems = file_names(list(explanations.shap))
    files = {
        f"shap/{stems[name]}.parquet": summary.shap_table(shap, sweep).to_parquet()
        for name, shap in explanations.shap.items()
    }
    files[SHAP_INPUTS] = explanations.inputs.set_axis(truth.ids).to_parquet()
    return files | {"cases.html": cases_page(findings.cohort, chosen).encode()}
