"""Primary suppression: the rules that say which sums are sensitive, and how much protection each needs."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from eo_stats.publication.cells import Cells

#: The frequency and dominance rules of French business statistics.
FEWEST_UNITS = 3
LARGEST_SHARE = 0.85
#: The least share of a sensitive figure by which an outsider must stay unsure of it.
PROTECTION_LEVEL = 0.10

#: Gives the lower and the upper protection level of each sum. Both are 0 if it is not sensitive.
Rule = Callable[[Cells, sparse.csr_array, Sequence[str]], tuple[np.ndarray, np.ndarray]]


def few_or_dominant(cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Find the sums with too few units, or a dominant one, in any of the amounts.

    What no unit is identified for is taken to be the largest one's.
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


def few_or_dominant_from_above(
    cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Do the same for figures whose lower limit may be known, with the whole protection interval above them."""
    lower, upper = few_or_dominant(cells, sums, amounts)
    return np.zeros(len(lower)), lower + upper


def nearly_all(cells: Cells, sums: sparse.csr_array, amounts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Find the zones in which so many parcels have a finding that a count tells which (group disclosure)."""
    found = sums @ cells.amounts(amounts[0])
    parcels = sums @ cells.amounts("parcels")
    sensitive = (found > 0) & ((parcels - found < FEWEST_UNITS) | (found > LARGEST_SHARE * parcels))
    return sensitive * PROTECTION_LEVEL, np.zeros(len(found))
