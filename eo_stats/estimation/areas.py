"""Design-based areas and map accuracies (Stehman 2014)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.estimation.design import Design, Estimates, Variables, group_maxima, indicators, within
from eo_stats.estimation.intervals import Interval, guarded, korn_graubard, quantile_for
from eo_stats.estimation.response import Response
from eo_stats.estimation.table import TOTAL, figures


def one_hot(values: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Return, for each point, 1 in the column of its class."""
    return (values.to_numpy(object)[:, None] == np.asarray(classes, object)).astype(float)


def method_name(design: Design) -> str:
    """Return the name of the design-based estimator for a design."""
    return "stratified" if design.cluster is None else "cluster"


def planned_areas(
    design: Design, truth: np.ndarray, zone: np.ndarray, sizes: np.ndarray, fitted: np.ndarray | None = None
) -> tuple[Estimates, Interval]:
    """Estimate areas in zones that are made of whole strata, such as the territory itself.

    Args:
        design: The sample's design.
        truth: For each point, 1 in the columns of its reference categories.
        zone: For each point, its zone's number.
        sizes: Each zone's area.
        fitted: What is expected of `truth` at each point; by default, its stratum's means.
    """
    count = len(sizes)
    shares = design.ratios(within(truth, zone, count), within(np.ones_like(truth), zone, count))
    areas = shares.reshape(count, -1).times(sizes[:, None])
    return areas, guarded_for(design, areas, design.stratum_means(truth) if fitted is None else fitted, zone, sizes)


def guarded_for(design: Design, areas: Estimates, fitted: np.ndarray, zone: np.ndarray, sizes: np.ndarray) -> Interval:
    """Return the guarded interval of areas by zone and category. See `planned_areas`."""
    scale = sizes / np.maximum(np.bincount(zone, design.weight, len(sizes)), 1e-300)
    weight = (design.at_risk * scale[zone])[:, None]
    fitted = fitted.clip(0, 1)
    down, up = (group_maxima(weight * chance, zone, len(sizes)) for chance in (fitted, 1 - fitted))
    return guarded(areas, down, up, quantile_for(design))


def domain_totals(design: Design, variables: Variables, domain: np.ndarray, count: int) -> tuple[Estimates, Interval]:
    """Estimate totals in domains that cut across strata. A domain without a point has no estimate."""
    totals = design.totals(within(variables, domain, count)).reshape(count, -1)
    sampled = np.where(np.bincount(domain[domain >= 0], minlength=count) > 0, 1, np.nan)[:, None]
    heaviest = group_maxima(design.at_risk[:, None], design.stratum, len(design.strata))[design.stratum]
    jump = group_maxima(heaviest, domain, count)
    return totals.times(sampled), guarded(totals.times(sampled), jump, jump, quantile_for(design))


def possible_areas(design: Design, truth: np.ndarray, zone: np.ndarray, sizes: np.ndarray) -> Interval:
    """Return the least and the most that each zone can hold of each category, given the sampled units themselves."""
    members = indicators(zone, len(sizes)).T
    inside = members @ (truth * design.unit_size[:, None])
    outside = (members @ design.unit_size)[:, None] - inside
    return inside, np.maximum(sizes[:, None] - outside, inside)


def variance_saved(areas: Estimates, sizes: np.ndarray, points: int) -> np.ndarray:
    """Return the share of the variance of a simple random sample of as many points that has been saved."""
    share = areas.value / sizes[:, None]
    expected = (points * sizes / sizes.sum())[:, None]
    random = sizes[:, None] ** 2 * share * (1 - share) / expected
    return 1 - areas.variance / np.where(random > 1e-12, random, np.nan)


def accuracy_rows(
    design: Design,
    truth: np.ndarray,
    mapped: np.ndarray,
    classes: Sequence[str],
    zone: str = TOTAL,
    response: Response | None = None,
) -> pd.DataFrame:
    """Return the map's overall, user's and producer's accuracies, over the points that have a map class."""
    scored = mapped.sum(1, keepdims=True)
    right = truth * mapped
    parts = []
    for name, above, below, categories in (
        ("overall_accuracy", right.sum(1, keepdims=True), scored, [TOTAL]),
        ("users_accuracy", right, mapped, classes),
        ("producers_accuracy", right, truth * scored, classes),
    ):
        shares = design.ratios(above, below)
        points = below.sum(0)
        strata = (indicators(design.stratum).T @ below > 0).sum(0)
        interval = korn_graubard(shares, points, np.minimum(points - strata, design.degrees_of_freedom))
        named: dict[str, Any] = {"indicator": name, "unit": "ratio", "method": method_name(design)}
        named["interval_name"] = "korn-graubard"
        if response:
            named |= response.of_shares(shares.value, design.weight @ below, above, below)
        parts.append(figures([zone], categories, shares, interval, (0, 1), n=len(truth), n_category=points, **named))
    return pd.concat(parts, ignore_index=True)


def confusion(design: Design, truth: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Return the estimated area of each map class (rows) in each reference class (columns)."""
    return (mapped * design.weight[:, None]).T @ truth
