"""Which of two classes is the positive one, from what their names mean."""

import re

import pandas as pd

from dermprobe.features.data.tables.parse import plain

# Whole words, without accents. A more specific word counts for more, so melanoma is positive against other cancers.
MEANINGS = {
    r"melanom\w*|mel|mm": 3,
    r"(pre)?malign\w*|mal|bosartig|cancer\w*|\w*carcinom\w*|karzinom|bcc|scc\w*|invasiv\w*|metasta\w+": 2,
    r"1|\++|y|yes|ja|oui|si|true|pos|positiv\w*|present|case|disease\w*|sick|abnormal|\w*suspic\w+|suspect\w*": 1,
    r"verdachtig|auffallig|concerning|at[yi]pi\w+|dysplastic|high|urgent|severe|unhealthy": 1,
    r"refer(ral|red)?|biops\w+|excis\w+": 1,
    r"0|-1?|n|no|nein|false|neg|negativ\w*|absent|controls?|low|routine|mild|typical|other|rest|none|monitor": -1,
    r"benign\w*|benin|ben|gutartig|unauffallig|harmless|normal|healthy|nevus|nevi|nevo|nv|moles?|sk|bkl": -2,
}
NEGATION = r"(not|non|no|nicht|kein|un(?=suspic))[\s_-]*(?=\w{3})"
NOT_NEGATIONS = r"normal|nodul|none|nos\b|notable"


def severity(name: str) -> float:
    """Above zero for a name of disease, below for one of health, and zero for a name that says neither."""
    text = name.casefold()
    negation = None if re.match(NOT_NEGATIONS, text) else re.match(NEGATION, text)
    text = text[negation.end() :] if negation else text
    words = [text] if not re.search(r"[^\W\d]", text) else re.findall(r"[^\W\d_]+|\+$|-$", text)
    spelt = plain(pd.Series([*words, "word"], dtype="str"))[:-1]
    total = sum(value for pattern, value in MEANINGS.items() for word in spelt if re.fullmatch(pattern, word))
    # "Not melanoma" says less than "benign" does.
    return (0.5 if total < 0 else -0.5) if negation else total


def positive_last(labels: pd.Series) -> tuple[str, ...]:
    """The classes in alphabetical order. Of two, the positive goes last: as their names say, or else the rarer."""
    counts = labels.value_counts()
    names = sorted(counts.index, key=str.casefold)
    if len(names) == 2:
        names.sort(key=lambda name: (severity(name), -counts[name]))
    return tuple(names)
