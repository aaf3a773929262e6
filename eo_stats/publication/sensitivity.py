"""Primary suppression: the rules that say which sums are sensitive, and how much protection each needs."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from eo_stats.publication.cells import Cells

#: The minimum frequency rule and the (1, 85) dominance rule of French business statistics.
FEWEST_UNITS = 3
LARGEST_SHARE = 0.85
#: The least share of a sensitive figure by which an intruder must stay uncertain of it.
PROTECTION_LEVEL = 0.10

#: Gives the lower and the upper protection level of each sum. Both are 0 if it is not sensitive.
Rule = Callable[[Cells, sparse.csr_array, Sequence[str]], tuple[np.ndarray, np.ndarray]]


def frequency_or_dominance(
    cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply the frequency and dominance rules: find the sums with too few units, or a dominant one, in any amount.

    An amount without an identified unit is added to the largest unit's. With s that unit's share of a sensitive sum:

        lower protection level = PROTECTION_LEVEL
        upper protection level = max(s / LARGEST_SHARE - 1, PROTECTION_LEVEL)

    Args:
        cells: The table, with the units' contributions.
        sums: 1 where a sum to test holds an elementary cell, (sums, elementary cells).
        amounts: The contributions' columns to test.

    Returns:
        The lower and upper protection levels, as shares of each sum, (sums,). Both are 0 if it is not sensitive.
    """
    upper = np.zeros(sums.shape[0])
    for name in amounts if sums.shape[0] else ():
        by_unit = sums @ cells.by_unit(name)
        total = sums @ cells.amounts(name)
        others = by_unit.sum(axis=1) - by_unit.max(axis=1).toarray()
        share = 1 - others / np.where(total > 0, total, 1)
        sensitive = (total > 0) & ((np.diff(by_unit.indptr) < FEWEST_UNITS) | (share > LARGEST_SHARE + 1e-12))
        # Any sum that can be derived around it is then large enough to pass the dominance rule.
        upper = np.maximum(upper, sensitive * np.maximum(share / LARGEST_SHARE - 1, PROTECTION_LEVEL))
    return (upper > 0) * PROTECTION_LEVEL, upper


def frequency_or_dominance_from_above(
    cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `frequency_or_dominance` to figures whose lower limit may be known: both levels are added above them."""
    lower, upper = frequency_or_dominance(cells, sums, amounts)
    return np.zeros(len(lower)), lower + upper


def group_disclosure(cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Find the zones in which so many parcels have a finding that their count discloses them (group disclosure).

    That is over `LARGEST_SHARE` of the parcels, or all but fewer than `FEWEST_UNITS`. The first of `amounts` counts
    the parcels with a finding. The other arguments and the result are those of `frequency_or_dominance`.
    """
    found = sums @ cells.amounts(amounts[0])
    parcels = sums @ cells.amounts("parcels")
    sensitive = (found > 0) & ((parcels - found < FEWEST_UNITS) | (found > LARGEST_SHARE * parcels))
    return sensitive * PROTECTION_LEVEL, np.zeros(len(found))
