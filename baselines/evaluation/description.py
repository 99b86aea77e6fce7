"""Who is in the cohort, and what was left out."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from dermprobe.baselines.evaluation.statistics.privacy import FEWEST_SHARING, pool_rare
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.assemble import MAX_SUBGROUP_LEVELS, as_text

CLASS, HAS_VIEW = "class", "has view"
MOST_COLUMNS = 12


def sizes(cohort: Cohort, first: str = "training") -> pd.DataFrame:
    lesions = cohort.lesions
    part = lesions["test"].map({False: first, True: "test"})
    usable = cohort.images.dropna(subset="digest") if cohort.images_were_read else cohort.images
    heading, unit = ("patients", "patient") if lesions["patient"].notna().all() else ("groups kept whole", "group")
    table = pd.DataFrame(
        {
            heading: lesions[unit].groupby(part).nunique(),
            "lesions": part.value_counts(),
            "labelled lesions": lesions["label"].groupby(part).count(),
            "images": usable["lesion_id"].map(part).value_counts(),
        }
    )
    return table.fillna(0).astype(int).sort_index(ascending=False).rename_axis("part").reset_index()


def patients_known(cohort: Cohort) -> bool:
    return bool(cohort.lesions["patient"][~cohort.lesions["test"]].notna().all())


def people(cohort: Cohort) -> pd.Series:
    """Whose each lesion is, as far as can be told."""
    return cohort.lesions["patient"].fillna(cohort.lesions["group"])


def exclusions(cohort: Cohort, with_names: bool) -> pd.DataFrame:
    rows = [(item.unit, item.reason, name) for item in cohort.exclusions for name in item.names]
    table = pd.DataFrame(rows, columns=["what", "reason", "name"])
    if with_names:
        return table
    is_column = table["what"] == "columns"
    table["reason"] = table["reason"].mask(
        is_column, table["name"].astype("str") + ": " + table["reason"].astype("str")
    )
    return table.groupby(["what", "reason"], sort=False).size().reset_index(name="count")


def characteristics(cohort: Cohort, shareable: bool = False, first: str = "training") -> pd.DataFrame:
    """The usual first table of a paper, for the training lesions and any test lesions.
    A `shareable` one has no value that points to one person."""
    part = cohort.lesions["test"].map({False: first, True: "test"})
    table = _by_part(cohort, [first, "test"], part, shareable)
    if "test" in table and cohort.lesions["label"][cohort.lesions["test"]].isna().all():
        table = table[(table["characteristic"] != CLASS) | (table["value"] != "missing")].reset_index(drop=True)
        table.loc[table["characteristic"] == CLASS, "test"] = "unknown"
    return table


def hospitals(cohort: Cohort) -> pd.Series:
    """Missing where unknown, or where so few people share one that its name would point to them."""
    named = cohort.lesions["hospital"]
    return named.where(people(cohort).groupby(named).transform("nunique") >= FEWEST_SHARING)


def table_one(cohort: Cohort, ids: pd.Index, by: pd.Series) -> pd.DataFrame:
    """These lesions, with a column for each of the commonest values of `by` that enough people share."""
    sizes = people(cohort)[ids].groupby(by[ids]).nunique()
    shown = sizes[sizes >= FEWEST_SHARING].nlargest(MOST_COLUMNS).sort_index().index
    if shown.empty:
        return pd.DataFrame()
    parts = by[ids].map({value: f"{value}, n = {(by[ids] == value).sum():,}" for value in shown})
    further = cohort.subgroups.drop(columns=cohort.metadata.columns, errors="ignore")
    if by.name == "label" and "hospital" not in cohort.metadata and hospitals(cohort).nunique() > 1:
        further["hospital"] = hospitals(cohort)
    cohort = replace(cohort, metadata=cohort.metadata.join(further))
    table = _by_part(cohort, sorted(parts.dropna().unique()), parts.reindex(cohort.lesions.index), shareable=True)
    same_for_all = [CLASS] * (by.name == "label") + [HAS_VIEW] * (len(cohort.views) == 1)
    return table[~table["characteristic"].isin(same_for_all)]


def _by_part(cohort: Cohort, order: Iterable[str], parts: pd.Series, shareable: bool) -> pd.DataFrame:
    lesions = cohort.lesions
    views = pd.crosstab(cohort.images["lesion_id"], cohort.images["view"]).reindex(lesions.index) > 0
    metadata = cohort.metadata.rename(columns={CLASS: f"{CLASS} (metadata)"})
    facts = pd.concat([lesions["label"].rename(CLASS), metadata], axis=1)
    numeric = [
        name for name, column in facts.items() if column.dtype == float and column.nunique() > MAX_SUBGROUP_LEVELS // 2
    ]
    for name in metadata.columns.difference(numeric) if shareable else ():
        facts[name] = pool_rare(as_text(facts[name]), people(cohort).to_numpy())
    columns = {}
    for heading in filter(set(parts).__contains__, order):
        part = facts[parts == heading]
        cells = {}
        for name, column in part.items():
            if name in numeric:
                too_few = shareable and people(cohort)[column.dropna().index].nunique() < 4 * FEWEST_SHARING
                cells[name, "median (quartiles)"] = "too few" if too_few else _quartiles(column)
            else:
                counts = as_text(column).value_counts().sort_index()
                cells |= {(name, level): _share(count, len(part)) for level, count in counts.items()}
            if column.isna().any():
                cells[name, "missing"] = _share(column.isna().sum(), len(part))
        cells |= {(HAS_VIEW, view): _share(has[part.index].sum(), len(part)) for view, has in views.items()}
        columns[heading] = pd.Series(cells)
    table = pd.concat(columns, axis=1).fillna("0")
    table = table.rename_axis(["characteristic", "value"]).reset_index()
    places = pd.factorize(table["characteristic"])[0]
    return table.iloc[places.argsort(kind="stable")].reset_index(drop=True)


def _quartiles(column: pd.Series) -> str:
    """To three digits, since a quartile is somebody's own value, and may be a date or an id."""
    rounded = [float(f"{value:.3g}") for value in column.quantile([0.5, 0.25, 0.75])]
    return "{:g} ({:g} to {:g})".format(*rounded)


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
