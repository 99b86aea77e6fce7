"""The ISIC 2018, 2019 and 2020 challenges."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from features import cells
from features.cohort import Cohort
from features.datasets.finder import Finder
from features.datasets.locate import only, table_in, tables_in
from features.datasets.request import Request
from features.datasets.table import from_table
from features.datasets.tasks import Task, usual
from features.tables import Table, read_table

CREDIT = "ISIC challenge data, under CC BY-NC 4.0. The challenge's page names the contributors to credit."
YEAR = r"isic_?20(18|19|20)(_task3)?"
TRUTH = rf"{YEAR}_training_groundtruth(_v2)?"
EXTRAS = rf"{YEAR}_training_(metadata|lesiongroupings)"
IMAGE = ("image", "image_name")
FACTS = ("age_approx", "sex", "anatom_site_general", "anatom_site_general_challenge")
MALIGNANT = ("MEL", "BCC", "SCC", "AKIEC")


def tables(folder: Path) -> list[Path]:
    return tables_in(folder, TRUTH)


def load(folder: Path, found: list[Path], request: Request) -> Cohort:
    table = read_table(only(found), IMAGE)
    image = table.find(*IMAGE) or IMAGE[0]
    if table.find("target"):
        tasks = {"melanoma": Task(("other", "melanoma"), {"0": "other", "1": "melanoma"})}
        label = "target"
    else:
        classes = [header for header in table.headers if header != image]
        tasks = usual(tuple(classes), [name for name in classes if name.upper() in MALIGNANT], "MEL")
        table, label = table.with_column("label", cells.one_hot(table, classes)), "label"
    if extras := table_in(folder, EXTRAS):
        table = _joined(table, read_table(extras, IMAGE), image)
    lesion = table.find("lesion_id")
    defaults = Request(
        image=(image,),
        label=label,
        lesion=(lesion,) if lesion else None,
        group=table.find("patient_id"),
        metadata=tuple(name for name in FACTS if table.find(name)),
    )
    cohort = from_table(folder.resolve().name, table, request.over(defaults), Finder(folder), tasks, (), "dermoscopic")
    return replace(cohort, credit=CREDIT)


def _joined(truth: Table, extras: Table, image: str) -> Table:
    def plain(names: pd.Series) -> pd.Series:
        return names.str.casefold().str.removesuffix("_downsampled")

    facts = extras.frame.set_index(plain(extras[image])).drop(columns=extras[image].name)
    facts = facts[~facts.index.duplicated()]
    wanted = plain(truth[image])
    truth.refuse(truth[image], ~wanted.isin(facts.index), f"has no row in {extras.path.name}. Use matching tables")
    return Table(truth.path, truth.frame.join(facts.loc[wanted].set_axis(truth.frame.index)))
