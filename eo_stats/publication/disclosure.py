"""Hiding figures that would reveal one holding, and those that would give them away by subtraction."""

import itertools

import numpy as np
import pandas as pd

from eo_stats.estimation.table import FIGURES, SUPPRESSED

# The rules of French business statistics.
FEWEST_HOLDINGS, LARGEST_SHARE = 3, 0.85

Cell = tuple[str, str]


def _revealing(contributions: list[pd.Series]) -> bool:
    """Tell whether the sum of some cells is made by too few holdings, or mostly by one."""
    if not contributions:
        return False
    by_holding = pd.concat(contributions).groupby(level=0).sum()
    return len(by_holding) < FEWEST_HOLDINGS or by_holding.max() > LARGEST_SHARE * by_holding.sum()


def suppress(table: pd.DataFrame, units: pd.DataFrame, nesting: pd.DataFrame) -> pd.DataFrame:
    """Empty every figure of the zones that must be hidden.

    Args:
        table: The indicator table.
        units: One row for each tree: its `holding` (empty if unknown), and its zone at each level.
        nesting: One row for each of the finest zones, with its zone at each level.
    """
    known = units[units["holding"] != ""]
    shares: dict[Cell, pd.Series] = {
        (level, str(code)): holdings.value_counts()
        for level in nesting
        for code, holdings in known.groupby(level)["holding"]
    }
    size = {(level, str(code)): count for level in nesting for code, count in units[level].value_counts().items()}
    hidden = {cell for cell, contributions in shares.items() if _revealing([contributions])}
    families = [
        ((upper, str(code)), [(lower, child) for child in children.unique()])
        for upper, lower in itertools.permutations(nesting, 2)
        if (nesting.groupby(lower)[upper].nunique() == 1).all()
        for code, children in nesting.groupby(upper)[lower]
    ]
    count = -1
    while len(hidden) > count:
        count = len(hidden)
        for parent, children in families:
            closed = [child for child in children if child in hidden]
            if parent in hidden:
                exposed = not closed
            else:
                # The parent less its open children is the sum of the closed ones.
                exposed = len(closed) == 1 or _revealing([shares[child] for child in closed if child in shares])
            if exposed:
                # An empty zone hides nothing, since anyone can see that it has no orchard.
                cover = [child for child in children if child not in hidden and size.get(child)]
                hidden.add(min(cover, key=size.__getitem__) if cover else parent)
    rows = pd.MultiIndex.from_frame(table[["level", "territory"]]).isin(hidden)
    result = table.copy()
    result.loc[rows, [*FIGURES, "n_category"]] = np.nan
    result.loc[rows, "quality"] = SUPPRESSED
    return result
