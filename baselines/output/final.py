"""`final`, fitted on every training lesion: its saved form, and its answers for the test lesions."""

import numpy as np
import pandas as pd

from baselines.config import Settings
from baselines.models.novelty import learn_novelty, unlike_training
from baselines.outcomes import decide
from baselines.output.estimators import dump_estimator
from baselines.output.model import CARD, NOVELTY, Card, estimator_file
from baselines.output.sheets import challenge_csv, spreadsheet_csv
from baselines.results.checks import shift_check
from baselines.results.findings import Findings
from baselines.results.scoring import score
from baselines.results.tables import COLUMNS, TEST, rows_of
from baselines.stats.bootstrap import resample_counts
from baselines.sweep.plan import FINAL
from baselines.sweep.runner import WHOLE, Sweep
from baselines.truth import truth_of
from features.build import Embedded
from features.checksums import name_of, sha256
from features.matrix import Features


def deliver_final(
    findings: Findings, sweep: Sweep, features: Features, embedded: Embedded, settings: Settings
) -> dict[str, bytes]:
    """The files. What the test lesions show is added to `findings`."""
    cohort, whole, members = findings.cohort, sweep.folds[WHOLE], sweep.plan.blends[0].members
    recipe = embedded.recipe
    rule = sweep.rule(FINAL, WHOLE, settings.rule, settings.sensitivity)
    novelty = learn_novelty(features[whole.training], whole.groups, settings.seed)
    files = {NOVELTY: dump_estimator(novelty)}
    for position, name in (*enumerate(members), (None, FINAL)):
        files[estimator_file(position)] = sweep.fits[name, WHOLE].arrays.pop("saved").tobytes()
    card = Card(
        task=cohort.task,
        classes=cohort.classes,
        trained=whole.classes.tolist(),
        thresholds=[threshold if np.isfinite(threshold) else None for threshold in rule.thresholds],
        members=members,
        blocks=features.blocks,
        encoders=recipe.encoders,
        recipes={name: name_of(target.recipe) for name, target in embedded.targets.items()},
        weights=recipe.weights,
        float32=settings.float32,
        concepts=recipe.concepts,
        vocabulary=recipe.vocabulary,
        dermoscopic=recipe.dermoscopic,
        columns=settings.model_dump(include={"image", "lesion", "view"}, exclude_none=True),
        synthetic=cohort.synthetic,
        checksums={name: sha256(content) for name, content in files.items()},
    )
    files[CARD] = card.model_dump_json(indent=1).encode()
    if not len(whole.held_out):
        return files

    lesions = cohort.lesions.iloc[whole.held_out]
    answers = decide(FINAL, "", sweep.probabilities(FINAL, WHOLE), np.zeros(len(lesions), int), [rule])
    table = pd.DataFrame(answers.probabilities, lesions.index, cohort.classes).reset_index()
    files["test_predictions.csv"] = spreadsheet_csv(table)
    labelled = lesions["label"].notna().to_numpy()
    if novelty:
        findings.checks.append(shift_check(unlike_training(novelty, features[whole.held_out])))
    if not labelled.all():
        files["submission.csv"] = challenge_csv(lesions.index[~labelled], answers.decisions[~labelled], cohort.classes)
    if labelled.any():
        truth = truth_of(cohort, cohort.lesions["test"] & cohort.lesions["label"].notna())
        known = decide(FINAL, "", answers.probabilities[labelled], truth.folds, [rule])
        values = score(known, truth, known.answered, resample_counts(truth.groups, settings.resamples, settings.seed))
        findings.metrics = pd.concat(
            [findings.metrics, pd.DataFrame(rows_of(FINAL, TEST, values, labelled.sum()), columns=COLUMNS)],
            ignore_index=True,
        )
    return files
