"""Keeps values that point to one person out of a page that is passed on."""

import numpy as np
import pandas as pd

FEWEST_SHARING = 5
RARE = "rare values"


def pool_rare(values: pd.Series, groups: np.ndarray) -> pd.Series:
    """A value keeps its name if five groups share it, and no fewer than the column has values.

    The second condition hides dates and ids even where the patients are unknown, and each has several lesions."""
    sharing = pd.Series(groups, values.index).groupby(values).nunique()
    rare = sharing.index[sharing < max(FEWEST_SHARING, len(sharing))]
    return values.mask(values.isin(rare), RARE)
