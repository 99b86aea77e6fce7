"""The points behind the report's plots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_curve

from dermprobe.baselines.evaluation.scoring import ranking, support
from dermprobe.baselines.evaluation.statistics import calibration
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.predictions import Predictions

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


def curves_of(lead: Predictions, models: list[Predictions], labelled: LabelledLesions, counts: np.ndarray) -> Curves:
    keep = lead.answered
    labels, present = labelled.labels[keep], np.unique(labelled.labels)
    confusion = np.zeros((len(labelled.classes),) * 2, int)
    np.add.at(confusion, (labels, lead.decisions[keep].argmax(axis=1)), 1)
    shown = np.union1d(present, np.flatnonzero(confusion.sum(axis=0)))
    names = [labelled.classes[label] for label in shown]

    if labelled.binary:
        lines = {model.name: (model, 1) for model in models if model.kind != "calls"}
    else:
        commonest = np.sort(np.argsort(-np.bincount(labels), kind="stable")[:MOST_LINES])
        lines = {labelled.classes[label]: (lead, label) for label in commonest}
    ranked = {name: ranking(model, labelled, model.answered, label) for name, (model, label) in lines.items()}
    ranked = {name: own for name, own in list(ranked.items())[:MOST_LINES] if own.groups >= FEWEST_GROUPS}
    weighed = {
        model.name: (labelled.labels[model.answered] == 1, model.probabilities[model.answered, 1])
        for model in models
        if labelled.binary and model.kind == "probabilities" and model.name in ranked
    }
    enough = support(labelled, keep) >= FEWEST_GROUPS
    return Curves(
        confusion=pd.DataFrame(confusion[np.ix_(shown, shown)], names, names),
        roc={name: roc_curve(own.positive, own.for_roc)[:2] for name, own in ranked.items()},
        precision_recall={
            name: precision_recall_curve(own.positive, own.for_precision, drop_intermediate=True)[1::-1]
            for name, own in ranked.items()
        },
        clinicians={
            model.name: _operating_point(model, labelled)
            for model in models
            if model.kind == "calls" and labelled.binary
        },
        reliability=_reliability(lead, labelled, counts) if enough else pd.DataFrame(),
        benefit=_benefit(weighed, labelled),
        risks=_risks(labels, lead.probabilities[keep, 1], labelled) if labelled.binary and enough else pd.DataFrame(),
    )


def _operating_point(model: Predictions, labelled: LabelledLesions) -> tuple[float, float]:
    rates = pd.Series(model.decisions[model.answered, 1] > 0.5).groupby(labelled.labels[model.answered]).mean()
    return rates.get(0, np.nan), rates.get(1, np.nan)


def _reliability(model: Predictions, labelled: LabelledLesions, counts: np.ndarray) -> pd.DataFrame:
    """With more than two classes: how often the most probable class is the true one."""
    if model.kind != "probabilities":
        return pd.DataFrame()
    keep = model.answered
    probabilities = model.probabilities[keep]
    chosen = np.ones(keep.sum(), int) if labelled.binary else probabilities.argmax(axis=1)
    risks = probabilities[np.arange(len(chosen)), chosen]
    bins = calibration.reliability(
        labelled.labels[keep] == chosen,
        risks,
        labelled.groups[keep],
        counts[keep],
        int(np.clip(keep.sum() // 30, 3, 10)),
    )
    return pd.DataFrame(
        [(risk, *rate.interval()) for risk, rate in bins], columns=["predicted", "observed", "low", "high"]
    )


def _benefit(pairs: dict[str, Line], labelled: LabelledLesions) -> dict[str, Line]:
    everyone = {"treat all": (labelled.labels == 1, np.ones(len(labelled.labels)))} if pairs else {}
    return {
        name: (THRESHOLDS, calibration.net_benefit(positive, risks, THRESHOLDS, np.ones((len(risks), 1)))[:, 0])
        for name, (positive, risks) in (pairs | everyone).items()
    }


def _risks(labels: np.ndarray, risks: np.ndarray, labelled: LabelledLesions) -> pd.DataFrame:
    """The share of each outcome's lesions in each twentieth of risk."""
    bins = np.minimum(risks * 20, 19).astype(int)
    shares = {
        name: np.bincount(bins[labels == k], minlength=20) / max((labels == k).sum(), 1)
        for k, name in enumerate(labelled.classes)
    }
    return pd.DataFrame(shares, index=np.arange(20) / 20)
