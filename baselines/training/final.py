"""`final`, fitted on every training lesion, and its answers for the test lesions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from dermprobe.baselines.models.ensembles import Ensemble
from dermprobe.baselines.models.head import Head
from dermprobe.baselines.models.neighbours import Neighbours
from dermprobe.baselines.models.novelty import Novelty, learn_novelty, unlike_training
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import FINAL
from dermprobe.baselines.training.predictions import Predictions, decide
from dermprobe.baselines.training.sweep import WHOLE, Sweep
from dermprobe.features.matrix.features import Features


@dataclass(frozen=True)
class FinalModel:
    """`members` and `ensemble` are the saved estimators. `trained` are the positions of the classes that training had.

    `training` are the cohort's rows that it learned. `test` and `unlike_training` have one for each other lesion."""

    members: dict[str, bytes]
    ensemble: bytes
    trained: list[int]
    thresholds: np.ndarray
    novelty: dict[str, Novelty]
    training: np.ndarray
    neighbours: Neighbours | None
    test: Predictions
    unlike_training: np.ndarray


def final_model(sweep: Sweep, features: Features, options: Options) -> FinalModel:
    whole, rule = sweep.folds[WHOLE], sweep.rule(FINAL, WHOLE, options)
    novelty = learn_novelty(features[whole.training], whole.groups, options.seed)
    # Taken out of the sweep, so that the largest arrays of a run are not held twice.
    saved = {name: sweep.fits[name, WHOLE].arrays.pop("saved").tobytes() for name in (*sweep.plan.final.members, FINAL)}
    one_fold = np.zeros(len(whole.held_out), int)
    return FinalModel(
        members={name: saved[name] for name in sweep.plan.final.members},
        ensemble=saved[FINAL],
        trained=whole.classes.tolist(),
        thresholds=rule.thresholds,
        novelty=novelty,
        training=whole.training,
        neighbours=Neighbours.learn(features[whole.training], options.seed),
        test=decide(FINAL, "", sweep.probabilities(FINAL, WHOLE), one_fold, [rule]),
        unlike_training=unlike_training(novelty, features[whole.held_out]) if len(one_fold) else one_fold.astype(bool),
    )


def ensemble_probabilities(members: Iterable[Head], ensemble: Ensemble, features: Features) -> np.ndarray:
    """A column for each class that training had."""
    logits = [head.logits(features.only(head.blocks or ())) for head in members]
    return softmax(ensemble.logits(np.stack(logits, axis=1)), axis=1)
