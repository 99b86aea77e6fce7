"""Steps that several verbs take."""

from dataclasses import fields, replace
from pathlib import Path

from baselines.config import Settings
from baselines.output.folder import require_usable
from baselines.output.result import Result
from baselines.report.terminal import print_table, say
from features import concepts, datasets
from features.build import MONET, Recipe, automatic_concepts, source_name
from features.cohort import Cohort, is_dermoscopic
from features.datasets.request import Request
from features.errors import InputError, few, unknown
from features.jobs import Hardware
from features.progress import console
from features.store import Store

Data = str | Path | None


def request_of(settings: Settings) -> Request:
    return Request(
        **{item.name: getattr(settings, item.name) for item in fields(Request) if item.name in Settings.model_fields}
    )


def load_cohort(data: Data, settings: Settings) -> Cohort:
    require_usable(settings.cache)
    request = request_of(settings)
    cohort = datasets.load(data, request, settings.cache)
    if settings.test is None:
        return cohort
    return cohort.with_test(
        datasets.load(settings.test, replace(request, split="none", purpose="test"), settings.cache)
    )


def recipe_for(cohort: Cohort, settings: Settings) -> Recipe:
    names = settings.encoder_names
    if len(set(map(source_name, names))) < len(names):
        raise InputError(f"Two of the encoders {few(names)} would have the same name in the results. Rename a file.")
    source: str = settings.concepts
    if source == "auto":
        source = automatic_concepts(cohort, names, settings.weights, Store(settings.cache))
    if source != MONET and "vocabulary" in settings.model_fields_set:
        raise InputError("--vocabulary needs --concepts monet: only MONET can score new concepts.")
    vocabulary = {
        concept.name: concept
        for name in settings.vocabulary
        if source == MONET
        for concept in concepts.vocabulary(name)
    }
    recipe = Recipe(
        names,
        source,
        tuple(vocabulary.values()),
        settings.weights,
        Hardware(settings.device, settings.float32, settings.scheduler),
        tuple(filter(is_dermoscopic, cohort.views)),
    )
    plain = {name.partition("@")[0] for name in recipe.networks}
    for name in settings.weights.keys() - plain:
        raise unknown("encoder in --weights", name, sorted(plain))
    return recipe


def announce(cohort: Cohort) -> None:
    lesions = cohort.lesions
    kind = "synthetic training" if cohort.synthetic else "training"
    test = f" and {lesions['test'].sum():,} test lesions" if lesions["test"].any() else ""
    console.print(
        f"{cohort.name}: {(~lesions['test']).sum():,} {kind} lesions{test}; views: {', '.join(cohort.views)}."
    )


def announce_exclusions(cohort: Cohort) -> None:
    for item in cohort.exclusions:
        console.print(f"Left out {len(item.names):,} {item.unit} ({item.reason}): {few(item.names, 3)}")


def show_result(result: Result) -> None:
    record = result.record
    origin = "SYNTHETIC lesions" if record["synthetic"] else record["name"]
    title = f"{origin}, task {record['task']}: held-out results with 95% intervals"
    tables = result.tables
    print_table(tables["models"].iloc[:, [0, 2, 3, 4]], title)
    if len(record["featured"]) > 1 and "comparisons" in tables:
        compared = tables["comparisons"]
        print_table(compared[compared["Model"].isin(record["featured"])], "Paired differences")
    for note in record["notes"]:
        say(f"Note: {note}")
    say(f"Report: {result.folder / 'report.html'}")
