"""From the parts that were read to one study: their task and classes, their ids, and the files that none used."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dermprobe.features.common.errors import InputError, abbreviate
from dermprobe.features.data import tasks
from dermprobe.features.data.cohort import UNNAMED_VIEW, Cohort, Exclusion, Source
from dermprobe.features.data.groups import joined_groups
from dermprobe.features.data.positive import positive_last
from dermprobe.features.data.reading.columns import NONE
from dermprobe.features.data.reading.part import Part
from dermprobe.features.data.reading.request import Request
from dermprobe.features.data.tables import parse


def study(training: Sequence[Part], test: Part | None, request: Request) -> Cohort:
    parts = [*training, *filter(None, [test])]
    _refuse_unmet_choices(training, request)
    cohorts = _with_tasks(parts, request)
    if len(training) > 1:
        cohorts = [_combined(cohorts[: len(training)], request.hospital != NONE), *cohorts[len(training) :]]
    cohort = _with_test(*cohorts) if test else cohorts[0]
    cohort = _with_classes(cohort, request, {name for part in parts for name in _diagnoses_of(part)})
    outside = cohort.lesions.index[cohort.lesions["diagnosis"].notna() & cohort.lesions["label"].isna()]
    chosen = "--classes" if request.classes else f"the task '{cohort.task}'"
    cohort = cohort.without_lesions(outside, f"its diagnosis is outside {chosen}")
    if test:
        _refuse_strange_classes(cohort, set() if request.classes else set(_diagnoses_of(parts[0])))
    return _noting_unused(cohort, parts)


def _refuse_unmet_choices(parts: Sequence[Part], request: Request) -> None:
    met = frozenset().union(*(part.choices for part in parts))
    for column, values in (request.keep or {}).items() if request.for_training else ():
        if unmet := [value for value in values if (column, value) not in met]:
            raise InputError(f"--keep: no row has '{unmet[0]}' in the column '{column}'. Check its spelling.")


def _diagnoses_of(part: Part) -> list[str]:
    return [name for task in (part.tasks or {}).values() for name in (*task.of, *task.classes)]


def _with_tasks(parts: list[Part], request: Request) -> list[Cohort]:
    """Each part's lesions with a `label`. The parts that no layout describes share their tasks and spellings."""
    every = pd.concat([part.cohort.lesions["diagnosis"] for part in parts], keys=range(len(parts)))
    spelt = parse.one_spelling(every, parse.plain(every))
    is_plain = every.index.get_level_values(0).isin([place for place, part in enumerate(parts) if not part.tasks])
    found = tasks.found_in(spelt[is_plain])
    name = None if _names_own_class(request) else request.task
    cohorts = []
    for place, part in enumerate(parts):
        cohort, offered = part.cohort, part.tasks or found
        diagnoses = cohort.lesions["diagnosis"]
        if not part.tasks:
            diagnoses = spelt[every.index.get_level_values(0) == place].set_axis(diagnoses.index)
        task_name, task = tasks.choose(offered, name if offered[next(iter(offered))].classes else None)
        # A guess outside the task is still an answer: "no" in a yes/no task, and a wrong one otherwise.
        outside = task.classes[0] if len(task.classes) == 2 else "outside the task"
        guesses = {rank: task.labels(own).fillna(outside).mask(own.isna()) for rank, own in cohort.impressions.items()}
        cohorts.append(
            replace(
                cohort,
                task=task_name,
                classes=task.classes,
                lesions=cohort.lesions.assign(diagnosis=diagnoses, label=task.labels(diagnoses)),
                impressions=pd.DataFrame(guesses),
                covered={name: tuple(map(str.casefold, task.of)) for name, task in offered.items()},
            )
        )
    return _in_one_spelling(cohorts) if len(cohorts) > 1 else cohorts


def _names_own_class(request: Request) -> bool:
    return bool(request.task and request.task.casefold() in map(str.casefold, request.classes or ()))


def _in_one_spelling(cohorts: list[Cohort]) -> list[Cohort]:
    """The first's names for classes and categories. In one yes/no task, `other` and `not melanoma` are one class."""
    first = cohorts[0]
    names = pd.Series([name for cohort in cohorts for name in cohort.classes], dtype="str")
    spelling = dict(zip(names, names.groupby(parse.plain(names)).transform("first"), strict=True))
    for cohort in cohorts:
        if cohort.task == first.task != tasks.DIAGNOSIS and len(cohort.classes) == len(first.classes) == 2:
            spelling |= dict(zip(cohort.classes, first.classes, strict=True))
    return [
        replace(
            cohort,
            classes=tuple(dict.fromkeys(spelling[name] for name in cohort.classes)),
            lesions=cohort.lesions.assign(label=cohort.lesions["label"].map(spelling).astype("str")),
        )
        for cohort in cohorts
    ]


def _with_classes(cohort: Cohort, request: Request, known: set[str]) -> Cohort:
    lesions = cohort.lesions
    if not request.classes or lesions["diagnosis"].isna().all():
        return cohort
    labels = tasks.merged(lesions["label"], lesions["diagnosis"], request.classes, known)
    name, task = tasks.choose(tasks.found_in(labels), request.task if _names_own_class(request) else None)
    left_out = cohort.noting(
        "columns", "clinicians' guesses do not follow --classes", ["impressions"][: cohort.impressions.size]
    )
    lesions = lesions.assign(label=task.labels(labels))
    return replace(left_out, task=name, classes=task.classes, lesions=lesions, impressions=pd.DataFrame())


def _combined(cohorts: list[Cohort], are_hospitals: bool) -> Cohort:
    """Several DATA. An id that two of them use may be one patient or two, so its lesions share a fold."""
    first = cohorts[0]
    views = sorted({view for cohort in cohorts for view in cohort.views} - {UNNAMED_VIEW})
    if len(views) == 1:
        cohorts = [replace(cohort, images=cohort.images.assign(view=views[0])) for cohort in cohorts]
    if are_hospitals:
        cohorts = [replace(own, lesions=own.lesions.fillna({"hospital": own.name})) for own in cohorts]
    cohort = _stacked(cohorts)
    for own in cohorts:
        lacking = cohort.metadata.columns.difference(own.metadata.columns)
        cohort = cohort.noting("columns", f"absent from {own.name}", lacking)
    labels = cohort.lesions["label"]
    is_alike = all(own.classes == first.classes for own in cohorts)
    sources = [replace(source, what=f"{own.name}: {source.what}") for own in cohorts for source in own.sources]
    return replace(
        cohort,
        name="+".join(own.name for own in cohorts),
        classes=first.classes if is_alike else positive_last(labels),
        sources=tuple(sources),
    )


def _with_test(cohort: Cohort, other: Cohort) -> Cohort:
    """With every lesion of `other` as a test lesion."""
    other = other.seen_as(cohort.views)
    shared = cohort.lesions.index.intersection(other.lesions.index[other.lesions["has_id"]])
    if len(shared):
        raise InputError(
            f"The training and test data both have the lesions {abbreviate(shared)}. "
            "Remove them from one, or give different lesions different ids."
        )
    columns = cohort.metadata.columns
    cohort = cohort.noting("columns", "absent from the test data", columns.difference(other.metadata.columns))
    other = replace(
        other,
        name="test",
        lesions=other.lesions.assign(test=True),
        images=other.images.reindex(columns=cohort.images.columns),
        metadata=other.metadata[other.metadata.columns.intersection(columns)],
        concepts=cohort.concepts,
    )
    sources = (*cohort.sources, *(replace(source, what=f"test: {source.what}") for source in other.sources))
    return replace(_stacked([replace(cohort, name=""), other]), name=cohort.name, sources=sources)


def _refuse_strange_classes(cohort: Cohort, known: set[str]) -> None:
    lesions = cohort.lesions
    seen = set(lesions["label"][~lesions["test"]])
    strange = sorted(set(lesions["label"].dropna()) - seen - known)
    if strange:
        raise InputError(
            f"The test data has the classes {abbreviate(strange)}, which training lacks (it has "
            f"{abbreviate(sorted(seen), 20)}). "
            "Choose or merge them with --classes, or choose a --task that both share."
        )


def _stacked(cohorts: list[Cohort]) -> Cohort:
    """A lesion's or a picture's name that two parts use gets its part's name before it."""
    ids = pd.concat([cohort.lesions.index.to_series() for cohort in cohorts])
    names = pd.concat([cohort.images["image"].drop_duplicates() for cohort in cohorts])
    cohorts = [_prefixed(cohort, set(ids[ids.duplicated()]), set(names[names.duplicated()])) for cohort in cohorts]

    def stack(part: str) -> pd.DataFrame:
        return pd.concat([getattr(cohort, part) for cohort in cohorts]).sort_index()

    lesions = stack("lesions")
    links = [parse.folded(lesions["patient"]), parse.folded(lesions["group"])]
    metadata = _stacked_metadata(cohorts).reindex(lesions.index)
    subgroups = stack("subgroups").astype("str").apply(_first_spelling)
    return replace(
        cohorts[0],
        lesions=lesions.assign(
            group=joined_groups(lesions["group"], links), hospital=_first_spelling(lesions["hospital"])
        ),
        images=stack("images").sort_values(["lesion_id", "view", "image"], ignore_index=True),
        metadata=metadata,
        subgroups=subgroups,
        impressions=stack("impressions"),
        concepts=cohorts[0].concepts if len({cohort.concepts for cohort in cohorts}) == 1 else (),
        exclusions=tuple(item for cohort in cohorts for item in cohort.exclusions),
        cautions={name: text for cohort in cohorts for name, text in cohort.cautions.items()},
        group_column=max(cohort.group_column for cohort in cohorts),
        credit=" ".join(dict.fromkeys(cohort.credit for cohort in cohorts if cohort.credit)),
        synthetic=any(cohort.synthetic for cohort in cohorts),
    )


def _prefixed(cohort: Cohort, ids: set[str], names: set[str]) -> Cohort:
    if not cohort.name:
        return cohort
    new = {old: f"{cohort.name}/{old}" for old in cohort.lesions.index.intersection(list(ids))}
    lesions, images = cohort.lesions, cohort.images
    # Two files of one name are not one lesion, as two lesions of one id may be.
    by_picture = ~lesions["has_id"] & lesions["patient"].isna() & lesions.index.isin(list(new))
    lesions = lesions.assign(group=lesions["group"].mask(by_picture, f"{cohort.name}/" + lesions["group"]))
    images = images.assign(
        lesion_id=images["lesion_id"].map(lambda old: new.get(old, old)).astype("str"),
        image=images["image"].mask(images["image"].isin(names), f"{cohort.name}/" + images["image"]),
    )
    tables = {part: getattr(cohort, part).rename(index=new) for part in ("metadata", "subgroups", "impressions")}
    return replace(cohort, lesions=lesions.rename(index=new), images=images, **tables)


def _stacked_metadata(cohorts: list[Cohort]) -> pd.DataFrame:
    columns = {}
    for name in dict.fromkeys(name for cohort in cohorts for name in cohort.metadata):
        known = [cohort.metadata[name].dropna() for cohort in cohorts if name in cohort.metadata]
        filled = [column for column in known if len(column)] or known[:1]
        if len({column.dtype == float for column in filled}) > 1:
            raise InputError(f"Column '{name}' holds numbers in one part of the data, and words in another.")
        column = pd.concat(filled)
        columns[name] = column if column.dtype == float else _first_spelling(column)
    return pd.DataFrame(columns)


def _first_spelling(column: pd.Series) -> pd.Series:
    return column.groupby(parse.plain(column)).transform("first")


def _noting_unused(cohort: Cohort, parts: list[Part]) -> Cohort:
    used = set().union(*(part.inventory.used for part in parts))
    unused: dict[str, dict[str, str]] = {}
    for part in parts:
        for reason, paths in part.inventory.unused(used).items():
            unused.setdefault(reason, {}).update({path: part.inventory.relative(path) for path in paths})
    items = [Exclusion("files", reason, tuple(sorted(names.values()))) for reason, names in unused.items() if names]
    found = cohort.images["path"].dropna()
    where = Source("pictures", f"{len(found):,} of {len(cohort.images):,} found{_where(found, parts)}")
    return replace(
        cohort,
        files_found=len(used) + sum(len(item.names) for item in items),
        exclusions=(*cohort.exclusions, *items),
        sources=(*cohort.sources, where),
    )


def _where(paths: pd.Series, parts: list[Part]) -> str:
    places = set()
    for part in parts:
        inventory = part.inventory
        tops = (name.partition("/") for name, path in inventory.pictures.items() if path in inventory.used)
        places |= {f"{top}/" if slash else f"{inventory.name}/" for top, slash, _ in tops}
        places |= {path.name for path in inventory.containers if inventory.holds_used_pictures(path)}
    return f", in {abbreviate(sorted(places), 3)}" if len(paths) and places else ""
