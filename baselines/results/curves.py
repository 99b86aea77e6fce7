"""The points behind the report's plots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_curve

from baselines.outcomes import Scored
from baselines.results.scoring import ranking, support
from baselines.stats import calibration
from baselines.stats.intervals import FEWEST_GROUPS
from baselines.truth import Truth

Line = tuple[np.ndarray, np.ndarray]
THRESHOLDS = np.linspace(0.01, 0.6, 60)
MOST_LINES = 12


@dataclass(frozen=True)
class Curves:
    """Lines are by model for a yes/no task, and otherwise by class, for the lead model.
    Where the groups are too few for an interval, there is no line."""

    confusion: pd.DataFrame
    roc: dict[str, Line]
    precision_recall: dict[str, Line]
    clinicians: dict[str, tuple[float, float]]
    reliability: pd.DataFrame
    benefit: dict[str, Line]
    risks: pd.DataFrame


def curves_of(models: list[Scored], truth: Truth, counts: np.ndarray) -> Curves:
    lead, keep = models[0], models[0].answered
    labels, present = truth.labels[keep], np.unique(truth.labels)
    confusion = np.zeros((len(truth.classes),) * 2, int)
    np.add.at(confusion, (labels, lead.decisions[keep].argmax(axis=1)), 1)
    shown = np.union1d(present, np.flatnonzero(confusion.sum(axis=0)))
    names = [truth.classes[label] for label in shown]

    if truth.binary:
        lines = {model.name: (model, 1) for model in models if model.kind != "calls"}
    else:
        commonest = np.sort(np.argsort(-np.bincount(labels), kind="stable")[:MOST_LINES])
        lines = {truth.classes[label]: (lead, label) for label in commonest}
    ranked = {name: ranking(model, truth, model.answered, label) for name, (model, label) in lines.items()}
    ranked = {name: own for name, own in list(ranked.items())[:MOST_LINES] if own.groups >= FEWEST_GROUPS}
    weighed = {
        model.name: (truth.labels[model.answered] == 1, model.probabilities[model.answered, 1])
        for model in models
        if truth.binary and model.kind == "probabilities" and model.name in ranked
    }
    enough = support(truth, keep) >= FEWEST_GROUPS
    return Curves(
        confusion=pd.DataFrame(confusion[np.ix_(shown, shown)], names, names),
        roc={name: roc_curve(own.positive, own.for_roc)[:2] for name, own in ranked.items()},
        precision_recall={
            name: precision_recall_curve(own.positive, own.for_precision, drop_intermediate=True)[1::-1]
            for name, own in ranked.items()
        },
        clinicians={
            model.name: _operating_point(model, truth) for model in models if model.kind == "calls" and truth.binary
        },
        reliability=_reliability(lead, truth, counts) if enough else pd.DataFrame(),
        benefit=_benefit(weighed, truth),
        risks=_risks(labels, lead.probabilities[keep, 1], truth) if truth.binary and enough else pd.DataFrame(),
    )


def _operating_point(model: Scored, truth: Truth) -> tuple[float, float]:
    rates = pd.Series(model.decisions[model.answered, 1] > 0.5).groupby(truth.labels[model.answered]).mean()
    return rates.get(0, np.nan), rates.get(1, np.nan)


def _reliability(model: Scored, truth: Truth, counts: np.ndarray) -> pd.DataFrame:
    """With more than two classes: how often the most probable class is the true one."""
    if model.kind != "probabilities":
        return pd.DataFrame()
    keep = model.answered
    probabilities = model.probabilities[keep]
    chosen = np.ones(keep.sum(), int) if truth.binary else probabilities.argmax(axis=1)
    risks = probabilities[np.arange(len(chosen)), chosen]
    bins = calibration.reliability(
        truth.labels[keep] == chosen, risks, truth.groups[keep], counts[keep], int(np.clip(keep.sum() // 30, 3, 10))
    )
    return pd.DataFrame(
        [(risk, *rate.interval()) for risk, rate in bins], columns=["predicted", "observed", "low", "high"]
    )


def _benefit(pairs: dict[str, Line], truth: Truth) -> dict[str, Line]:
    everyone = {"treat all": (truth.labels == 1, np.ones(len(truth.labels)))} if pairs else {}
    return {
        name: (THRESHOLDS, calibration.net_benefit(positive, risks, THRESHOLDS, np.ones((len(risks), 1)))[:, 0])
        for name, (positive, risks) in (pairs | everyone).items()
    }


def _risks(labels: np.ndarray, risks: np.ndarray, truth: Truth) -> pd.DataFrame:
    """The share of each outcome's lesions in each twentieth of risk."""
    bins = np.minimum(risks * 20, 19).astype(int)
    shares = {
        name: np.bincount(bins[labels == k], minlength=20) / max((labels == k).sum(), 1)
        for k, name in enumerate(truth.classes)
    }
    return pd.DataFrame(shares, index=np.arange(20) / 20)
