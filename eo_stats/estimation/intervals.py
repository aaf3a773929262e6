"""95 % confidence intervals.

The *guarded interval* is this project's own score-type interval. It widens Wald's by a *jump* J: the most that one
more misclassified unit could move the estimate. It is backed by simulation, and not by a publication.
docs/methods.md has a section on it.
"""

import numpy as np
from scipy.special import betaincinv, gammainc, gammaincinv, ndtri, stdtrit

from eo_stats.estimation.design import Design, Estimates

Z = float(ndtri(0.975))
_BISECTIONS = 30
#: The lower and the upper limits.
Interval = tuple[np.ndarray, np.ndarray]


def student_quantile(freedom: int | np.ndarray) -> np.ndarray:
    """Return the 97.5 % quantile of Student's t, on at least one degree of freedom."""
    return stdtrit(np.maximum(freedom, 1), 0.975)


def quantile_for(design: Design) -> float:
    """Return the 97.5 % quantile for a design: Student's for clusters, which are often few, else the normal one."""
    return Z if design.cluster is None else float(student_quantile(design.degrees_of_freedom))


def guarded(
    estimates: Estimates, down: np.ndarray | float, up: np.ndarray | float, z: np.ndarray | float = Z
) -> Interval:
    """Return the guarded interval, which allows for misclassified units that the sample may have missed.

    For an estimate T of variance V, it holds each t with (t - T)^2 <= z^2 (V + J |t - T|). On each side, with
    that side's J:

        half-width = z^2 J / 2 + z sqrt(V + (z J / 2)^2)

    J = 0 gives Wald's interval, which is far too short for a rare class that hides in a large stratum.

    Args:
        estimates: Totals or shares.
        down: The most that one more unit could lower the estimate, in its unit. It broadcasts to `estimates`.
        up: The most that one more unit could raise it.
        z: The quantile.

    Returns:
        The limits, shaped like `estimates`, and not clipped to the possible range.
    """

    def half_width(jump: np.ndarray | float) -> np.ndarray:
        return z**2 * jump / 2 + z * np.sqrt(estimates.variance + (z * jump / 2) ** 2)

    return estimates.value - half_width(down), estimates.value + half_width(up)


def guarded_short(estimates: Estimates, down: np.ndarray, up: np.ndarray, z: float = Z) -> Interval:
    """Return the short form of the guarded interval, for a run's areas in planned domains. See `guarded`.

        half-width = 0.75 J + z sqrt(V + 1.3 J^2)

    With V = 0 this is 3 J, the rule of three, so that a class which the sample may have missed is still allowed for.
    The two numbers were chosen by simulation.
    """
    below, above = (0.75 * jump + z * np.sqrt(estimates.variance + 1.3 * jump**2) for jump in (down, up))
    return estimates.value - below, estimates.value + above


def korn_graubard(shares: Estimates, units: int | np.ndarray, freedom: int | np.ndarray) -> Interval:
    """Return the Clopper-Pearson interval for proportions, at the effective sample size m.

    Source: Korn and Graubard (1998), Survey Methodology 24, 193-201. With t Student's 97.5 % quantile:

        m = p (1 - p) / V x (t(n - 1) / t(df))^2
        lower = the 2.5 % quantile of Beta(m p, m - m p + 1)
        upper = the 97.5 % quantile of Beta(m p + 1, m - m p)

    Where V is 0, n takes the place of p (1 - p) / V.

    Args:
        shares: The proportions p, from 0 to 1, with their variances V.
        units: The number n of sampled units in each proportion's denominator.
        freedom: The degrees of freedom df of each variance.
    """
    share = np.clip(shares.value, 0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        effective_size = np.where(shares.variance > 1e-20, share * (1 - share) / shares.variance, units)
    effective_size = effective_size * (student_quantile(units - 1) / student_quantile(freedom)) ** 2
    successes = effective_size * share
    low = betaincinv(successes, effective_size - successes + 1, 0.025)
    high = betaincinv(successes + 1, effective_size - successes, 0.975)
    return np.where(share == 0, 0, low), np.where(share == 1, 1, high)


def gamma_interval(totals: Estimates, jump: np.ndarray) -> Interval:
    """Return the mid-p gamma interval for totals of rare events, which is skewed upwards as a Poisson count's is.

    It follows Fay and Feuer's interval for a weighted sum of counts. The limits are the 2.5 % and 97.5 % quantiles of
    an equal mixture of two gamma distributions: one with the mean T and the variance V, and one with T + J and V + J^2.

    Args:
        totals: T, none negative, and V.
        jump: J, the largest weight of a unit that the sample may have missed. It broadcasts to `totals`.
    """
    value, variance, jump = np.broadcast_arrays(totals.value, totals.variance, jump)
    # Without an event, half the mixture is at 0, and the other half is exponential.
    limits = [value.copy(), value - jump * np.log(0.05)]
    seen = (value > 0) & (jump > 0)
    means = np.array([value[seen], (value + jump)[seen]])
    scales = np.array([variance[seen], (variance + jump**2)[seen]]).clip(1e-12 * means**2) / means
    for limit, share in zip(limits, (0.025, 0.975), strict=True):
        low, high = np.sort(gammaincinv(means / scales, share) * scales, axis=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            short = gammainc(means / scales, middle / scales).mean(0) < share
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        limit[seen] = (low + high) / 2
    return np.minimum(limits[0], value), limits[1]
