"""Every metric of one model on one set of lesions, for each resample."""

import numpy as np

from baselines.models.decisions import threshold_at_sensitivity
from baselines.outcomes import Scored
from baselines.stats import calibration, metrics
from baselines.truth import Truth

BENEFIT_THRESHOLDS = (0.05, 0.1, 0.2)

Values = dict[str, np.ndarray]


def headline(truth: Truth) -> str:
    return "auroc" if truth.binary else "macro_f1"


def score(model: Scored, truth: Truth, keep: np.ndarray, counts: np.ndarray) -> Values:
    """Metrics over the lesions in `keep`. A class's own are named `metric:class`. With two classes, the plain names
    are the positive class's; with more, `auroc` and `average_precision` are macro averages."""
    labels, one_hot, decisions = truth.labels[keep], truth.one_hot[keep], model.decisions[keep]
    counts = counts if keep.all() else counts[keep]
    per_class = metrics.decision_metrics(one_hot, decisions > 0.5, counts)
    called = decisions.argmax(axis=1)
    recall = metrics.decision_metrics(one_hot, called[:, None] == np.arange(one_hot.shape[1]), counts)["sensitivity"]
    values = {
        "macro_f1": metrics.macro(per_class["f1"]),
        "balanced_accuracy": metrics.macro(recall),
        "accuracy": metrics.mean(called == labels, counts),
    }
    probabilities = model.probabilities[keep]
    if model.kind != "calls":
        ranked = [
            metrics.ranking_metrics(one_hot[:, k], probabilities[:, k], counts) for k in range(len(truth.classes))
        ]
        per_class["auroc"], per_class["average_precision"] = (np.array(part) for part in zip(*ranked, strict=True))
    if model.kind == "probabilities":
        values["log_loss"] = metrics.log_loss(labels, probabilities, counts)
    if truth.binary:
        values |= {name: rows[1] for name, rows in per_class.items()}
        return values | _risk_metrics(model, one_hot[:, 1], keep, counts)
    values |= {name: metrics.macro(per_class[name]) for name in ("auroc", "average_precision") if name in per_class}
    present = np.unique(labels)
    return values | {f"{name}:{truth.classes[k]}": rows[k] for name, rows in per_class.items() for k in present}


def _risk_metrics(model: Scored, positive: np.ndarray, keep: np.ndarray, counts: np.ndarray) -> Values:
    values: Values = {}
    risks = model.probabilities[keep, 1]
    if model.screened is not None:
        screening = metrics.decision_metrics(positive[:, None], model.screened[keep, None] == 1, counts)
        values |= {f"screening_{name}": screening[name][0] for name in ("sensitivity", "specificity")}
    if model.kind == "probabilities":
        values["brier"] = calibration.brier(positive, risks, counts)
        values["observed_over_expected"] = calibration.observed_over_expected(positive, risks, counts)
        benefits = calibration.net_benefit(positive, risks, np.array(BENEFIT_THRESHOLDS), counts)
        values |= {
            f"net_benefit_{threshold:g}": row for threshold, row in zip(BENEFIT_THRESHOLDS, benefits, strict=True)
        }
    return values


def score_in_depth(model: Scored, truth: Truth, counts: np.ndarray, sensitivity: float) -> Values:
    """For a yes/no task: what takes a regression for each resample, and the threshold that hindsight would choose."""
    keep = model.answered
    positive, risks = truth.labels[keep] == 1, model.probabilities[keep, 1]
    if model.kind == "calls" or not positive.any():
        return {}
    threshold = threshold_at_sensitivity(risks, positive, sensitivity)
    values = {
        "hindsight_threshold": np.array([threshold]),
        "hindsight_sensitivity": np.array([(risks[positive] >= threshold).mean()]),
        "hindsight_specificity": metrics.ratio(
            np.array([(risks[~positive] < threshold).sum()]), np.array((~positive).sum())
        ),
    }
    if model.kind == "probabilities":
        values["calibration_slope"] = calibration.slope(positive, risks, counts[keep])
        values["calibration_intercept"] = calibration.intercept(positive, risks, counts[keep])
    return values
