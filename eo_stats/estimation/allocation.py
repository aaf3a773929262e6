"""Sharing a sample between strata, and the precision to expect of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError
from eo_stats.estimation.table import UNMAPPED

# The share of the sample that follows area alone. It bounds the largest weight, which sets the
# width of a rare class's interval, and protects against a map that is worse than it claims.
_PROPORTIONAL = 0.4
# The chance that a point is not what the map says, however sure the map is.
_SURPRISE = 0.05
USUAL_FEWEST = 30
POOLED = "other"
#: The kind of plots in orchards whose trees the imagery cannot count.
UNCOUNTED = "uncounted orchards"
MAX_SIZE = 1_000_000


def _class_spread(sizes: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class shares to expect in each stratum, and one standard deviation a stratum to allocate by.

    Classes count in inverse proportion to their share: halfway between equal errors and equal CVs.
    """
    overall = np.average(np.nan_to_num(chances), 0, sizes) + 1e-9
    overall /= overall.sum()
    expected = np.where(np.isnan(chances), overall, (1 - _SURPRISE) * chances + _SURPRISE * overall)
    return expected, np.sqrt((expected * (1 - expected) / overall.clip(0.002)).sum(1).clip(1e-12))


def allocate(sizes: np.ndarray, spread: np.ndarray, available: np.ndarray, budget: int, fewest: int = 2) -> np.ndarray:
    """Return the units to draw in each stratum: Neyman's allocation, mixed with a proportional one.

    Args:
        sizes: The strata's areas.
        spread: Their standard deviations.
        available: How many units each has to draw from.
        budget: The sample's size.
        fewest: The least that a stratum may get, unless it has fewer.
    """
    budget = int(min(budget, available.sum()))
    if np.minimum(available, fewest).sum() > budget:
        raise DesignError(
            f"A sample of {budget} cannot give {fewest} to each of {len(sizes)} strata. "
            "Raise its size, or stratify by larger zones."
        )
    floor = np.minimum(available, int(np.clip(budget // (3 * len(sizes)), fewest, USUAL_FEWEST)))
    share = _PROPORTIONAL * sizes / sizes.sum() + (1 - _PROPORTIONAL) * sizes * spread / (sizes @ spread)
    low = 0.0
    high = float((available / share).max())
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * share, floor, available).sum() < budget else (low, middle)
    exact = np.clip(high * share, floor, available)
    drawn = np.floor(exact).astype(int)
    drawn[np.argsort(drawn - exact, kind="stable")[: budget - drawn.sum()]] += 1
    return drawn


def pool_small(strata: pd.DataFrame, budget: int, fewest: int) -> pd.Series:
    """Return each stratum's kind, or `POOLED` where it must join others of its zone.

    Args:
        strata: `zone`, `kind`, `size`, `n_units`, `available`, and `fixed` for those that may not be pooled.
        budget: The sample's size.
        fewest: The least that a stratum needs.
    """
    # Few enough strata for each to get five points a year, and so to survive some non-response.
    room = max(budget // (8 * fewest) - strata["zone"].nunique(), 0)
    short = (strata["available"] < fewest) & (strata["available"] < strata["n_units"])
    pooled = (short | (strata["size"].rank(ascending=False, method="first") > room)) & ~strata["fixed"]
    for _, members in strata[~strata["fixed"]].groupby("zone"):
        # A pool that is itself too small to draw from takes in the next smallest strata.
        for index in members.sort_values("size").index:
            pool = members[pooled[members.index]]
            if pool["available"].sum() < min(fewest, pool["n_units"].sum()):
                pooled[index] = True
    return strata["kind"].mask(pooled, POOLED)


def draw_ranks(available: np.ndarray, drawn: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return, for each stratum, the ranks of a simple random sample of its units, in random order."""
    rng = np.random.default_rng(seed)
    return [rng.choice(int(units), int(count), replace=False) for units, count in zip(available, drawn, strict=True)]


@dataclass(frozen=True)
class PointDesign:
    """Strata of points, and what to expect of them.

    Attributes:
        strata: `stratum`, `kind`, `n_units`, `available`, `area_ha`, and the points `drawn`.
        membership: For each candidate cell, the number of its stratum.
        expected: For each class, its `area_ha` and the `se` to expect.
    """

    strata: pd.DataFrame
    membership: pd.Series
    expected: pd.DataFrame


def design_points(cells: pd.DataFrame, budget: int, fewest: int = 2) -> PointDesign:
    """Pool candidate cells into strata, and share a budget between them.

    Args:
        cells: As `pool_small` takes them, with `sum_p_<class>` (NaN where the map says nothing), and a
            `boost` that multiplies the spread of those that matter more than their classes show.
        budget: The sample's size.
        fewest: The least that a stratum needs.
    """
    sums = [column for column in cells if column.startswith("sum_p_")]
    grouped = cells.assign(kind=pool_small(cells, budget, fewest)).groupby(["zone", "kind"])
    strata = grouped[["n_units", "available", "size", *sums]].sum().join(grouped["boost"].min()).reset_index()
    short = strata["available"] < np.minimum(fewest, strata["n_units"])
    if short.any():
        raise DesignError(
            f"The zone {strata['zone'][short].iloc[0]} has fewer than {fewest} places to draw from. "
            "Stratify by larger zones, or use a finer grid."
        )
    sizes = strata["size"].to_numpy()
    units = strata["n_units"].to_numpy()
    known = strata[sums].sum(axis=1)
    expected, spread = _class_spread(sizes, strata[sums].div(known.where(known > 0), axis=0).to_numpy())
    drawn = allocate(sizes, spread * strata["boost"].to_numpy(), strata["available"].to_numpy(), budget, fewest)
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
    """Pool candidate cells of plots into strata, and share a budget between them.

    Args:
        cells: `zone`, `kind`, `n_units`, `size`, the sums of the trees `detected` in orchards and of the `others`,
            and `fixed` for those to count in full, besides the budget.
        budget: The sample's size.
        fewest: The least that a stratum needs.

    Returns:
        The strata, with the plots `drawn` in each; and for each candidate, the number of its stratum.
    """
    kinds = pool_small(cells.assign(available=cells["n_units"]), budget, fewest)
    grouped = cells.assign(kind=kinds).groupby(["zone", "kind"])
    strata = grouped[["n_units", "detected", "others"]].sum().join(grouped["fixed"].all()).reset_index()
    units = strata["n_units"].to_numpy()
    sampled = ~strata.pop("fixed").to_numpy()
    if not sampled.any():
        raise DesignError(
            "The model trained on the whole territory, so there is nothing to sample. Train on other ground."
        )
    strata[["detected", "others"]] /= units[:, None]
    # Errors grow with the trees; where nothing was detected, a whole orchard may have been missed.
    unseen = strata["kind"].map({UNMAPPED: 25, UNCOUNTED: 200}).fillna(1)
    spread = np.sqrt(strata["detected"] + 0.2 * strata["others"] + unseen).to_numpy(float)
    drawn = units.copy()
    drawn[sampled] = allocate(units[sampled], spread[sampled], units[sampled], budget, fewest)
    names = strata["kind"] if strata["zone"].nunique() == 1 else strata["zone"] + ": " + strata["kind"]
    return strata.assign(stratum=names, drawn=drawn), grouped.ngroup()


def size_for(cells: pd.DataFrame, cv: float, fewest: int = 2, smallest_share: float = 0.01) -> int:
    """Return about the least budget at which every class above a share of the area should reach a CV."""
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
