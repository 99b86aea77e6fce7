"""From a head's held-out scores to the logits of calibrated probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from dermprobe.baselines.models.tuning import centred, log_prior

MIXING_PENALTY = 30.0
# Weak priors. They keep the fit finite where the scores separate the classes, or a class is absent.
SLOPE_PENALTY = 0.1
BIAS_PENALTY = 0.1


@dataclass(frozen=True)
class Affine:
    """`scores @ matrix + bias`. Being affine, it carries exact Shapley values through."""

    matrix: np.ndarray
    bias: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.matrix + self.bias


def softmax_loss(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed log loss and its gradient, for logits laid out (classes, rows), which is the quicker way round."""
    shifted = logits - logits.max(axis=0)
    gradient = np.exp(shifted)
    totals, labelled = gradient.sum(axis=0), (labels, np.arange(len(labels)))
    gradient /= totals
    gradient[labelled] -= 1
    return float(np.log(totals).sum() - shifted[labelled].sum()), gradient


def calibrate(scores: np.ndarray, labels: np.ndarray, mixing: bool = True) -> Affine:
    """A multinomial logistic regression on one score per class, shrunk toward temperature scaling.

    With few lesions it learns little more than a slope and the class frequencies. With many, `mixing` also lets each
    class draw on the others' scores. The slope is never negative, so chance dips in held-out scores are not learned."""
    classes = scores.shape[1]
    mixing = mixing and classes > 2  # With two classes, all that it could add is a negative slope.
    mean = scores.mean(axis=0)
    spread = (scores - mean).std(axis=0)
    overall = float(np.sqrt((spread**2).mean())) or 1.0
    spread = np.maximum(spread, 0.05 * overall)
    # A rare class's scores vary less and need a steeper slope. Halfway to standardising them did best.
    unit = np.sqrt(spread * overall) if mixing else np.full(classes, overall)
    common, own = (np.ascontiguousarray(((scores - mean) / scale).T) for scale in (unit, spread))
    prior = log_prior(labels, classes)

    def unpack(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return point[0], point[1 : 1 + classes], point[1 + classes :].reshape(classes, classes) * mixing

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        slope, bias, mix = unpack(point)
        loss, pull = softmax_loss(slope * common + mix.T @ own + (prior + bias)[:, None], labels)
        gradient = np.concatenate([[np.vdot(pull, common)], pull.sum(axis=1), (own @ pull.T).ravel() * mixing])
        return loss + penalties @ point**2 / 2, gradient + penalties * point

    penalties = np.repeat([SLOPE_PENALTY, BIAS_PENALTY, MIXING_PENALTY], [1, classes, classes**2])
    bounds = [(0, None)] + [(None, None)] * (len(penalties) - 1)
    found = minimize(
        objective, np.zeros(len(penalties)), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    slope, bias, mix = unpack(found.x)
    matrix = centred(np.diag(slope / unit) + mix / spread[:, None])
    return Affine(matrix, centred(prior + bias) - mean @ matrix)
