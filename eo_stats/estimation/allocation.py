"""The allocation of a sample to strata, and the precision to expect of it.

Neyman's allocation is that of Cochran (1977), Sampling Techniques. Its mixture with proportional allocation, and
the guesses of the strata's standard deviations, are this project's own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError
from eo_stats.estimation.table import UNMAPPED

# The share of the sample that is allocated in proportion to area. It bounds the largest weight, which sets the
# width of a rare class's interval, and protects against a map that is worse than it claims.
_PROPORTIONAL = 0.4
# The weight of the territory's class shares in those expected of a stratum, since a confident map can still be wrong.
_SHRINKAGE = 0.05
#: The sample size that every stratum gets, if the budget allows.
USUAL_MIN_SIZE = 30
#: The kind of the stratum into which small ones are collapsed.
POOLED = "other"
#: The kind of plots in orchards whose trees the imagery cannot count.
UNCOUNTED = "uncounted orchards"
MAX_SIZE = 1_000_000


def _expected_shares(sizes: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each stratum's expected class shares q, (strata, classes), and its standard deviation S, (strata,).

    With Q the classes' shares of the territory, S^2 = sum_k q_k (1 - q_k) / max(Q_k, 0.002).
    That is halfway between aiming at equal standard errors and at equal CVs.
    """
    overall = np.average(np.nan_to_num(probabilities), 0, sizes) + 1e-9
    overall /= overall.sum()
    expected = np.where(np.isnan(probabilities), overall, (1 - _SHRINKAGE) * probabilities + _SHRINKAGE * overall)
    return expected, np.sqrt((expected * (1 - expected) / overall.clip(0.002)).sum(1).clip(1e-12))


def allocate(
    sizes: np.ndarray, deviations: np.ndarray, available: np.ndarray, budget: int, fewest: int = 2
) -> np.ndarray:
    """Return each stratum's sample size, by a mixture of proportional and Neyman allocation.

        a_h = 0.4 N_h / sum N + 0.6 N_h S_h / sum (N S)
        n_h = c a_h, clipped between a minimum and the units available

    The constant c makes the sizes add up to the budget, and they are rounded by largest remainders. The minimum is
    a third of the budget shared equally, kept between `fewest` and `USUAL_MIN_SIZE`.

    Args:
        sizes: The strata's sizes N_h, in any unit, (strata,).
        deviations: Their standard deviations S_h.
        available: How many units each has to draw from.
        budget: The total sample size.
        fewest: The smallest sample size of a stratum, unless it has fewer units.

    Raises:
        DesignError: The budget cannot give `fewest` units to every stratum.
    """
    budget = int(min(budget, available.sum()))
    if np.minimum(available, fewest).sum() > budget:
        raise DesignError(
            f"A sample of {budget} cannot give {fewest} to each of {len(sizes)} strata. "
            "Raise its size, or stratify by larger zones."
        )
    floor = np.minimum(available, int(np.clip(budget // (3 * len(sizes)), fewest, USUAL_MIN_SIZE)))
    share = _PROPORTIONAL * sizes / sizes.sum() + (1 - _PROPORTIONAL) * sizes * deviations / (sizes @ deviations)
    low = 0.0
    high = float((available / share).max())
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * share, floor, available).sum() < budget else (low, middle)
    exact = np.clip(high * share, floor, available)
    drawn = np.floor(exact).astype(int)
    drawn[np.argsort(drawn - exact, kind="stable")[: budget - drawn.sum()]] += 1
    return drawn


def collapse_strata(strata: pd.DataFrame, budget: int, fewest: int) -> pd.Series:
    """Collapse small strata: return each stratum's kind, or `POOLED` where it joins others of its zone.

    Args:
        strata: `zone`, `kind`, `size` (its area), `n_units`, `available` (the units that may be drawn), and `fixed` for
            those that may not be pooled.
        budget: The total sample size.
        fewest: The smallest sample size of a stratum.
    """
    # Few enough strata for each to get five points a year, and so to survive some non-response.
    most_strata = max(budget // (8 * fewest) - strata["zone"].nunique(), 0)
    short = (strata["available"] < fewest) & (strata["available"] < strata["n_units"])
    pooled = (short | (strata["size"].rank(ascending=False, method="first") > most_strata)) & ~strata["fixed"]
    for _, members in strata[~strata["fixed"]].groupby("zone"):
        # A pool that is itself too small to draw from takes in the next smallest strata.
        for index in members.sort_values("size").index:
            pool = members[pooled[members.index]]
            if pool["available"].sum() < min(fewest, pool["n_units"].sum()):
                pooled[index] = True
    return strata["kind"].mask(pooled, POOLED)


def draw_ranks(available: np.ndarray, drawn: np.ndarray, seed: int) -> list[np.ndarray]:
    """Draw a simple random sample without replacement in each stratum.

    Args:
        available: The number of units in each stratum.
        drawn: Each stratum's sample size.
        seed: That of the random generator.

    Returns:
        For each stratum, the positions of its sampled units, counted from 0, in random order.
    """
    rng = np.random.default_rng(seed)
    return [rng.choice(int(units), int(count), replace=False) for units, count in zip(available, drawn, strict=True)]


@dataclass(frozen=True)
class PointDesign:
    """A stratified design for points, and its anticipated precision.

    Attributes:
        strata: `stratum`, `kind`, `n_units`, `available`, `area_ha`, and the sample size `drawn`.
        membership: For each candidate stratum, the number of the stratum that it is in.
        expected: For each class, its anticipated `area_ha` and standard error `se`, in hectares.
    """

    strata: pd.DataFrame
    membership: pd.Series
    expected: pd.DataFrame


def design_points(cells: pd.DataFrame, budget: int, fewest: int = 2) -> PointDesign:
    """Collapse candidate strata of points, and allocate the sample to them.

    With A_h a stratum's hectares, q_h a class's expected share of it, and m_h the points observed in one year:

        se^2 = sum_h A_h^2 (1 - n_h / N_h) q_h (1 - q_h) / m_h

    Args:
        cells: The candidate strata, as `collapse_strata` takes them. They also have `sum_p_<class>`, the summed class
            probabilities (NaN where the map says nothing), and `boost`, which multiplies the standard deviation of a
            stratum that matters more than its classes show.
        budget: The total sample size.
        fewest: The smallest sample size of a stratum: 2 for each wave.

    Raises:
        DesignError: A zone has too few units to draw from, or the budget is too small.
    """
    sums = [column for column in cells if column.startswith("sum_p_")]
    grouped = cells.assign(kind=collapse_strata(cells, budget, fewest)).groupby(["zone", "kind"])
    strata = grouped[["n_units", "available", "size", *sums]].sum().join(grouped["boost"].min()).reset_index()
    short = strata["available"] < np.minimum(fewest, strata["n_units"])
    if short.any():
        raise DesignError(
            f"The zone {strata['zone'][short].iloc[0]} has fewer than {fewest} points to draw from. "
            "Stratify by larger zones, or use a finer grid."
        )
    sizes = strata["size"].to_numpy()
    units = strata["n_units"].to_numpy()
    known = strata[sums].sum(axis=1)
    expected, deviations = _expected_shares(sizes, strata[sums].div(known.where(known > 0), axis=0).to_numpy())
    drawn = allocate(sizes, deviations * strata["boost"].to_numpy(), strata["available"].to_numpy(), budget, fewest)
    names = strata["kind"] if strata["zone"].nunique() == 1 else strata["zone"] + ": " + strata["kind"]
    # Under rotation, each year sees only its own wave.
    yearly = drawn * 2 / fewest
    errors = np.sqrt((sizes**2 * (1 - drawn / units) / yearly) @ (expected * (1 - expected)))
    return PointDesign(
        strata.assign(stratum=names, area_ha=sizes, drawn=drawn).drop(columns=[*sums, "size", "boost"]),
        grouped.ngroup(),
        pd.DataFrame({"area_ha": sizes @ expected, "se": errors}, [column.removeprefix("sum_p_") for column in sums]),
    )


def design_plots(cells: pd.DataFrame, budget: int, fewest: int = 2) -> tuple[pd.DataFrame, pd.Series]:
    """Collapse candidate strata of plots, and allocate the sample to them.

    A stratum's variance is guessed as detected + 0.2 others + c, from its means for a plot. The constant c is 200
    for orchards whose trees cannot be counted, 25 without imagery, and otherwise 1.

    Args:
        cells: The candidate strata: `zone`, `kind`, `n_units`, `size`, the sums of the trees `detected` in orchards and
            of the `others`, and `fixed` for take-all strata, which come on top of the budget.
        budget: The total sample size.
        fewest: The smallest sample size of a stratum.

    Returns:
        The strata, with the plots `drawn` in each; and for each candidate, the number of its stratum.

    Raises:
        DesignError: Every stratum is take-all, or the budget is too small.
    """
    kinds = collapse_strata(cells.assign(available=cells["n_units"]), budget, fewest)
    grouped = cells.assign(kind=kinds).groupby(["zone", "kind"])
    strata = grouped[["n_units", "detected", "others"]].sum().join(grouped["fixed"].all()).reset_index()
    units = strata["n_units"].to_numpy()
    sampled = ~strata.pop("fixed").to_numpy()
    if not sampled.any():
        raise DesignError(
            "The model trained on the whole territory, so there is nothing to sample. Choose another training region."
        )
    strata[["detected", "others"]] /= units[:, None]
    # Errors grow with the trees; where nothing was detected, a whole orchard may have been missed.
    base_variance = strata["kind"].map({UNMAPPED: 25, UNCOUNTED: 200}).fillna(1)
    deviations = np.sqrt(strata["detected"] + 0.2 * strata["others"] + base_variance).to_numpy(float)
    drawn = units.copy()
    drawn[sampled] = allocate(units[sampled], deviations[sampled], units[sampled], budget, fewest)
    names = strata["kind"] if strata["zone"].nunique() == 1 else strata["zone"] + ": " + strata["kind"]
    return strata.assign(stratum=names, drawn=drawn), grouped.ngroup()


def size_for(cells: pd.DataFrame, cv: float, fewest: int = 2, smallest_share: float = 0.01) -> int:
    """Return about the smallest sample size at which every class that is not rare should reach a target CV.

    Args:
        cells: The candidate strata, as `design_points` takes them.
        cv: The target coefficient of variation, as a fraction.
        fewest: The smallest sample size of a stratum.
        smallest_share: The share of the territory under which a class need not reach the target.

    Raises:
        DesignError: The largest possible sample would not reach it.
    """
    most = int(min(cells["available"].sum(), MAX_SIZE))
    budget = max(100, 4 * fewest * (cells["zone"].nunique() + int(cells["fixed"].sum())))
    while True:
        expected = design_points(cells, min(budget, most), fewest).expected
        expected = expected[expected["area_ha"] >= smallest_share * expected["area_ha"].sum()]
        worst = (expected["se"] / expected["area_ha"]).max()
        if worst <= cv:
            return min(budget, most)
        if budget >= most:
            raise DesignError(f"Even {most:,} points would leave a CV of {worst:.1%}, above {cv:.1%}. Aim lower.")
        budget = int(budget * np.clip(worst / cv, 1.02, 2))
