"""A methods paragraph, written from the run's real settings."""

import platform
import re

import numpy as np

from dermprobe.baselines.evaluation.description import patients_known
from dermprobe.baselines.evaluation.statistics.intervals import FEWEST_GROUPS
from dermprobe.baselines.training.labels import LabelledLesions
from dermprobe.baselines.training.options import Options
from dermprobe.baselines.training.plan import Plan
from dermprobe.baselines.training.refits import Refits
from dermprobe.features.common.versions import version_of
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.layouts.milk10k import CREDIT
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA, TRANSFER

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
STATISTICS_SOURCES = (
    "Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat 1979;6:65–70.",
    "Pedregosa F, et al. Scikit-learn: machine learning in Python. JMLR 2011;12:2825–2830.",
)
# By a word in the name of an encoder, a source of concepts or a model.
SOURCES = {
    "dinov2": "Oquab M, et al. DINOv2: learning robust visual features without supervision. arXiv:2304.07193.",
    "clip": "Radford A, et al. Learning transferable visual models from natural language supervision. ICML 2021.",
    "monet|shipped|estimated": "Kim C, et al. Transparent medical image AI via an image–text foundation model "
    "grounded in medical literature. Nat Med 2024;30:1154–1165.",
    "milk10k|@lesion|@zoom|estimated": CREDIT,
    "lightgbm": "Ke G, et al. LightGBM: a highly efficient gradient boosting decision tree. NeurIPS 2017.",
    "xgboost": "Chen T, Guestrin C. XGBoost: a scalable tree boosting system. KDD 2016.",
    "": "Lundberg SM, Lee SI. A unified approach to interpreting model predictions. NeurIPS 2017.",
}


def sweep_sources(plan: Plan) -> tuple[str, ...]:
    used = " ".join([*plan.final.members, *(block.source for block in plan.lead.blocks)]).casefold()
    return (*(source for word, source in SOURCES.items() if re.search(word, used)), *STATISTICS_SOURCES)


def _software(libraries: list[str]) -> str:
    versions = [f"{name} {version_of(name)}" for name in ("dermprobe", *libraries) if version_of(name)]
    return f"We used {_listed([f'Python {platform.python_version()}', *versions])}."


def _further(cohort: Cohort, plan: Plan, refits: Refits) -> str:
    """What only some runs do."""
    lesions = cohort.lesions
    sentences = {
        "Each hospital was scored alone, and by final fitted again without it or its patients.": refits.held_out,
        "To look for shortcuts, randomised trees predicted the label from the pictures' size and format, camera or "
        "border, "
        "or from the hospital, and final's AUROC was averaged over sets of lesions alike in each.": cohort.traits,
        "A test set was scored once, by models and thresholds fitted on all training lesions.": (
            lesions["label"][lesions["test"]].count()
        ),
        "The kernel head also learned from the training lesions' finer diagnoses.": "subtype" in lesions
        and "kernel-all" in plan.models,
        f"The cross-validation was repeated with {len(refits.repeats)} other seeds.": refits.repeats,
    }
    return "".join(f"{sentence} " for sentence, applies in sentences.items() if applies)


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _folds(cohort: Cohort, labelled: LabelledLesions, options: Options) -> str:
    own = cohort.lesions["fold"].iloc[labelled.rows].notna().all()
    how = "given with the data" if own else f"stratified by class (seed {options.seed})"
    whole = cohort.grouped_by + (" or an identical image" if cohort.images_were_read else "")
    if cohort.searched_for_copies:
        whole = f"{cohort.grouped_by} or the pictures that their embeddings showed to be copies"
    return f"{labelled.folds.max() + 1}-fold cross-validation, with folds {how} that never divide a {whole}"


def _aim(options: Options) -> str:
    aims = {"macro-f1": "macro F1", "balanced-accuracy": "balanced accuracy", "top": "the most probable class"}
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


def sweep_methods(cohort: Cohort, labelled: LabelledLesions, plan: Plan, options: Options, refits: Refits) -> str:
    blocks = plan.lead.blocks
    embeddings = [block for block in blocks if block.kind == EMBEDDING]
    inputs = [CONCEPT_SOURCES[block.source] for block in blocks if block.kind == CONCEPT][:1]
    if embeddings:
        views, encoders = _listed([block.view for block in embeddings]), _listed([block.source for block in embeddings])
        inputs.insert(0, f"embeddings of each view ({views}) from encoders that were not trained here ({encoders})")
        if re.search("@(lesion|zoom)", encoders):
            inputs[0] += ", on a crop about the lesion, which a network fitted to MILK10k's unlabelled pictures found"
    if any(block.kind == TRANSFER for block in blocks):
        inputs.append(
            "scores for MILK10k's diagnoses, from a linear map fitted to its labels and withheld from lesions whose "
            "pictures were recognised as its own"
        )
    if facts := [block.name for block in blocks if block.kind == METADATA]:
        inputs.append(f"metadata ({_listed(facts)})")
    libraries = ["scikit-learn", *(name for name in ("lightgbm", "xgboost") if f"{name}-all" in plan.models)]
    libraries += ["openvino", "torch", "timm", "open_clip_torch"] * cohort.images_were_read * bool(embeddings)
    return (
        f"{_opening(cohort, labelled)} Features were {'; '.join(inputs)}. Columns were standardised, blocks scaled to "
        "fixed shares of the variance, and missing values set to the mean. Performance was estimated by "
        f"{_folds(cohort, labelled, options)}. Scaling, tuning, calibration, ensemble weights and decision thresholds "
        f"(set for {_aim(options)}) were all learned inside each training fold. The recommended model, final, was "
        "fixed in advance as a weighted geometric mean of "
        f"{_listed(list(plan.final.members))}. Classes were not resampled, and each model's probabilities were "
        f"calibrated on its held-out scores. {_further(cohort, plan, refits)}{_statistics(cohort, options, 'final')} "
        f"{CROSS_VALIDATED} {_software(libraries)}"
    )


def evaluation_methods(cohort: Cohort, labelled: LabelledLesions, names: list[str], options: Options) -> str:
    return (
        f"{_opening(cohort, labelled)} We scored the given predictions of {_listed(names)} without refitting them, "
        "each on the lesions for which it had an answer; a lesion's score was the mean over its images. Learned "
        f"ensembles, and thresholds that were not fixed beforehand (set for {_aim(options)}), came from "
        f"{_folds(cohort, labelled, options)}. {_statistics(cohort, options, names[0])} {CROSS_VALIDATED} "
        f"{_software(['scikit-learn'])}"
    )
