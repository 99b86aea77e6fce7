"""What a table's text cells mean: gaps, ids, categories and labels."""

import pandas as pd

from dermprobe.features.data.tables.table import Table

BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "n/d", "nan", "<na>", "null", ".", "-", "--", "–", "—", "?", "??", "???"}
    | {"unknown", "unk", "missing", "not known", "not available", "not recorded", "not stated"}
)
# As #N/A, #DIV/0! and #WERT! are written in any language.
EXCEL_ERROR = r"#(?:n/a|n/d|nv|[\w/¿¡]+[!?])"
UNKNOWN_CODE = r"-(?:1|9+)(?:[.,]0+)?"
YES_NO = {"true": "yes", "yes": "yes", "false": "no", "no": "no"}
SHORT_YES_NO = YES_NO | {"y": "yes", "n": "no", "1": "yes", "0": "no", "+": "yes", "-": "no"}
SHORT_YES_NO |= {"pos": "yes", "positive": "yes", "neg": "no", "negative": "no"}
SEXES = {"m": "male", "male": "male", "f": "female", "female": "female"}


def folded(column: pd.Series) -> pd.Series:
    """Without differences of case, letter width or a closing full stop."""
    return column.str.normalize("NFKC").str.casefold().str.replace(r"(?<=\w)\.$", "", regex=True)


def plain(column: pd.Series) -> pd.Series:
    """What all spellings of a word share: no accents, no spaces or hyphens beside letters, and `naevi` as `nevus`."""
    distinct = pd.Series(column.dropna().unique(), dtype=object)
    words = folded(distinct).str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True)
    words = words.str.replace(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])", "", regex=True)
    words = words.str.replace(r"(?<=\w)(ae|æ)(?=\w)", "e", regex=True)
    words = words.str.replace(r"nevi$", "nevus", regex=True).str.replace(r"omas$", "oma", regex=True)
    for synonyms in (SHORT_YES_NO, SEXES):
        if words.isin(synonyms).all():
            words = words.map(synonyms)
    return column.map(dict(zip(distinct, words, strict=True))).astype("str")


def blank(column: pd.Series) -> pd.Series:
    words = column.str.normalize("NFKC").str.casefold()
    gaps = words.isin(BLANKS) | words.str.fullmatch(EXCEL_ERROR)
    if words.str.fullmatch(r"\++").any():  # Beside a plus, a dash is a minus.
        gaps &= ~words.isin(["-", "–"])
    return gaps


def whole_numbers(column: pd.Series) -> pd.Series:
    """`1.0` as `1`: programs write whole numbers so when their column has a gap."""
    return column.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def one_spelling(column: pd.Series, meanings: pd.Series) -> pd.Series:
    """Values with one meaning become the commonest spelling among them."""
    counts = pd.DataFrame({"meaning": meanings, "spelling": column}).groupby(["meaning", "spelling"]).size()
    ranked = counts.sort_values(ascending=False, kind="stable").index.to_frame()
    return meanings.map(ranked.drop_duplicates("meaning").set_index("meaning")["spelling"]).astype("str")


def ids(table: Table, name: str) -> pd.Series:
    """Ids in one spelling; missing where the cell says that there is none."""
    column = table[name]
    rounded = column.str.fullmatch(r"\d[.,]\d+[eE]\+?\d\d")
    table.refuse(column, rounded, "is an id that has lost its last digits. Export the column again, as text")
    none = blank(column) | column.str.fullmatch(UNKNOWN_CODE) | (column.str.casefold() == "none")
    if column[~none].str.fullmatch(r"[A-Za-z]{2,3}").mean() > 0.5:  # Among initials, NA is someone's.
        none &= column.str.casefold() != "na"
    known = whole_numbers(column).mask(none)
    return one_spelling(known, folded(known))


def _words(column: pd.Series) -> pd.Series:
    """Missing where blank, or where a code such as -1 stands for unknown. In -1 against 1, it is a class."""
    words = whole_numbers(column).mask(blank(column)).replace({"−": "-", "–": "-"})
    signs = set(words.dropna().str.removeprefix("+")) == {"-1", "1"}
    return words if signs else words.mask(words.str.fullmatch(UNKNOWN_CODE))


def categories(table: Table, name: str) -> pd.Series:
    """Lower-case words in one spelling; missing where blank."""
    words = folded(_words(table[name])).replace(YES_NO)
    return one_spelling(words, plain(words))


def labels(table: Table, name: str) -> pd.Series:
    """Class names in one spelling; missing where blank."""
    words = _words(table[name].str.replace(r"""^\[\s*(?:['"]([^'"]*)['"]|(\d*))\s*\]$""", r"\1\2", regex=True))
    return one_spelling(words, plain(words))


def refuse_lists(table: Table, name: str, names: pd.Series) -> None:
    """A label is a list if it is written as one, or if each of the names that it joins stands in another label too."""
    distinct = pd.Series(names.dropna().unique(), dtype="str")
    parts = distinct.str.split(r"\s*[|;,/&+]\s*", regex=True).explode().astype("str")
    parts = plain(parts[parts != ""].reset_index(drop=True)).set_axis(parts.index[parts != ""])
    by_label = parts.duplicated(keep=False).groupby(level=0)
    joined = (by_label.all() & (by_label.size() > 1)).reindex(distinct.index, fill_value=False)
    # A comma or a slash also occurs within one name, as in "Melanoma, NOS". There each name must stand alone somewhere.
    alone = parts.isin(parts[~parts.index.duplicated(keep=False)]).groupby(level=0).all()
    joined &= alone.reindex(distinct.index, fill_value=False) | distinct.str.contains("[|;]")
    listed = distinct[joined | distinct.str.fullmatch(r"[\[{].*[\]}]|\(.*,.*\)")]
    complaint = "holds several labels, and a lesion has one class. Keep one in each cell, or choose with --classes"
    table.refuse(table[name], names.isin(listed), complaint)
