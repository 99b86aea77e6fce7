"""95% intervals that hold in small samples.

The bootstrap knows only the kinds of group that were seen: with 12 of 12 found, every resample finds them all. So each
of its margins is combined, by squaring and adding, with how far the kinds that the sample missed could move the figure.
For a proportion that comes close to Wilson's interval, and in a large sample it adds next to nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from dermprobe.baselines.evaluation.statistics.metrics import macro, ratio

FEWEST_GROUPS = 5
# Both found by simulation: the share that cross-validation adds to the variance on noise, and the lead over guessing,
# in standard errors, at which it adds half as much.
EXTRA_VARIANCE = 1.25
HALF_STEADY = 10


@dataclass(frozen=True)
class Estimate:
    """`resampled` starts with the sample's own value, which rests on `groups` independent groups.
    Missed kinds of group could take it `down` or `up` by so much. `stretch` widens the bootstrap's margins.
    For a rate, `counted` is its numerator and its denominator."""

    resampled: np.ndarray
    groups: float
    down: float = 0
    up: float = 0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    stretch: float = 1
    counted: tuple[float, float] = (np.nan, np.nan)

    @property
    def value(self) -> float:
        return float(self.resampled[0])

    def interval(self) -> tuple[float, float, float]:
        """The value and the interval's ends, which are NaN where the groups are too few."""
        drawn = self.resampled[1:][np.isfinite(self.resampled[1:])]
        if self.groups < FEWEST_GROUPS or not len(drawn):
            return self.value, np.nan, np.nan
        low, high = np.quantile(drawn, [0.025, 0.975])
        low = self.value - np.hypot(self.stretch * (self.value - low), self.down)
        high = self.value + np.hypot(self.stretch * (high - self.value), self.up)
        return self.value, float(max(low, self.bounds[0])), float(min(high, self.bounds[1]))

    def p_value(self) -> float:
        """Against 0, from the margin on that side. Counting resamples gives no p small enough to survive correction."""
        value, low, high = self.interval()
        margin = value - low if value > 0 else high - value
        return float(2 * ndtr(ndtri(0.025) * abs(value) / margin)) if margin else float(value == 0)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two proportions, from the same resamples."""
        down, up = np.hypot(self.down, other.up), np.hypot(self.up, other.down)
        groups, stretch = min(self.groups, other.groups), max(self.stretch, other.stretch)
        return Estimate(self.resampled - other.resampled, groups, down, up, (-1, 1), stretch)


def effective_groups(groups: np.ndarray) -> float:
    """Kish's count: how many groups of equal size would weigh as these lesions' groups do."""
    sizes = np.bincount(groups)
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))


def proportion(resampled: np.ndarray, groups: float) -> Estimate:
    """A figure from 0 to 1. Kinds of group that make up about 3 / groups are missed one time in twenty."""
    missed = 1 - 0.05 ** (1 / max(groups, 1))
    return Estimate(resampled, groups, missed * resampled[0], missed * (1 - resampled[0]), (0, 1))


def area_under_roc(resampled: np.ndarray, groups: float) -> Estimate:
    """A kind of lesion that fools the model is ranked at random, which is half as far as wholly wrong."""
    whole = proportion(resampled, groups)
    return replace(whole, down=whole.down / 2, up=whole.up / 2)


def macro_average(per_class: Sequence[Estimate], groups: float) -> Estimate:
    """A missed kind of lesion moves two of the classes: its own, and the one that it is taken for."""
    present = [own for own in per_class if np.isfinite(own.value)]
    weight = 2 / max(len(present), 2) ** 2
    down, up = weight * sum(own.down for own in present), weight * sum(own.up for own in present)
    return Estimate(macro(np.array([own.resampled for own in per_class])), groups, down, up, (0, 1))


def weighted_mean(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Of AUROCs from separate sets of lesions. A part that a resample lacks is left out of that resample."""
    resampled, shares = np.array([own.resampled for own in parts]), np.array(weights)[:, None]
    mean = ratio(np.nansum(resampled * shares, axis=0), (np.isfinite(resampled) * shares).sum(axis=0))
    return area_under_roc(mean, sum(own.groups for own in parts))


def cross_validation_stretch(auroc: Estimate) -> float:
    """Each fold trains the models that score the others, so a fluke counts twice, and the bootstrap sees it once.

    That matters most on noise, and fades as the signal comes to rule the fits."""
    drawn = auroc.resampled[np.isfinite(auroc.resampled)]
    if not len(drawn) or not drawn.std():
        return 1
    lead = max(auroc.value - 0.5, 0) / drawn.std()
    return float(np.sqrt(1 + EXTRA_VARIANCE * HALF_STEADY / (HALF_STEADY + lead)))
