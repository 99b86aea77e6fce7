"""What a table's cells mean as numbers: scores, measurements with units, and one-hot marks."""

import pandas as pd

from dermprobe.features.data.tables.parse import UNKNOWN_CODE, blank, categories
from dermprobe.features.data.tables.table import Table

# A bound such as `>85` or `90+` counts as the bound itself.
MEASUREMENT = (
    r"^(?P<bound>[<>≤≥~]=?|ca\.?|approx\.?|about)?\s*"
    r"(?P<number>[-+]?[\d.,]+(?:e[-+]?\d+)?)(?P<plus>\+)?\s*"
    r"(?P<unit>[^\W\d].*|%)?$"
)
# The size of each unit, in the first unit of its kind.
UNITS = {
    r"mm|millimet(er|re)s?": ("length", 1.0),
    r"cm|centimet(er|re)s?": ("length", 10.0),
    r"(y|yrs?|years?)( old)?|y[/.]?o|j|jahre?|ans?|a[nñ]os?|anni": ("time", 1.0),
    r"mos?|mths?|months?": ("time", 1 / 12),
    r"wks?|weeks?": ("time", 7 / 365.25),
    r"days?": ("time", 1 / 365.25),
}
UNKNOWN_NINES = (999, 9999)


def _parsed(column: pd.Series) -> pd.Series:
    plain = column.str.normalize("NFKC").str.replace(",", ".").str.replace("−", "-")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    return values.where(values.abs() != float("inf"))


def _no_number(column: pd.Series) -> pd.Series:
    # "None" is a real answer among words, but only a gap among numbers.
    return blank(column) | (column.str.casefold() == "none")


def floats(table: Table, name: str, digits: pd.Series | None = None) -> pd.Series:
    """Floats, with decimal points or decimal commas; NaN where blank. `digits` are the cells without their units."""
    column = table[name]
    digits = column if digits is None else digits
    values = _parsed(digits)
    table.refuse(column, values.isna() & ~_no_number(column), "is not a number. Correct it, or leave it empty")
    commas = digits.str.contains(",", regex=False)
    thousands = digits.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
    if thousands[commas].all():
        table.refuse(column, commas, "could hold a decimal comma or a thousands separator. Write it without the comma")
    return values


def unit_scores(table: Table, name: str) -> pd.Series:
    scores = floats(table, name)
    table.refuse(table[name], (scores < -1e-6) | (scores > 1 + 1e-6), "is not a score between 0 and 1")
    return scores.clip(0, 1)


def _measured(column: pd.Series) -> pd.DataFrame:
    """Each cell's `number`, and its unit's `kind` and `size`. A word that is no known unit, and is not the one word
    that most of the column ends in, leaves no number: `5o` is a typo, and `2b` a stage."""
    text = column.str.normalize("NFKC").str.casefold().str.replace("−", "-").str.rstrip(".")
    parts = text.str.extract(MEASUREMENT).replace("", None).assign(kind=None, size=1.0)
    for pattern, (kind, size) in UNITS.items():
        parts.loc[parts["unit"].str.fullmatch(pattern), ["kind", "size"]] = kind, size
    other = parts["unit"].notna() & parts["kind"].isna()
    if parts["unit"].nunique() > 1 or other.sum() <= parts["number"].count() / 2:
        parts.loc[other, "number"] = None
    return parts


def measurements(table: Table, name: str) -> pd.Series:
    """Numbers in the column's commonest unit, which also holds for cells with none. Codes for unknown are NaN."""
    column, parts = table[name], _measured(table[name])
    values = floats(table, name, parts["number"].fillna(""))
    known = parts[parts["kind"].notna()]
    if len(known):
        kind, size = known.groupby(["kind", "size"]).size().idxmax()
        table.refuse(column, parts["kind"].notna() & (parts["kind"] != kind), f"is not a {kind}, as the others are")
        bare = values.notna() & parts["kind"].isna()
        if bare.sum() > len(known):  # Only the odd ones out were given a unit, so the usual one is not written down.
            odd = parts["kind"].notna() & (parts["size"] != 1)
            table.refuse(column, odd, "has a unit, but most cells have none. Use one unit for the whole column")
        values = values.where(bare, values * parts["size"] / size)
    return values.mask(unknown_codes(column, values))


def unknown_codes(column: pd.Series, values: pd.Series) -> pd.Series:
    """-1 or -99 where nothing else is negative, and 999 where nothing else comes near it."""
    coded = column.str.fullmatch(UNKNOWN_CODE)
    others = values[~coded].dropna()
    if (others < 0).any() or set(others) == {1}:
        coded[:] = False
    nines = values.isin(UNKNOWN_NINES)
    return coded | (nines & (values[~nines].max() < min(UNKNOWN_NINES) / 5))


def numbers_or_categories(table: Table, name: str) -> pd.Series:
    """Numbers if most filled cells are, so that one typo is an error and does not turn ages into categories.
    A column that is nearly all bounds, such as `<40` and `>=40`, holds bands."""
    column = table[name]
    parts = _measured(column[~_no_number(column)])
    is_number = _parsed(parts["number"].fillna("")).notna()
    is_exact = is_number & parts["bound"].isna() & parts["plus"].isna()
    return measurements(table, name) if is_number.mean() > 0.5 and is_exact.mean() > 0.2 else categories(table, name)


def marks(column: pd.Series) -> pd.Series:
    """1 for a tick, 0 for none, and NaN for anything else."""
    words = column.str.casefold()
    ticked = words.isin(["true", "yes", "x", "checked"]) | (_parsed(column) == 1)
    empty = words.isin(["", "false", "no", "unchecked"]) | (_parsed(column) == 0)
    return ticked.astype(float).where(ticked | empty)


def one_hot(table: Table, classes: list[str]) -> pd.Series:
    """The class whose column holds the 1 in each row; missing where all are empty."""
    ticks = pd.DataFrame({name: marks(table[name]) for name in classes})
    unlabelled = pd.concat([table[name] == "" for name in classes], axis=1).all(axis=1)
    wrong = ~unlabelled & (ticks.sum(axis=1, skipna=False) != 1)
    table.refuse(table.frame.iloc[:, 0], wrong, "needs a 1 in exactly one class column and 0 in the others")
    return ticks.idxmax(axis=1).astype("str").mask(unlabelled)
