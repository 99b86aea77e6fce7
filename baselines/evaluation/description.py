"""Who is in the cohort, and what was left out."""

import pandas as pd

from dermprobe.baselines.evaluation.statistics.privacy import FEWEST_SHARING, pool_rare
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.reading.assemble import MAX_SUBGROUP_LEVELS, as_text

CLASS, HAS_VIEW = "class", "has view"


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
    for is_test, part in facts.groupby(lesions["test"]):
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
        columns["test" if is_test else first] = pd.Series(cells)
    table = pd.concat(columns, axis=1).fillna("0")
    if "test" in table and lesions["label"][lesions["test"]].isna().all():
        table = table[~table.index.isin([(CLASS, "missing")])]
        table.loc[table.index.get_level_values(0) == CLASS, "test"] = "unknown"
    table = table.rename_axis(["characteristic", "value"]).reset_index()
    order = pd.factorize(table["characteristic"])[0]
    return table.iloc[order.argsort(kind="stable")].reset_index(drop=True)


def _quartiles(column: pd.Series) -> str:
    """To three digits, since a quartile is somebody's own value, and may be a date or an id."""
    rounded = [float(f"{value:.3g}") for value in column.quantile([0.5, 0.25, 0.75])]
    return "{:g} ({:g} to {:g})".format(*rounded)


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
