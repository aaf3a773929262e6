"""95 % intervals."""

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from eo_stats.estimation.design import Design, Estimates

Z = float(ndtri(0.975))
Interval = tuple[np.ndarray, np.ndarray]


def student_quantile(freedom: int | np.ndarray) -> np.ndarray:
    """Return Student's 97.5 % quantile."""
    return stdtrit(np.maximum(freedom, 1), 0.975)


def quantile_for(design: Design) -> float:
    """Return the quantile for a design: clusters are often few, and then need Student's."""
    return Z if design.cluster is None else float(student_quantile(design.degrees_of_freedom))


def guarded(
    estimates: Estimates, down: np.ndarray | float, up: np.ndarray | float, z: np.ndarray | float = Z
) -> Interval:
    """Return an interval that allows for the misclassified points that the sample may have missed.

    It holds each t with (t - estimate)^2 <= z^2 (variance + J |t - estimate|). Wald's interval,
    which has J = 0, is far too short for a rare class that hides in a large stratum.

    Args:
        estimates: Totals or shares.
        down: J below the estimate: the most that one more point could lower it.
        up: Likewise, raise it.
        z: The quantile.
    """

    def reach(jump: np.ndarray | float) -> np.ndarray:
        return z**2 * jump / 2 + z * np.sqrt(estimates.variance + (z * jump / 2) ** 2)

    return estimates.value - reach(down), estimates.value + reach(up)


def korn_graubard(shares: Estimates, units: int | np.ndarray, freedom: int | np.ndarray) -> Interval:
    """Return Clopper and Pearson's interval for shares, at the sample's effective size."""
    share = np.clip(shares.value, 0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(shares.variance > 1e-20, share * (1 - share) / shares.variance, units)
    size = size * (student_quantile(units - 1) / student_quantile(freedom)) ** 2
    hits = size * share
    low = betaincinv(hits, size - hits + 1, 0.025)
    high = betaincinv(hits + 1, size - hits, 0.975)
    return np.where(share == 0, 0, low), np.where(share == 1, 1, high)
