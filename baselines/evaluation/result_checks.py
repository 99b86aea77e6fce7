"""Named checks of what a run found. A message never holds a lesion's id."""

from collections import Counter

import numpy as np
import pandas as pd

from dermprobe.baselines.evaluation.breakdowns import GAP, HELD_OUT, HOSPITAL
from dermprobe.baselines.evaluation.checks import Check, Weight, listing
from dermprobe.baselines.evaluation.shortcuts import CLEAR_FALL, Shortcut
from dermprobe.baselines.evaluation.statistics.intervals import Estimate
from dermprobe.features.common.errors import abbreviate

UNLIKE_SHARE = 0.1
# In half-widths of the interval. A report has dozens of subgroups, and one in twenty would pass 1 by chance.
CLEAR_GAP = 1.6


def _figure(own: Estimate) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*own.interval())


def shortcut_check(shortcuts: list[Shortcut]) -> list[Check]:
    """No check, where nothing that could be a shortcut was known and varied."""
    judged = [own for own in shortcuts if np.isfinite(own.alone.interval()[1])]
    blamed = next((own for own in judged if own.inflates), None)
    if blamed is None:
        message = f"The score does not rest on any of: {'; '.join(own.name for own in judged)}."
    else:
        message = f"The score may rest on {blamed.name}, which alone gives an AUROC of {blamed.alone.value:.2f}. "
        if np.isfinite(blamed.within.interval()[1]):
            message += f"{blamed.among.capitalize()}, the AUROC is {_figure(blamed.within)}, against "
            message += f"{blamed.pooled.value:.2f} overall."
        else:
            message += f"Too few lesions differ in class {blamed.among} to tell what else the model knows."
    return [Check("A shortcut to the label", blamed is None, message, Weight.DECISIVE)] * bool(judged)


def hospital_check(metrics: pd.DataFrame, hospitals: int) -> list[Check]:
    """`metrics` are the lead model's."""
    name = "Another hospital"
    if hospitals < 2:
        return []
    aurocs = metrics[(metrics["metric"] == "auroc") & (metrics["level"] == "")].dropna(subset="low").set_index("scope")
    if not {HOSPITAL, HELD_OUT} <= set(aurocs.index):
        message = (
            "No hospital could be scored with a model from the others: too few classes or patients were left. "
            "If patients are numbered within each hospital, pass --group hospital,patient_id."
        )
        return [Check(name, False, message, Weight.SERIOUS)]
    within, (held_out, low, high) = aurocs.loc[HOSPITAL, "value"], aurocs.loc[HELD_OUT, ["value", "low", "high"]]
    message = (
        f"At a hospital that was left out of training, the AUROC is {held_out:.2f} ({low:.2f} to {high:.2f}), against "
        f"{within:.2f} when it is not."
    )
    return [Check(name, not (high < within and 1 - held_out > 1.25 * (1 - within)), message, Weight.SERIOUS)]


def subgroup_check(metrics: pd.DataFrame) -> list[Check]:
    gaps = metrics[metrics["metric"].str.endswith(GAP)].dropna(subset="low")
    is_clear = gaps["value"] + CLEAR_GAP * (gaps["high"] - gaps["value"]) < 0
    worse = gaps[is_clear & (gaps["value"] <= -CLEAR_FALL)].sort_values("value")
    named = [f"{level.replace('=', ' ', 1)} (by {-gap:.2f})" for level, gap in worse[["level", "value"]].to_numpy()]
    message = f"The score is clearly lower for {abbreviate(named, 3)}." if named else "None scores clearly lower."
    return [Check("A subgroup that is served worse", not named, message, Weight.MINOR)] * bool(len(gaps))


def tuning_check(at_edge: list[str], folds: int) -> Check:
    """`at_edge` has a name each time a fold's tuned value lay at an end of its range."""
    return listing(
        "A tuned value at the edge of its range",
        [name for name, count in Counter(at_edge).items() if count > folds / 2],
        "Tuning reached the end of its range for {}. That usually means a very weak signal, or an all but perfect one.",
        "None in the models that make up final.",
        Weight.NONE,
    )


def shift_check(unlike: np.ndarray) -> Check:
    """`unlike` says, for each test lesion, whether one of its pictures is unlike all of training."""
    message = f"{unlike.sum()} of {len(unlike)} test lesions have a picture unlike any in training."
    passed = bool(unlike.mean() <= UNLIKE_SHARE or unlike.sum() < 3)
    return Check(
        "A test set unlike the training set",
        passed,
        message + ("" if passed else " Expect lower scores on them."),
        Weight.SERIOUS,
    )
