"""Named checks of the data: what should worry a reader. A message never holds a lesion's id."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats.contingency import expected_freq

from dermprobe.features.common.errors import abbreviate
from dermprobe.features.data.cohort import Cohort

# Cramér's V with the label.
TELLING_VALUE, TELLING_BLANK = 0.8, 0.4
COMMON_SHARE, BY_CHANCE = 0.1, 0.001
# The names that public data sets give to what is only known once the diagnosis is.
AFTER_DIAGNOSIS = re.compile(
    r"(^|_)(dx|iddx|diagnosis|benign_malignant|melanocytic|biops(y|ed|ied)|histo(patho)?logy|pathology|breslow)($|_)|^mel_"
)
FEWEST_IN_CLASS = 20


class Weight(IntEnum):
    """How far a failed check could change the conclusion."""

    NONE, MINOR, SERIOUS, DECISIVE = range(4)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    message: str
    weight: Weight = Weight.MINOR


def listing(name: str, found: list[str], worry: str, fine: str, weight: Weight = Weight.MINOR) -> Check:
    return Check(name, not found, worry.format(abbreviate(found, 8)) if found else fine, weight)


def _cautions(cohort: Cohort) -> list[Check]:
    return [Check(name, False, message, Weight.DECISIVE) for name, message in cohort.cautions.items()]


def _spellings(cohort: Cohort) -> list[Check]:
    names = sorted(cohort.lesions["label"].dropna().unique())
    alike = [f"{first} and {second}" for first, second in combinations(names, 2) if _look_alike(first, second)]
    worry = "These look like one class: {}. If they are, merge them with --classes."
    return [
        listing("Two spellings of one class", alike, worry, "No two classes have nearly the same name.", Weight.SERIOUS)
    ]


def _rare_classes(cohort: Cohort, folds: int) -> Check:
    lesions, fewest = cohort.lesions[~cohort.lesions["test"]], max(2 * folds, FEWEST_IN_CLASS)
    groups = lesions["group"].groupby(lesions["label"]).nunique()
    return listing(
        "A class too rare for the folds",
        [f"{name} ({count})" for name, count in groups.items() if count < fewest],
        f"Few {cohort.grouped_by}s in {{}}. Such a class is hard to learn, and its figures are unsteady.",
        f"Every class has at least {fewest} {cohort.grouped_by}s.",
    )


def _patients(cohort: Cohort) -> list[Check]:
    known = cohort.lesions["patient"][~cohort.lesions["test"]].notna()
    risk = "a patient with several lesions may be in several folds."
    if known.all():
        message = "No patient is in two folds."
    elif known.any():
        message = f"{(~known).sum():,} of the {len(known):,} lesions have no patient id, so {risk}"
    elif cohort.group_column:
        message = f"No column is known to hold patient ids. Unless each patient has one {cohort.group_column}, {risk}"
    else:
        message = f"No patient id was read, so {risk}"
    whole = f"Folds keep each {cohort.group_column} whole. " if cohort.group_column else ""
    return [Check("Patients kept whole", bool(known.all()), whole + message, Weight.SERIOUS)]


def _identical_images(cohort: Cohort) -> list[Check]:
    """No check, where no image was read."""
    if not cohort.images_were_read:
        return []
    labels = cohort.images["lesion_id"].map(cohort.lesions["label"])
    disputed = (labels.groupby(cohort.images["digest"]).nunique() > 1).sum()
    message = f"{disputed} images appear under more than one label. They share a fold, but a label is wrong."
    return [Check("Identical images under two labels", not disputed, message if disputed else "None.")]


def _copies(cohort: Cohort) -> list[Check]:
    if not (cohort.images_were_read or cohort.searched_for_copies):
        return []
    copies = cohort.copies
    joined = pd.concat([copies["lesion_id"], copies["lesion_id_other"]]).nunique()
    found = f"{joined:,} lesions have a picture so like another lesion's that folds keep them together."
    if cohort.searched_for_copies:
        message = f"{found} cases.html shows the pairs." if joined else "No copy of a picture was found."
    else:
        message = f"{found} " * bool(joined) + "Edited copies were not looked for: that needs the pictures' vectors."
    return [Check("Copies kept together", cohort.searched_for_copies, message, Weight.SERIOUS)]


def _telling_columns(cohort: Cohort) -> list[Check]:
    """No check, where there is no metadata and every lesion has every view."""
    lesions = cohort.lesions[~cohort.lesions["test"]]
    labels, facts = lesions["label"], cohort.metadata.loc[lesions.index]
    views = pd.crosstab(cohort.images["lesion_id"], cohort.images["view"]).reindex(lesions.index, fill_value=0)
    blanks = pd.concat([facts.isna(), (views == 0).add_suffix(" view")], axis=1)
    telling = [
        str(name)
        for name, column in facts.items()
        if AFTER_DIAGNOSIS.search(str(name)) or _association(column, labels) > TELLING_VALUE or _settles(column, labels)
    ]
    telling += [f"whether {name} is blank" for name, own in blanks.items() if _association(own, labels) > TELLING_BLANK]
    worry = "The label may be given away by: {}. If that was recorded after the diagnosis, leave it out."
    fine = "No metadata column does, by its name, its values or its blanks."
    return [listing("A column that all but gives the label", telling, worry, fine, Weight.DECISIVE)] * bool(
        telling or facts.size
    )


def _settles(column: pd.Series, labels: pd.Series) -> bool:
    """Whether one common value goes with a single class, far more often than chance would have it."""
    table = pd.crosstab(column, labels) if column.dtype != float else pd.DataFrame()
    if table.empty:
        return False
    sizes, shares = table.sum(axis=1), table.sum() / table.sum(axis=None)
    by_chance = shares[table.idxmax(axis=1)].to_numpy() ** sizes
    is_pure = (table.max(axis=1) == sizes) & (sizes >= COMMON_SHARE * len(column))
    return bool((is_pure & (by_chance < BY_CHANCE)).any())


def _look_alike(first: str, second: str) -> bool:
    """A slip of one letter, a question mark, or one name's initials."""
    short, long = sorted((first.casefold(), second.casefold()), key=len)
    initials = "".join(word[0] for word in re.findall(r"\w+", long))
    changes = [step for step in SequenceMatcher(None, short, long).get_opcodes() if step[0] != "equal"]
    changed = "".join(short[start:stop] + long[begin:end] for _, start, stop, begin, end in changes)
    is_slip = len(short) >= 5 and len(changed) <= 2 and not re.search(r"[\d+-]", changed)
    return is_slip or (len(short) > 1 and short == initials)


def _association(column: pd.Series, labels: pd.Series) -> float:
    """Cramér's V, less the part that chance gives a table of this size (Bergsma's correction)."""
    if column.dtype == float and column.nunique() > 10:
        column = pd.qcut(column, 10, labels=False, duplicates="drop")
    table = pd.crosstab(column, labels).to_numpy()
    if not table.size or min(table.shape) < 2 or table.sum() <= max(table.shape):
        return 0.0
    size, expected = table.sum(), expected_freq(table)
    free = np.array(table.shape) - 1
    strength = ((table - expected) ** 2 / expected).sum() / size - free.prod() / (size - 1)
    return float(np.sqrt(max(strength, 0) / (free - free**2 / (size - 1)).min()))


# Each looks at a cohort, and gives no check where it could not see what it needs.
CHECKS = (_cautions, _identical_images, _copies, _telling_columns, _spellings, _patients)


def data_checks(cohort: Cohort, folds: int) -> list[Check]:
    return [*(check for look in CHECKS for check in look(cohort)), _rare_classes(cohort, folds)]
