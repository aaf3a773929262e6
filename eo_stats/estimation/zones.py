"""Areas in zones that the sample was not designed for, such as communes."""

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
    """What is known of the zones of one level.

    Attributes:
        design: The sample's design, with weights in hectares.
        truth: For each point, 1 in the columns of its reference categories.
        map_class: For each point, the number of its map class.
        zone: For each point, the number of its zone.
        mapped: The hectares of each zone (rows) in each map class (columns).
    """

    design: Design
    truth: np.ndarray
    map_class: np.ndarray
    zone: np.ndarray
    mapped: np.ndarray

    @cached_property
    def mix(self) -> np.ndarray:
        """The share of each zone in each map class."""
        return self.mapped / self.mapped.sum(1, keepdims=True)

    @cached_property
    def doubt(self) -> np.ndarray:
        """The variance of a point's truth (columns) given its map class (rows), kept above 0."""
        points = np.bincount(self.map_class, minlength=self.mapped.shape[1])[:, None]
        overall = np.average(self.truth, 0, self.design.weight).clip(1e-4, 1 - 1e-4)
        smoothed = (self.rates * points + 0.5 * overall) / (points + 0.5)
        return smoothed * (1 - smoothed)

    @cached_property
    def rates(self) -> np.ndarray:
        """What each map class (rows) turns out to be on the ground (columns)."""
        rates = group_means(self.truth, self.map_class, self.design.weight, self.mapped.shape[1])
        return np.where(np.isnan(rates), np.average(self.truth, 0, self.design.weight), rates)


def estimate_zones(evidence: ZoneData) -> tuple[Estimates, Interval, str]:
    """Return areas by zone and category, their interval, and the name of the estimator that suits the sample."""
    if len(np.unique(evidence.zone)) < FEWEST_ZONES:
        return *_assisted(evidence), "map-assisted"
    clustered = evidence.design.cluster is not None
    sizes = evidence.mapped.sum(1, keepdims=True)
    shares = (_segments if clustered else _points)(evidence)
    # Maps err by whole patches. The error over the doubt is the size of one, and guards the interval.
    patch = sizes * shares.variance / (evidence.mix @ evidence.doubt)
    areas = shares.times(sizes)
    return areas, guarded(areas, patch, patch), MODELS[clustered]


def _assisted(evidence: ZoneData) -> tuple[Estimates, Interval]:
    """Correct each zone's prediction by its own points. A zone without points keeps it, without an error."""
    predicted = evidence.mapped @ evidence.rates
    misses = evidence.truth - evidence.rates[evidence.map_class]
    errors, (low, high) = domain_totals(evidence.design, misses, evidence.zone, len(predicted))
    in_zone = indicators(evidence.zone, len(predicted)).T
    value = predicted + np.nan_to_num(errors.value)
    # Points that all miss a class show next to no variance for it, so that comes from their map classes.
    unmet = (in_zone @ evidence.truth == 0) & (predicted > 0) & (high > low)
    modelled = in_zone @ (evidence.doubt[evidence.map_class] * evidence.design.weight[:, None] ** 2)
    return Estimates(value, np.maximum(errors.variance, modelled * unmet)), (predicted + low, predicted + high)


def _points(evidence: ZoneData) -> Estimates:
    weight = evidence.design.weight
    count = len(evidence.mapped)
    rates = evidence.rates
    doubt = evidence.doubt
    predicted = evidence.mix @ rates
    direct = predicted + group_means(evidence.truth - rates[evidence.map_class], evidence.zone, weight, count)
    # A zone's own few points would often show no variance at all, so it comes from the map classes.
    noise = group_means(doubt[evidence.map_class] * weight[:, None], evidence.zone, weight, count)
    noise /= np.maximum(np.bincount(evidence.zone, weight, count), 1e-300)[:, None]
    # A zone can stray from its prediction only as far as its map classes are in doubt.
    room = np.sqrt(evidence.mix @ doubt)

    def fit(k: int, least: float = 0.0) -> Fit:
        scaled = Estimates(direct[:, k], noise[:, k]).times(1 / room[:, k])
        predictors = np.column_stack([np.ones(count), predicted[:, k]]) / room[:, k, None]
        return fay_herriot(scaled, predictors, adjusted=True, least=least)

    fits = [fit(k) for k in range(predicted.shape[1])]
    # A rare class's few points cannot show how patchy it is: take it to be no less so than the others.
    usual = float(np.average([found.zone_variance for found in fits], weights=evidence.truth.sum(0)))
    fits = [found if found.zone_variance >= usual else fit(k, usual) for k, found in enumerate(fits)]
    return _side_by_side(fits).times(room)


def _side_by_side(fits: list[Fit]) -> Estimates:
    each = [fit.estimates for fit in fits]
    return Estimates(np.column_stack([own.value for own in each]), np.column_stack([own.variance for own in each]))


def _segments(evidence: ZoneData) -> Estimates:
    assert evidence.design.cluster is not None
    rates = evidence.rates
    count = len(evidence.mapped)
    predicted = evidence.mix @ rates
    # A cluster that straddles a boundary is one segment on each side.
    pairs, segment = np.unique(evidence.design.cluster * count + evidence.zone, return_inverse=True)
    observed = group_means(evidence.truth, segment, evidence.design.weight, len(pairs))
    expected = group_means(rates[evidence.map_class], segment, evidence.design.weight, len(pairs))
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
    """Scale areas by zone and class until they add up to each zone's size, and to each parent zone's areas."""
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
