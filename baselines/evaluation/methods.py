"""A methods paragraph, written from the run's real options."""

import numpy as np

from dermprobe.baselines.evaluation.description import patients_known
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import Plan
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA

CROSS_VALIDATED = (
    "For models fitted in each fold, AUROC ranked each lesion among its own fold's negatives, average precision used "
    "each risk over its fold's mean, and bootstrap margins were widened, by up to half near chance, for the dependence "
    "between folds."
)
CONCEPT_SOURCES = {
    "shipped": "the MONET concept scores that come with the data set",
    "estimated": "estimates of MONET's concept scores, from a linear map fitted to MILK10k's",
    "monet": "concept scores computed with MONET (Kim et al. 2024)",
}


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _folds(cohort: Cohort, labelled: LabelledLesions, options: Options) -> str:
    own = cohort.lesions["fold"].iloc[labelled.rows].notna().all()
    how = "given with the data" if own else f"stratified by class (seed {options.seed})"
    whole = cohort.grouped_by + (" or copies of an image" if cohort.images_were_read else "")
    return f"{labelled.folds.max() + 1}-fold cross-validation, with folds {how} that never divide a {whole}"


def _aim(options: Options) -> str:
    aims = {"macro-f1": "macro F1", "balanced-accuracy": "balanced accuracy"}
    return aims.get(options.rule, f"a sensitivity of {options.sensitivity:.0%}")


def _opening(cohort: Cohort, labelled: LabelledLesions) -> str:
    kind = "synthetic lesions, drawn by the program," if cohort.synthetic else "lesions"
    return (
        f"We studied {len(labelled.ids):,} {kind} in {len(np.unique(labelled.labels))} classes (task: {cohort.task})."
    )


def _statistics(cohort: Cohort, options: Options, lead: str) -> str:
    caveat = "" if patients_known(cohort) else f" Several {cohort.grouped_by}s may come from one patient."
    return (
        f"95% intervals came from {options.resamples:,} percentile bootstrap resamples of {cohort.grouped_by}s, each "
        "margin combined in quadrature with a rule-of-three allowance for small samples; a class that a resample lacks "
        f"was left out of its macro averages.{caveat} Figures that rest on fewer than {FEWEST_GROUPS} "
        f"{cohort.grouped_by}s are not given. Any other model was compared with {lead} on the same resamples, with "
        "p-values from the interval's margin and Holm's correction."
    )


def sweep_methods(cohort: Cohort, labelled: LabelledLesions, plan: Plan, options: Options) -> str:
    blocks = max((model.blocks for model in plan.models.values()), key=len)
    embeddings = [block for block in blocks if block.kind == EMBEDDING]
    inputs = [CONCEPT_SOURCES[block.source] for block in blocks if block.kind == CONCEPT][:1]
    if embeddings:
        views, encoders = _listed([block.view for block in embeddings]), _listed([block.source for block in embeddings])
        inputs.insert(0, f"embeddings of each view ({views}) from encoders that were not trained here ({encoders})")
    if facts := [block.name for block in blocks if block.kind == METADATA]:
        inputs.append(f"metadata ({_listed(facts)})")
    return (
        f"{_opening(cohort, labelled)} Features were {'; '.join(inputs)}. Columns were standardised, blocks scaled to "
        "fixed shares of the variance, and missing values set to the mean. Performance was estimated by "
        f"{_folds(cohort, labelled, options)}. Scaling, tuning, calibration, ensemble weights and decision thresholds "
        f"(set for {_aim(options)}) were all learned inside each training fold. The recommended model, final, was "
        "fixed in advance as a weighted geometric mean of "
        f"{_listed(list(plan.final.members))}. {_statistics(cohort, options, 'final')} {CROSS_VALIDATED}"
    )


def evaluation_methods(cohort: Cohort, labelled: LabelledLesions, names: list[str], options: Options) -> str:
    return (
        f"{_opening(cohort, labelled)} We scored the given predictions of {_listed(names)} without refitting them, "
        "each on the lesions for which it had an answer; a lesion's score was the mean over its images. Learned "
        f"ensembles, and thresholds that were not fixed beforehand (set for {_aim(options)}), came from "
        f"{_folds(cohort, labelled, options)}. {_statistics(cohort, options, names[0])} {CROSS_VALIDATED}"
    )
