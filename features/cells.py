"""What a table's text cells mean: numbers, categories, labels."""

import pandas as pd

from features.tables import Table

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "--", "–", "—", "?", "unknown", "unk", "missing"})
YES_NO = {"true": "yes", "yes": "yes", "false": "no", "no": "no"}


def folded(column: pd.Series) -> pd.Series:
    """Without differences of case, letter width or a closing full stop."""
    return column.str.normalize("NFKC").str.casefold().str.replace(r"(?<=\w)\.$", "", regex=True)


def blank(column: pd.Series) -> pd.Series:
    return column.str.casefold().isin(BLANKS)


def _parsed(column: pd.Series) -> pd.Series:
    plain = column.str.normalize("NFKC").str.replace(",", ".").str.replace("−", "-")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    return values.where(values.abs() != float("inf"))


def _no_number(column: pd.Series) -> pd.Series:
    # "None" is a real answer among words, but only a gap among numbers.
    return blank(column) | (column.str.casefold() == "none")


def numbers(table: Table, name: str) -> pd.Series:
    """Floats, with decimal points or decimal commas; NaN where blank."""
    column = table[name]
    values = _parsed(column)
    table.refuse(column, values.isna() & ~_no_number(column), "is not a number. Correct it, or leave it empty")
    commas = column.str.contains(",", regex=False)
    thousands = column.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
    if thousands[commas].all():
        table.refuse(column, commas, "could hold a decimal comma or a thousands separator. Write it without the comma")
    return values


def unit_scores(table: Table, name: str) -> pd.Series:
    scores = numbers(table, name)
    table.refuse(table[name], (scores < -1e-6) | (scores > 1 + 1e-6), "is not a score between 0 and 1")
    return scores.clip(0, 1)


def categories(table: Table, name: str) -> pd.Series:
    """Lower-case words; missing where blank."""
    column = table[name]
    return folded(column).replace(YES_NO).mask(blank(column))


def numbers_or_categories(table: Table, name: str) -> pd.Series:
    """Numbers if most filled cells are, so that one typo is an error and does not turn ages into categories."""
    column = table[name]
    filled = column[~_no_number(column)]
    return numbers(table, name) if _parsed(filled).notna().mean() > 0.5 else categories(table, name)


def one_spelling(column: pd.Series) -> pd.Series:
    """Values that differ only in case become the commonest spelling among them."""
    counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelling: dict[str, str] = {}
    for value, plain in zip(counts.index, folded(counts.index.to_series()), strict=True):
        spelling.setdefault(plain, value)
    return folded(column).map(spelling).astype("str")


def whole_numbers(column: pd.Series) -> pd.Series:
    """`1.0` as `1`: programs write whole numbers so when their column has a gap."""
    return column.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)


def labels(table: Table, name: str) -> pd.Series:
    """Class names in one spelling; missing where blank."""
    column = table[name]
    return one_spelling(whole_numbers(column).mask(blank(column)))


def one_hot(table: Table, classes: list[str]) -> pd.Series:
    """The class whose column holds the 1 in each row."""
    marks = pd.DataFrame({name: numbers(table, name) for name in classes})
    wrong = ~marks.isin([0, 1]).all(axis=1) | (marks.sum(axis=1) != 1)
    table.refuse(table.frame.iloc[:, 0], wrong, "needs a 1 in exactly one class column and 0 in the others")
    return marks.idxmax(axis=1).astype("str")
