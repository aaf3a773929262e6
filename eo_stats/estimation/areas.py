"""Design-based estimates of class areas and of map accuracy.

Source: Stehman (2014), International Journal of Remote Sensing 35, 4923-4939, whose strata need not be the map's
classes. T and V are the total and its variance, as in `Design.totals`; y is the indicator of a reference category,
and d that of a zone. A category is a class or a group of classes. `intervals` defines the guarded interval.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.estimation.design import Design, Estimates, Variables, domain_variables, group_maxima, indicators
from eo_stats.estimation.intervals import Interval, guarded, guarded_short, korn_graubard, quantile_for
from eo_stats.estimation.response import Response
from eo_stats.estimation.table import TOTAL, figures


def one_hot(values: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Return the one-hot encoding of classes, (points, classes). A value that is no class gives a row of zeros."""
    return (values.to_numpy(object)[:, None] == np.asarray(classes, object)).astype(float)


def method_name(design: Design) -> str:
    """Return the name of the design-based estimator for a design."""
    return "stratified" if design.cluster is None else "cluster"


def planned_areas(
    design: Design,
    truth: np.ndarray,
    zone: np.ndarray,
    sizes: np.ndarray,
    fitted: np.ndarray | None = None,
    *,
    short: bool = False,
) -> tuple[Estimates, Interval]:
    """Estimate areas in planned domains: zones that are made of whole strata, such as the territory itself.

    The area is the zone's known size A times a ratio, whose variance is that of `Design.ratios`:

        area = A T(y d) / T(d)

    Args:
        design: The sample's design.
        truth: The indicators of the reference categories, (points, categories).
        zone: Each point's zone number, (points,).
        sizes: Each zone's area A, (zones,).
        fitted: The fitted values of `truth`, for the interval; by default, the means of each point's stratum.
        short: Whether to take the interval's short form, which is for samples of the size that a run has.

    Returns:
        The areas in the unit of `sizes`, and their guarded interval, all of shape (zones, categories).
    """
    count = len(sizes)
    shares = design.ratios(domain_variables(truth, zone, count), domain_variables(np.ones_like(truth), zone, count))
    areas = shares.reshape(count, -1).times(sizes[:, None])
    return areas, guarded_areas(
        design, areas, design.stratum_means(truth) if fitted is None else fitted, zone, sizes, short=short
    )


def guarded_areas(
    design: Design, areas: Estimates, fitted: np.ndarray, zone: np.ndarray, sizes: np.ndarray, *, short: bool = False
) -> Interval:
    """Return the guarded interval of areas in planned domains. The arguments are those of `planned_areas`.

    With the weights w scaled to each zone's size, and over the zone's points outside take-all strata:

        J downwards = max w fitted
        J upwards = max w (1 - fitted)
    """
    scale = sizes / np.maximum(np.bincount(zone, design.weight, len(sizes)), 1e-300)
    weight = (design.noncertainty_weight * scale[zone])[:, None]
    fitted = fitted.clip(0, 1)
    down, up = (group_maxima(weight * error, zone, len(sizes)) for error in (fitted, 1 - fitted))
    return (guarded_short if short else guarded)(areas, down, up, quantile_for(design))


def domain_totals(design: Design, variables: Variables, domain: np.ndarray, count: int) -> tuple[Estimates, Interval]:
    """Estimate totals in any domains, planned or not, by the direct estimator T(y d), with the variance V(y d).

    The guarded interval's J is the largest weight in the strata that have a point in the domain, take-all ones aside.

    Args:
        design: The sample's design.
        variables: y, of shape (points, variables).
        domain: Each point's domain number, (points,); negative for none.
        count: The number of domains.

    Returns:
        The totals and their interval, of shape (domains, variables). A domain without a point gets NaN.
    """
    totals = design.totals(domain_variables(variables, domain, count)).reshape(count, -1)
    sampled = np.where(np.bincount(domain[domain >= 0], minlength=count) > 0, 1, np.nan)[:, None]
    jump = heaviest_weight(design, domain, count)
    return totals.times(sampled), guarded(totals.times(sampled), jump, jump, quantile_for(design))


def heaviest_weight(design: Design, domain: np.ndarray, count: int) -> np.ndarray:
    """Return the largest weight in the strata that have a point in each domain, take-all ones aside; (domains, 1)."""
    heaviest = group_maxima(design.noncertainty_weight[:, None], design.stratum, len(design.strata))[design.stratum]
    return group_maxima(heaviest, domain, count)


def logical_bounds(design: Design, truth: np.ndarray, zone: np.ndarray, sizes: np.ndarray) -> Interval:
    """Return the logical bounds of each area, as (zones, categories). The arguments are those of `planned_areas`.

    A category covers at least the sampled units that have it, and at most the zone less those that do not.
    """
    members = indicators(zone, len(sizes)).T
    inside = members @ (truth * design.unit_size[:, None])
    outside = (members @ design.unit_size)[:, None] - inside
    return inside, np.maximum(sizes[:, None] - outside, inside)


def variance_saved(areas: Estimates, sizes: np.ndarray, points: int) -> np.ndarray:
    """Return 1 minus the design effect: 1 - V / V_srs, where V_srs is the variance under simple random sampling.

    For a zone of size A, in which the category's share is p:

        V_srs = A^2 p (1 - p) / m, with m = n A / sum A

    Args:
        areas: The estimates and their variances V, (zones, categories).
        sizes: Each zone's area A, (zones,).
        points: The whole sample's size n.

    Returns:
        Shape (zones, categories), with NaN where p is 0 or 1.
    """
    share = areas.value / sizes[:, None]
    expected_points = (points * sizes / sizes.sum())[:, None]
    srs_variance = sizes[:, None] ** 2 * share * (1 - share) / expected_points
    return 1 - areas.variance / np.where(srs_variance > 1e-12, srs_variance, np.nan)


def accuracy_rows(
    design: Design,
    truth: np.ndarray,
    mapped: np.ndarray,
    classes: Sequence[str],
    zone: str = TOTAL,
    response: Response | None = None,
) -> pd.DataFrame:
    """Return the indicator table's rows of the map's accuracy, with Korn-Graubard intervals.

    Each is a ratio, over the points that have a map class:

        overall accuracy = T(map = reference) / T(1)
        user's accuracy of k = T(map = reference = k) / T(map = k)
        producer's accuracy of k = T(map = reference = k) / T(reference = k)

    Args:
        design: The sample's design.
        truth: The one-hot reference classes, (points, classes).
        mapped: The one-hot map classes, (points, classes). A row of zeros leaves its point out.
        classes: The columns' codes.
        zone: The code for the rows' `territory`.
        response: If given, the rows get a response rate and non-response bounds.
    """
    scored = mapped.sum(1, keepdims=True)
    correct = truth * mapped
    parts = []
    for name, numerators, denominators, categories in (
        ("overall_accuracy", correct.sum(1, keepdims=True), scored, [TOTAL]),
        ("users_accuracy", correct, mapped, classes),
        ("producers_accuracy", correct, truth * scored, classes),
    ):
        shares = design.ratios(numerators, denominators)
        points = denominators.sum(0)
        strata = (indicators(design.stratum).T @ denominators > 0).sum(0)
        interval = korn_graubard(shares, points, np.minimum(points - strata, design.degrees_of_freedom))
        named: dict[str, Any] = {"indicator": name, "unit": "ratio", "method": method_name(design)}
        named["interval_name"] = "korn-graubard"
        if response:
            named |= response.of_shares(shares.value, design.weight @ denominators, numerators, denominators)
        parts.append(figures([zone], categories, shares, interval, (0, 1), n=len(truth), n_category=points, **named))
    return pd.concat(parts, ignore_index=True)


def confusion(design: Design, truth: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Return the confusion matrix in estimated area, (map classes, reference classes). See `accuracy_rows`."""
    return (mapped * design.weight[:, None]).T @ truth
