"""Areas in a month without labels, from the estimates of a labelled month, the *anchor*.

This is the project's own model-based estimator. It is backed by simulation, and docs/methods.md has a section on it.
"""

import numpy as np

from eo_stats.estimation.design import Estimates
from eo_stats.estimation.intervals import Interval, Z

#: A share p of a zone is taken to drift by at least this times sqrt(p (1 - p)) a year.
LEAST_DRIFT = 0.01
# Even if no mapped change has been real so far, one in ten may be.
_LEAST_DOUBT = 0.1 * 0.9


def real_share(weight: np.ndarray, true_change: np.ndarray, mapped_change: np.ndarray) -> float:
    """Return the share of mapped change that a panel shows to be real, from 0 to 1.

    It is the slope of the true change on the mapped one, through the origin. One false change of average weight is
    added, so that a few points cannot vouch for the map.

        b = sum of w dy . dm / (sum of w dm . dm + 2 mean(w))

    Args:
        weight: The points' sampling weights, (points,).
        true_change: dy, the one-hot reference class at the later date less that at the earlier, (points, classes).
        mapped_change: dm, the same for the map's class.
    """
    agreed = weight @ (true_change * mapped_change).sum(1)
    return float(np.clip(agreed / (weight @ (mapped_change**2).sum(1) + 2 * weight.mean()), 0, 1))


def yearly_drift(areas: np.ndarray, sizes: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return how far each area may move in a year unseen, as (zones, categories).

        drift = max(c, LEAST_DRIFT) A sqrt(p (1 - p))

    Args:
        areas: The anchor's estimates, (zones, categories), which are the shares p of their zones.
        sizes: Each zone's area A, (zones,).
        measured: c, the factor that gives the territory's last yearly net change, (categories,); NaN if unknown.
    """
    return np.fmax(measured, LEAST_DRIFT) * spread(areas, sizes)


def spread(areas: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return A sqrt(p (1 - p)) for (zones, categories) of areas. A category that a zone lacks may yet appear in it."""
    share = (areas / sizes[:, None]).clip(0.001, 0.999)
    return sizes[:, None] * np.sqrt(share * (1 - share))


def nowcast(
    anchor: Estimates, interval: Interval, mapped_change: np.ndarray, slope: float, drift: np.ndarray
) -> tuple[Estimates, Interval]:
    """Carry estimates to another month, later or earlier.

        area = anchor + b M
        mean squared error = V + D^2 + max(b (1 - b), 0.09) M^2

    Each side of the anchor's interval widens in quadrature by z D. The interval is then stretched to hold both the
    case in which the mapped change is all real, and that in which none of it is.

    Args:
        anchor: The estimates and their variances V, (zones, categories).
        interval: Theirs.
        mapped_change: M, the map count of the month less that of the anchor, of the same shape.
        slope: b, from `real_share`.
        drift: D, the `yearly_drift` times the years between the two months.
    """
    value = anchor.value + slope * mapped_change
    variance = anchor.variance + drift**2 + max(slope * (1 - slope), _LEAST_DOUBT) * mapped_change**2
    misses = np.array([(1 - slope) * mapped_change, -slope * mapped_change])
    below = np.sqrt((anchor.value - interval[0]) ** 2 + (Z * drift) ** 2) - misses.min(0)
    above = np.sqrt((interval[1] - anchor.value) ** 2 + (Z * drift) ** 2) + misses.max(0)
    return Estimates(value, variance), (value - below, value + above)
