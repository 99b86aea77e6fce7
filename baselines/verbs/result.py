"""What `run` and `evaluate` return, and how the terminal shows it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from baselines.output.files import metrics_table, predictions_table
from baselines.report.tables import models_table
from baselines.report.terminal import print_table, say
from baselines.results.findings import Findings
from features.errors import unknown


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    findings: Findings

    @property
    def metrics(self) -> pd.DataFrame:
        """The rows of `metrics.csv`."""
        return metrics_table(self.findings)

    @property
    def comparisons(self) -> pd.DataFrame:
        """The lead model's paired difference from each other model."""
        return self.findings.comparisons

    @property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """Each model's out-of-fold probabilities."""
        return {model.name: predictions_table(self.findings, model) for model in self.findings.models}

    def explanation(self, model: str = "final") -> Any:
        """Held-out SHAP values as a `shap.Explanation` (lesions, inputs, classes), for that library's plots."""
        import shap  # It takes seconds to import.

        explanations, truth = self.findings.explanations, self.findings.truth
        if explanations is None or model not in explanations.shap:
            raise unknown("explained model", model, explanations.shap if explanations else ["none"])
        own = explanations.shap[model]
        data = explanations.inputs.select_dtypes(float).reindex(columns=own.players).to_numpy(float)
        return shap.Explanation(own.values, own.base, data, feature_names=own.players, output_names=list(truth.classes))

    def __repr__(self) -> str:
        return f"Result({str(self.folder)!r})"


def show_result(result: Result) -> None:
    findings = result.findings
    origin = "SYNTHETIC lesions" if findings.cohort.synthetic else findings.cohort.name
    table = models_table(findings)
    print_table(
        table.iloc[:, [0, 2, 3, 4]], f"{origin}, task {findings.cohort.task}: held-out results with 95% intervals"
    )
    for check in findings.checks:
        if not check.passed:
            say(f"Note: {check.message}")
    say(f"Report: {result.folder / 'report.html'}")
