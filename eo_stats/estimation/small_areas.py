"""Small-area models: empirical best linear unbiased predictors (EBLUP) for zones with few points.

Their mean squared error (MSE) holds on average over zones, and not for each. It has the form g1 + g2 + 2 g3 of
Prasad and Rao (1990), Journal of the American Statistical Association 85, 163-171. The tests compare both models
with R's packages sae and JoSAE.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from eo_stats.estimation.design import Estimates, indicators


@dataclass(frozen=True)
class Fit:
    """A fitted small-area model.

    Attributes:
        estimates: Each zone's EBLUP, with its MSE as the variance, (zones,).
        slopes: The regression coefficients, (predictors,).
        zone_variance: The variance of the zones' random effects.
        unit_variance: The residual variance of a unit-level model.
    """

    estimates: Estimates
    slopes: np.ndarray
    zone_variance: float
    unit_variance: float = 0.0


def _reml_variance(likelihood: Callable[[float], float], scale: float, adjusted: bool) -> float:
    """Return the variance that maximises a restricted log-likelihood (REML).

    With few points in each zone, the maximum is often at 0, which would call every zone exact. If `adjusted`, the
    likelihood is multiplied by the variance, which keeps it positive: Li and Lahiri (2010), Journal of Multivariate
    Analysis 101, 882-902.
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
    """Fit Fay and Herriot's area-level model by REML, and predict each zone.

    The model is y_d = x_d' B + u_d + e_d, where u_d has the variance A, and e_d the known variance D_d:

        Q = (sum x x' / (A + D))^-1
        gamma = A / (A + D_d)
        EBLUP = gamma y_d + (1 - gamma) x_d' B
        g3 = D_d^2 / (A + D_d)^3 x 2 / sum_j (A + D_j)^-2
        MSE = gamma D_d + (1 - gamma)^2 x_d' Q x_d + 2 g3

    A zone without a direct estimate gets x_d' B, with the MSE A + x_d' Q x_d.

    Args:
        direct: The direct estimates y, NaN where there is none, with their variances D, (zones,).
        predictors: x, of shape (zones, predictors), with a column of ones if an intercept is wanted.
        adjusted: Whether to use Li and Lahiri's adjusted likelihood, which keeps A above 0.
        least: A floor for A.
    """
    sampled = ~np.isnan(direct.value)
    y = direct.value[sampled]
    sampling_variance = direct.variance[sampled]
    x = predictors[sampled]

    def solve(variance: float) -> tuple[np.ndarray, np.ndarray, float]:
        precision = 1 / (variance + sampling_variance)
        covariance, determinant = _inverse((x * precision[:, None]).T @ x)
        coefficients = covariance @ (x.T @ (precision * y))
        return (
            coefficients,
            covariance,
            (np.log(precision).sum() - determinant - precision @ (y - x @ coefficients) ** 2) / 2,
        )

    variance = _reml_variance(
        lambda candidate: solve(candidate)[2], float(y.var() + np.median(sampling_variance)), adjusted
    )
    variance = max(variance, least)
    coefficients, covariance, _ = solve(variance)
    value = predictors @ coefficients
    mse = variance + _quadratic(predictors, covariance)
    gamma = variance / (variance + sampling_variance)
    value[sampled] += gamma * (y - value[sampled])
    g3 = sampling_variance**2 / (variance + sampling_variance) ** 3 * 2 / ((variance + sampling_variance) ** -2).sum()
    mse[sampled] = gamma * sampling_variance + (1 - gamma) ** 2 * _quadratic(x, covariance) + 2 * g3
    return Fit(Estimates(value, mse), coefficients, variance)


def battese_harter_fuller(
    observed: np.ndarray,
    predictors: np.ndarray,
    zone: np.ndarray,
    zone_predictors: np.ndarray,
    zone_units: np.ndarray | None = None,
    *,
    adjusted: bool = False,
) -> Fit:
    """Fit the nested-error unit-level model by REML, and predict each zone's mean.

    Source: Battese, Harter and Fuller (1988), Journal of the American Statistical Association 83, 28-36.
    The model is y_dj = x_dj' B + u_d + e_dj, with the variances su and se, and it ignores the sampling weights.
    Zone d has n_d of its N_d segments in the sample, the sample means x_d and y_d, and the population mean X_d:

        a = se + n_d su
        gamma = n_d su / a
        EBLUP = X_d' B + (f + (1 - f) gamma) (y_d - x_d' B), with f = n_d / N_d
        g2 = (X_d - gamma x_d)' Q (X_d - gamma x_d)
        g3 = n_d (se^2 C_uu + su^2 C_ee - 2 se su C_ue) / a^3
        MSE = (1 - gamma) su + g2 + 2 g3

    Q is the covariance of B, and C the inverse of the information matrix of (su, se). The MSE takes f as 0.

    Args:
        observed: y, of shape (segments,).
        predictors: x, of shape (segments, predictors).
        zone: Each segment's zone number, (segments,).
        zone_predictors: X, of shape (zones, predictors).
        zone_units: N, of shape (zones,); None if the sampling fraction is negligible.
        adjusted: Whether to use Li and Lahiri's adjusted likelihood, which keeps su above 0.
    """
    members = indicators(zone, len(zone_predictors)).T
    n = members.sum(axis=1)
    mean_x = members @ predictors / np.maximum(n, 1)[:, None]
    mean_y = members @ observed / np.maximum(n, 1)
    freedom = len(observed) - predictors.shape[1]

    def solve(ratio: float) -> tuple[np.ndarray, np.ndarray, float, float]:
        shared = n * n * ratio / (1 + n * ratio)
        inverse, determinant = _inverse(predictors.T @ predictors - (mean_x * shared[:, None]).T @ mean_x)
        coefficients = inverse @ (predictors.T @ observed - mean_x.T @ (shared * mean_y))
        squares = ((observed - predictors @ coefficients) ** 2).sum() - shared @ (mean_y - mean_x @ coefficients) ** 2
        unit = max(squares / freedom, 1e-12)
        return (
            coefficients,
            inverse * unit,
            unit,
            -(np.log1p(n * ratio).sum() + determinant + freedom * np.log(unit)) / 2,
        )

    ratio = _reml_variance(lambda candidate: solve(candidate)[3], 1.0, adjusted)
    coefficients, covariance, unit, _ = solve(ratio)
    between = ratio * unit
    a = unit * (1 + n * ratio)
    gamma = n * between / a
    fraction = 0 if zone_units is None else n / zone_units
    value = zone_predictors @ coefficients + (fraction + (1 - fraction) * gamma) * (mean_y - mean_x @ coefficients)
    cross = (n / a**2).sum()
    own = ((n - 1) / unit**2 + a**-2)[n > 0].sum()
    c = np.linalg.pinv(np.array([[(n**2 / a**2).sum(), cross], [cross, own]]) / 2)
    g3 = n * (unit**2 * c[0, 0] + between**2 * c[1, 1] - 2 * unit * between * c[0, 1]) / a**3
    g2 = _quadratic(zone_predictors - gamma[:, None] * mean_x, covariance)
    mse = (1 - gamma) * between + g2 + 2 * g3
    return Fit(Estimates(value, mse), coefficients, between, unit)
