"""Steps that several commands take."""

from dataclasses import fields, replace
from pathlib import Path

import pandas as pd

from dermprobe.baselines.commands.settings import Settings
from dermprobe.baselines.evaluation.results import Results
from dermprobe.baselines.external.matching import ExternalModel
from dermprobe.baselines.report.terminal import print_table, say
from dermprobe.baselines.runs.overwriting import require_usable
from dermprobe.baselines.runs.result import Result
from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError, abbreviate, unknown
from dermprobe.features.common.progress import console
from dermprobe.features.concepts import monet
from dermprobe.features.data import loading
from dermprobe.features.data.cohort import Cohort, is_dermoscopic
from dermprobe.features.data.reading.request import Request
from dermprobe.features.encoders.catalogue import FINDER, FINDER_MODEL
from dermprobe.features.encoders.jobs import Hardware
from dermprobe.features.matrix.build import MONET, Recipe, automatic_concepts, source_name, suits
from dermprobe.features.transfer.scores import DIAGNOSES

Data = loading.Data


def request_of(settings: Settings) -> Request:
    named = {item.name: getattr(settings, item.name) for item in fields(Request) if item.name in Settings.model_fields}
    files = (*settings.encoder_names, *settings.vocabulary, *(settings.predictions or ()), settings.mapping)
    return Request(**named, elsewhere=tuple(Path(file) for file in files if file and Path(file).is_file()))


def load_cohort(data: Data, settings: Settings) -> Cohort:
    require_usable(settings.cache)
    return loading.load(data, request_of(settings), settings.cache, settings.test)


def recipe_for(cohort: Cohort, settings: Settings) -> Recipe:
    names = settings.encoder_names
    if len(set(map(source_name, names))) < len(names):
        raise InputError(
            f"Two of the encoders {abbreviate(names)} would have the same name in the results. Rename a file."
        )
    source: str = settings.concepts
    store, may_use_milk10k = Store(settings.cache), settings.milk10k != "none"
    if source == "auto":
        source = automatic_concepts(cohort, names if may_use_milk10k else (), settings.weights, store)
    if source != MONET and "vocabulary" in settings.model_fields_set:
        raise InputError("--vocabulary needs --concepts monet: only MONET can score new concepts.")
    vocabulary = {
        concept.name: concept for name in settings.vocabulary if source == MONET for concept in monet.vocabulary(name)
    }
    recipe = Recipe(
        names,
        source,
        tuple(vocabulary.values()),
        settings.weights,
        Hardware(settings.device, settings.float32, settings.scheduler),
        tuple(filter(is_dermoscopic, cohort.views)),
        may_use_milk10k and suits(DIAGNOSES, names, settings.weights, store),
    )
    plain = {name.partition("@")[0] for name in recipe.networks}
    if finding := [name for name, encoder in recipe.networks.items() if encoder.finder]:
        if not may_use_milk10k:
            raise InputError(f"{finding[0]} needs the lesion finder, which --milk10k none rules out. Drop one of them.")
        plain |= {FINDER.name, FINDER_MODEL}
    for name in settings.weights.keys() - plain:
        raise unknown("encoder in --weights", name, sorted(plain))
    return recipe


def with_matching(results: Results, externals: list[ExternalModel]) -> Results:
    tallies = pd.DataFrame([external.tally for external in externals])
    return replace(results, tables=results.tables | {"matching": tallies})


def announce(cohort: Cohort) -> None:
    lesions = cohort.lesions
    kind = "synthetic training" if cohort.synthetic else "training"
    test = f" and {lesions['test'].sum():,} test lesions" if lesions["test"].any() else ""
    for source in cohort.sources:
        if source.flag in ("--label", "--group"):
            console.print(f"{source.what.capitalize()}: {source.where}.")
    console.print(
        f"{cohort.name}: {(~lesions['test']).sum():,} {kind} lesions{test}; views: {', '.join(cohort.views)}."
    )


def announce_exclusions(cohort: Cohort) -> None:
    for item in cohort.exclusions:
        console.print(f"Left out {len(item.names):,} {item.unit} ({item.reason}): {abbreviate(item.names, 3)}")


def show_result(result: Result) -> None:
    record = result.record
    origin = "SYNTHETIC lesions" if record["synthetic"] else record["name"]
    title = f"{origin}, task {record['task']}: held-out results with 95% intervals"
    tables = result.tables
    print_table(tables["models"].drop(columns="Description"), title)
    if len(record["featured"]) > 1 and "comparisons" in tables:
        compared = tables["comparisons"]
        print_table(compared[compared["Model"].isin(record["featured"])], "Paired differences")
    if "hospitals" in tables:
        print_table(tables["hospitals"].iloc[:, :5], "By hospital")
    say(record["headline"])
    for note in record["notes"]:
        say(f"Note: {note}")
    say(f"Report: {result.folder / 'report.html'}")
