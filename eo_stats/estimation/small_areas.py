"""Model-based estimates for zones with few points. Their error holds on average over zones, not for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from eo_stats.estimation.design import Estimates, indicators


@dataclass(frozen=True)
class Fit:
    """Each zone's best linear unbiased prediction with its mean squared error, and the model's parameters."""

    estimates: Estimates
    slopes: np.ndarray
    zone_variance: float
    unit_variance: float = 0.0


def _best(likelihood: Callable[[float], float], scale: float, adjusted: bool) -> float:
    """Return the variance that maximises a restricted log-likelihood.

    With few points a zone, the maximum is often at 0, which would call every zone exact. Li and
    Lahiri's adjustment multiplies the likelihood by the variance, and keeps it positive.
    """

    def cost(logarithm: float) -> float:
        return -likelihood(scale * np.exp(logarithm)) - adjusted * logarithm

    found = minimize_scalar(cost, bounds=(-25, 8), method="bounded", options={"xatol": 1e-8})
    return 0.0 if not adjusted and -likelihood(0.0) <= found.fun else float(scale * np.exp(found.x))


def _quadratic(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return ((rows @ matrix) * rows).sum(1)


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse and the log determinant, ignoring predictors that repeat others."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * values.max()
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T, float(np.log(values[kept]).sum())


def fay_herriot(direct: Estimates, predictors: np.ndarray, *, adjusted: bool = False, least: float = 0.0) -> Fit:
    """Fit Fay and Herriot's model by REML.

    Args:
        direct: Each zone's direct estimate, NaN if it has none, with its known sampling variance.
        predictors: Zones by predictors, with a column of ones if an intercept is wanted.
        adjusted: See `_best`.
        least: A floor for the variance between zones.
    """
    sampled = ~np.isnan(direct.value)
    y = direct.value[sampled]
    noise = direct.variance[sampled]
    x = predictors[sampled]

    def solve(variance: float) -> tuple[np.ndarray, np.ndarray, float]:
        precision = 1 / (variance + noise)
        covariance, determinant = _inverse((x * precision[:, None]).T @ x)
        slopes = covariance @ (x.T @ (precision * y))
        return slopes, covariance, (np.log(precision).sum() - determinant - precision @ (y - x @ slopes) ** 2) / 2

    variance = _best(lambda candidate: solve(candidate)[2], float(y.var() + np.median(noise)), adjusted)
    variance = max(variance, least)
    slopes, covariance, _ = solve(variance)
    value = predictors @ slopes
    error = variance + _quadratic(predictors, covariance)
    trust = variance / (variance + noise)
    value[sampled] += trust * (y - value[sampled])
    from_variance = noise**2 / (variance + noise) ** 3 * 2 / ((variance + noise) ** -2).sum()
    error[sampled] = trust * noise + (1 - trust) ** 2 * _quadratic(x, covariance) + 2 * from_variance
    return Fit(Estimates(value, error), slopes, variance)


def battese_harter_fuller(
    observed: np.ndarray,
    predictors: np.ndarray,
    zone: np.ndarray,
    zone_predictors: np.ndarray,
    zone_units: np.ndarray | None = None,
    *,
    adjusted: bool = False,
) -> Fit:
    """Fit Battese, Harter and Fuller's model by REML, and predict each zone's mean, with Prasad and Rao's error.

    Args:
        observed: The value on each sampled segment.
        predictors: Segments by predictors.
        zone: Each segment's zone number.
        zone_predictors: The predictors' means over each whole zone.
        zone_units: The number of segments in each zone; None if the sample is a negligible part.
        adjusted: See `_best`.
    """
    members = indicators(zone, len(zone_predictors)).T
    n = members.sum(axis=1)
    mean_x = members @ predictors / np.maximum(n, 1)[:, None]
    mean_y = members @ observed / np.maximum(n, 1)
    freedom = len(observed) - predictors.shape[1]

    def solve(ratio: float) -> tuple[np.ndarray, np.ndarray, float, float]:
        shared = n * n * ratio / (1 + n * ratio)
        inverse, determinant = _inverse(predictors.T @ predictors - (mean_x * shared[:, None]).T @ mean_x)
        slopes = inverse @ (predictors.T @ observed - mean_x.T @ (shared * mean_y))
        squares = ((observed - predictors @ slopes) ** 2).sum() - shared @ (mean_y - mean_x @ slopes) ** 2
        unit = max(squares / freedom, 1e-12)
        return slopes, inverse * unit, unit, -(np.log1p(n * ratio).sum() + determinant + freedom * np.log(unit)) / 2

    ratio = _best(lambda candidate: solve(candidate)[3], 1.0, adjusted)
    slopes, covariance, unit, _ = solve(ratio)
    between = ratio * unit
    spread = unit * (1 + n * ratio)
    trust = n * between / spread
    seen = 0 if zone_units is None else n / zone_units
    value = zone_predictors @ slopes + (seen + (1 - seen) * trust) * (mean_y - mean_x @ slopes)
    cross = (n / spread**2).sum()
    own = ((n - 1) / unit**2 + spread**-2)[n > 0].sum()
    c = np.linalg.pinv(np.array([[(n**2 / spread**2).sum(), cross], [cross, own]]) / 2)
    from_variances = n * (unit**2 * c[0, 0] + between**2 * c[1, 1] - 2 * unit * between * c[0, 1]) / spread**3
    from_slopes = _quadratic(zone_predictors - trust[:, None] * mean_x, covariance)
    error = (1 - trust) * between + from_slopes + 2 * from_variances
    return Fit(Estimates(value, error), slopes, between, unit)
