"""Areas in unplanned domains: zones that are not made of whole strata, such as communes.

Each estimator starts from a synthetic estimate, which converts the zone's map by the whole sample's confusion matrix:

    r_mk = the weighted share of reference category k among the points of map class m
    synthetic_dk = sum_m A_dm r_mk, where A_dm is the area of zone d in map class m

The models are those of `small_areas`. Their predictor, smoothed variances and intervals are this project's own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eo_stats.estimation.areas import domain_totals
from eo_stats.estimation.design import Design, Estimates, group_means, indicators
from eo_stats.estimation.intervals import Interval, guarded
from eo_stats.estimation.small_areas import Fit, battese_harter_fuller, fay_herriot

# With fewer sampled zones, the variance between zones cannot be estimated.
FEWEST_ZONES = 10
#: The names of the small-area models: for points, and for clusters.
MODELS = ("fay-herriot", "battese-harter-fuller")


@dataclass(frozen=True)
class ZoneData:
    """The sample and the map, for the zones of one level.

    Attributes:
        design: The sample's design, with weights in hectares.
        truth: The indicators of the reference categories, (points, categories).
        map_class: Each point's map class number, (points,).
        zone: Each point's zone number, (points,).
        mapped: The hectares A, (zones, map classes).
    """

    design: Design
    truth: np.ndarray
    map_class: np.ndarray
    zone: np.ndarray
    mapped: np.ndarray

    @cached_property
    def mix(self) -> np.ndarray:
        """The share of each zone in each map class, (zones, map classes)."""
        return self.mapped / self.mapped.sum(1, keepdims=True)

    @cached_property
    def conditional_variance(self) -> np.ndarray:
        """The variance s (1 - s) of a category's indicator given the map class, (map classes, categories).

        s is the rate r, smoothed by half a point at the category's overall share, so that no variance is 0.
        """
        points = np.bincount(self.map_class, minlength=self.mapped.shape[1])[:, None]
        overall = np.average(self.truth, 0, self.design.weight).clip(1e-4, 1 - 1e-4)
        smoothed = (self.rates * points + 0.5 * overall) / (points + 0.5)
        return smoothed * (1 - smoothed)

    @cached_property
    def rates(self) -> np.ndarray:
        """The rates r, (map classes, categories). A map class without points gets the categories' overall shares."""
        rates = group_means(self.truth, self.map_class, self.design.weight, self.mapped.shape[1])
        return np.where(np.isnan(rates), np.average(self.truth, 0, self.design.weight), rates)


def estimate_zones(data: ZoneData) -> tuple[Estimates, Interval, str]:
    """Estimate areas in unplanned domains, by the estimator that suits the sample.

    - `map-assisted`, if under `FEWEST_ZONES` zones have points: the synthetic estimate plus T((y - r) d), the estimated
      total of the zone's own residuals.
    - `fay-herriot` otherwise, or `battese-harter-fuller` for a clustered sample: the EBLUP of each category's share,
      with the synthetic share as the predictor. The guarded interval takes the MSE as V, and has the jump
      J = the zone's area x the share's MSE / the zone's mean conditional variance (`ZoneData.conditional_variance`).

    Returns:
        The hectares and their interval, of shape (zones, categories), and the estimator's name.
    """
    if len(np.unique(data.zone)) < FEWEST_ZONES:
        return *_assisted(data), "map-assisted"
    clustered = data.design.cluster is not None
    sizes = data.mapped.sum(1, keepdims=True)
    shares = (_unit_level if clustered else _area_level)(data)
    # Maps err by whole patches. If k patches err independently, the MSE is the conditional variance over k.
    # This gives the area of one patch, which is the guarded interval's jump.
    patch = sizes * shares.variance / (data.mix @ data.conditional_variance)
    areas = shares.times(sizes)
    return areas, guarded(areas, patch, patch), MODELS[clustered]


def _assisted(data: ZoneData) -> tuple[Estimates, Interval]:
    """Add each zone's residuals to its synthetic estimate. A zone without points gets no variance."""
    predicted = data.mapped @ data.rates
    residuals = data.truth - data.rates[data.map_class]
    errors, (low, high) = domain_totals(data.design, residuals, data.zone, len(predicted))
    in_zone = indicators(data.zone, len(predicted)).T
    value = predicted + np.nan_to_num(errors.value)
    # Points that all miss a class show next to no variance for it, so that comes from their map classes.
    unobserved = (in_zone @ data.truth == 0) & (predicted > 0) & (high > low)
    modelled = in_zone @ (data.conditional_variance[data.map_class] * data.design.weight[:, None] ** 2)
    return Estimates(value, np.maximum(errors.variance, modelled * unobserved)), (predicted + low, predicted + high)


def _area_level(data: ZoneData) -> Estimates:
    """Return Fay-Herriot shares, (zones, categories), whose random effects scale with the map's uncertainty."""
    weight = data.design.weight
    count = len(data.mapped)
    rates = data.rates
    conditional_variance = data.conditional_variance
    predicted = data.mix @ rates
    direct = predicted + group_means(data.truth - rates[data.map_class], data.zone, weight, count)
    # A zone's own few points would often show no variance at all, so it comes from the map classes.
    sampling_variance = group_means(conditional_variance[data.map_class] * weight[:, None], data.zone, weight, count)
    sampling_variance /= np.maximum(np.bincount(data.zone, weight, count), 1e-300)[:, None]
    # A zone's random effect is in proportion to the conditional standard deviation of its map classes.
    scale = np.sqrt(data.mix @ conditional_variance)

    def fit(k: int, least: float = 0.0) -> Fit:
        scaled = Estimates(direct[:, k], sampling_variance[:, k]).times(1 / scale[:, k])
        predictors = np.column_stack([np.ones(count), predicted[:, k]]) / scale[:, k, None]
        return fay_herriot(scaled, predictors, adjusted=True, least=least)

    fits = [fit(k) for k in range(predicted.shape[1])]
    # A rare class's few points cannot show its variance between zones, so the categories' mean is a floor.
    usual = float(np.average([found.zone_variance for found in fits], weights=data.truth.sum(0)))
    fits = [found if found.zone_variance >= usual else fit(k, usual) for k, found in enumerate(fits)]
    return _side_by_side(fits).times(scale)


def _side_by_side(fits: list[Fit]) -> Estimates:
    each = [fit.estimates for fit in fits]
    return Estimates(np.column_stack([own.value for own in each]), np.column_stack([own.variance for own in each]))


def _unit_level(data: ZoneData) -> Estimates:
    """Return Battese-Harter-Fuller shares, (zones, categories), with the clusters' means as the units."""
    assert data.design.cluster is not None
    rates = data.rates
    count = len(data.mapped)
    predicted = data.mix @ rates
    # A cluster that straddles a boundary is one segment on each side.
    pairs, segment = np.unique(data.design.cluster * count + data.zone, return_inverse=True)
    observed = group_means(data.truth, segment, data.design.weight, len(pairs))
    expected = group_means(rates[data.map_class], segment, data.design.weight, len(pairs))
    fits = [
        battese_harter_fuller(
            observed[:, k],
            np.column_stack([np.ones(len(pairs)), expected[:, k]]),
            pairs % count,
            np.column_stack([np.ones(count), predicted[:, k]]),
            adjusted=True,
        )
        for k in range(predicted.shape[1])
    ]
    return _side_by_side(fits)


def rake(areas: np.ndarray, sizes: np.ndarray, parent: np.ndarray, parent_areas: np.ndarray) -> np.ndarray:
    """Benchmark areas by iterative proportional fitting, to each zone's size and to each parent zone's areas.

    Args:
        areas: The estimates, (zones, classes).
        sizes: Each zone's area, (zones,).
        parent: The number of the zone of the level above that each lies in, (zones,).
        parent_areas: That level's estimates, (parent zones, classes). Negative ones count as 0.

    Returns:
        Areas of the same shape, none negative: `areas` itself, if it already meets these conditions.
    """
    children = indicators(parent, len(parent_areas)).T
    adds_up = np.allclose(children @ areas, parent_areas, 1e-9) and np.allclose(areas.sum(1), sizes, 1e-9)
    if adds_up and areas.min() >= 0:
        return areas
    targets = parent_areas.clip(0)
    targets = targets * (children @ sizes / targets.sum(1))[:, None]
    result = np.maximum(areas, 1e-6 * sizes[:, None])
    for _ in range(1000):
        result *= (targets / np.maximum(children @ result, 1e-300))[parent]
        misfit = sizes / result.sum(1)
        result *= misfit[:, None]
        if np.abs(misfit - 1).max() < 1e-11:
            break
    return result
