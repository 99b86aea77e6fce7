"""One model's answers, and the rules that turn its probabilities into decisions."""

from dataclasses import dataclass, replace

import numpy as np

from dermprobe.baselines.models.decisions import learn_thresholds, shifted, threshold_at_sensitivity


@dataclass(frozen=True)
class Predictions:
    """One model's answers, (lesions, classes), with rows of NaN where it has none.

    decisions: above 0.5 for "yes". screened: with two classes, 1 where it says yes at the target sensitivity.
    kind: "probabilities"; "scores", which only rank; or "calls", which are decisions alone.
    refitted: each fold was answered by a model of its own. one_view: it is one view of another model.
    """

    name: str
    about: str
    probabilities: np.ndarray
    decisions: np.ndarray
    screened: np.ndarray | None = None
    kind: str = "probabilities"
    refitted: bool = False
    one_view: bool = False

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        screened = None if self.screened is None else self.screened[rows]
        return replace(self, probabilities=self.probabilities[rows], decisions=self.decisions[rows], screened=screened)

    @property
    def answered(self) -> np.ndarray:
        return ~np.isnan(self.decisions[:, 0])


@dataclass(frozen=True)
class Rule:
    """Thresholds learned from training rows."""

    thresholds: np.ndarray
    screening: float

    @classmethod
    def learn(
        cls, probabilities: np.ndarray, labels: np.ndarray, aim: str, sensitivity: float, calibrated: bool = True
    ) -> "Rule":
        positive = labels == 1
        screening = threshold_at_sensitivity(probabilities[:, 1], positive, sensitivity) if positive.any() else np.inf
        return cls(learn_thresholds(probabilities, labels, aim, sensitivity, calibrated), screening)


def decide(
    name: str, about: str, probabilities: np.ndarray, folds: np.ndarray, rules: list[Rule], refitted: bool = False
) -> Predictions:
    """Applies to each fold's lesions the rule that was learned without them."""
    decisions, screened = np.empty_like(probabilities), np.empty(len(folds))
    for fold, rule in enumerate(rules):
        rows = folds == fold
        decisions[rows] = shifted(probabilities[rows], rule.thresholds)
        screened[rows] = probabilities[rows, 1] >= rule.screening
    decisions[np.isnan(probabilities)] = np.nan
    return Predictions(
        name, about, probabilities, decisions, screened if probabilities.shape[1] == 2 else None, refitted=refitted
    )
