"""Which models a sweep fits. All of it is fixed before any label is seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dermprobe.baselines.models import HEADS, head_class
from dermprobe.baselines.models.custom import CustomHead
from dermprobe.baselines.models.ensembles import Ensemble, GeometricMean, Stack, WeightedMean
from dermprobe.baselines.models.head import Head
from dermprobe.baselines.models.logistic import LogisticHead, SparseLogisticHead
from dermprobe.baselines.models.prevalence import PrevalenceHead
from dermprobe.features.common.errors import InputError, unknown
from dermprobe.features.matrix.blocks import CONCEPT, EMBEDDING, METADATA, TRANSFER, TRANSFERRED, Block

FINAL, ALL, BOTTLENECK, PREVALENCE = "final", "all", "bottleneck", "prevalence"
UNAIDED = "no-milk10k"
MAPPED = f"logistic-{ALL}"
# The MIDAS paper's ensembles of the three views.
PAPER_VIEWS = ("dermoscopic", "15cm", "30cm")


@dataclass(frozen=True)
class Model:
    name: str
    about: str
    head: Head
    inputs: str = ""
    is_alone: bool = False

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(self.head.blocks or ())


@dataclass(frozen=True)
class PlannedEnsemble:
    name: str
    about: str
    ensemble: Ensemble
    members: tuple[str, ...]
    from_paper: bool = False


@dataclass(frozen=True)
class Plan:
    """`explained` names the models and ensembles that get SHAP values."""

    models: dict[str, Model]
    lead_head: type
    ensembles: list[PlannedEnsemble]
    explained: frozenset[str]

    @property
    def final(self) -> PlannedEnsemble:
        return next(planned for planned in self.ensembles if planned.name == FINAL)

    @property
    def lead(self) -> Model:
        """The lead head on all features."""
        return max(self.ablation, key=lambda model: len(model.blocks))

    def only(self, models: Sequence[str], *ensembles: PlannedEnsemble) -> "Plan":
        """A part of the plan, with no explanations."""
        return Plan({name: self.models[name] for name in models}, self.lead_head, list(ensembles), frozenset())

    @property
    def ablation(self) -> list[Model]:
        """The lead head on all features, then on each set of inputs."""
        return [model for model in self.models.values() if type(model.head) is self.lead_head and model.inputs]

    @property
    def entries(self) -> list[PlannedEnsemble | Model]:
        return [*self.ensembles, *self.models.values()]


@dataclass(frozen=True)
class Inputs:
    about: str
    blocks: tuple[Block, ...]
    is_alone: bool


def plan_sweep(
    blocks: Sequence[Block],
    heads: Sequence[Any],
    seed: int,
    mix: dict[str, float] | None = None,
    externals: Sequence[str] = (),
) -> Plan:
    makers = named_heads(heads)
    built_in = [name for name in HEADS if name in makers]
    lead, sets = built_in[0], _input_sets(blocks)
    models = [
        Model(
            f"{head}-{name}",
            f"{head} on {inputs.about}",
            make(blocks=inputs.blocks, random_state=seed),
            inputs.about,
            inputs.is_alone,
        )
        for name, inputs in sets.items()
        for head, make in makers.items()
        if name == ALL or head == lead or f"{head}-{name}" in (mix or ())
    ]
    if "logistic" not in makers and any(
        block.kind == EMBEDDING for block in blocks
    ):  # Image maps are drawn from its slopes.
        models.append(Model(MAPPED, "logistic on all features", LogisticHead(tuple(blocks), seed)))
    if concepts := tuple(block for block in blocks if block.kind == CONCEPT):
        models.append(Model(BOTTLENECK, "sparse logistic on concept scores", SparseLogisticHead(concepts, seed)))
    models.append(Model(PREVALENCE, "class frequencies alone", PrevalenceHead((blocks[-1],), seed)))

    views = {block.view: f"{lead}-{block.view}" for block in blocks if block.kind == EMBEDDING and block.view in sets}
    members = (*(f"{head}-{ALL}" for head in built_in), *views.values())
    # With the lead head both with the scores and without, each fold's weights choose the scores' share.
    members += (f"{lead}-{UNAIDED}",) * (UNAIDED in sets)
    ensembles = [PlannedEnsemble(FINAL, "weighted geometric mean of the main models", GeometricMean(seed), members)]
    if len(members) > 1:
        ensembles += [
            PlannedEnsemble("mean", "plain mean of the main models", WeightedMean(None, seed), members),
            PlannedEnsemble("stack", "logistic regression on the main models", Stack(seed), members),
        ]
    if views.keys() >= set(PAPER_VIEWS):
        ensembles += paper_ensembles(tuple(views[view] for view in PAPER_VIEWS), seed)
    if externals:
        ensembles.append(
            PlannedEnsemble(
                "stack-with-others",
                "logistic regression on the main models and the other models",
                Stack(seed),
                (*members, *externals),
            )
        )
    if mix:
        ensembles.append(user_mix(mix, [*(model.name for model in models), *externals], seed))
    explained = {f"{head}-{ALL}" for head in makers}
    explained.update(
        name
        for planned in ensembles
        if not set(planned.members) & set(externals)
        for name in (planned.name, *planned.members)
    )
    return Plan({model.name: model for model in models}, head_class(lead), ensembles, frozenset(explained))


def paper_ensembles(members: tuple[str, ...], seed: int) -> list[PlannedEnsemble]:
    entries = (
        ("ensemble-a", "equal mean of the three views", WeightedMean(None, seed)),
        ("ensemble-b", "half dermoscopic, a quarter each of 15 cm and 30 cm", WeightedMean((2, 1, 1), seed)),
        ("ensemble-c", "logistic regression on the three views", Stack(seed)),
    )
    return [PlannedEnsemble(name, about, model, members, from_paper=True) for name, about, model in entries]


def user_mix(weights: dict[str, float], names: list[str], seed: int) -> PlannedEnsemble:
    for name in weights:
        if name not in names or name == PREVALENCE:
            raise unknown("model in --mix", name, [name for name in names if name != PREVALENCE])
    about = "weighted mean: " + ", ".join(f"{name} {weight:g}" for name, weight in weights.items())
    return PlannedEnsemble("mix", about, WeightedMean(tuple(weights.values()), seed), tuple(weights))


def named_heads(heads: Sequence[Any]) -> dict[str, Callable[..., Head]]:
    makers = dict(map(_maker, heads))
    if len(makers) < len(heads):
        raise InputError(
            "Two heads have the same name. Name each once, and pass your own estimators as (name, estimator) pairs."
        )
    if not makers.keys() & HEADS.keys():  # `final` is saved, and a user's own code cannot be.
        makers["logistic"] = LogisticHead
    return makers


def _maker(head: Any) -> tuple[str, Callable[..., Head]]:
    """From a head's name, an estimator, or a (name, estimator) pair."""
    if isinstance(head, str):
        if head.casefold() not in HEADS:
            raise unknown("head", head, HEADS)
        return head.casefold(), head_class(head.casefold())
    name, estimator = head if isinstance(head, tuple) else (type(head).__name__.casefold(), head)
    if name in HEADS or not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise InputError(f"The head '{name}' needs a name of its own, and predict_proba or decision_function.")
    return name, partial(CustomHead, estimator)


def _input_sets(blocks: Sequence[Block]) -> dict[str, Inputs]:
    """Everything, each part alone, and everything but each part. A set that repeats an earlier one is dropped."""
    sets: dict[str, Inputs] = {}

    def add(name: str, about: str, chosen: list[Block], is_alone: bool = True) -> None:
        if chosen and all(tuple(chosen) != earlier.blocks for earlier in sets.values()):
            sets[f"{name}-only" if name in sets else name] = Inputs(about, tuple(chosen), is_alone)

    embeddings = [block for block in blocks if block.kind == EMBEDDING]
    kinds = {"metadata": METADATA, "concepts": CONCEPT}
    add(ALL, "all features", list(blocks), is_alone=False)
    for name, kind in kinds.items():
        add(name, f"{name} alone", [block for block in blocks if block.kind == kind])
    for view, feature_group in {block.view: block.feature_group for block in embeddings}.items():
        add(view, f"the {feature_group} alone", [block for block in embeddings if block.view == view])
    for name, kind in kinds.items():
        add(f"no-{name}", f"all but {name}", [block for block in blocks if block.kind != kind], is_alone=False)
    add(UNAIDED, f"all but the {TRANSFERRED}", [block for block in blocks if block.kind != TRANSFER], is_alone=False)
    for encoder in dict.fromkeys(block.source for block in embeddings):
        add(encoder, f"{encoder} alone", [block for block in embeddings if block.source == encoder], is_alone=False)
    return sets
