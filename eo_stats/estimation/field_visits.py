"""Correcting photo-interpreted labels with the points that were also visited in the field."""

import numpy as np

from eo_stats.estimation.design import group_means


def corrected(interpreted: np.ndarray, visited: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return variables whose totals estimate the areas that visiting every point would give.

    This is two-phase sampling for stratification, with the visits taken as random within each interpreted class j.
    With r_j the weighted mean of the field's class y over the visits of j, and q_j their share of its weight:

        z = r_j + (y - r_j) / q_j at a visited point, and r_j at the others

    The design's variance of z includes that of the second phase. A class with under two visits is left as it is.

    Args:
        interpreted: The one-hot interpreted classes, (points, classes).
        visited: The one-hot classes seen in the field; a row of zeros where there was no visit.
        weight: The sampling weights, (points,).
    """
    count = interpreted.shape[1]
    label = interpreted.argmax(1)
    seen = visited.any(1)
    enough = (np.bincount(label[seen], minlength=count) >= 2)[label]
    rates = np.nan_to_num(group_means(visited[seen], label[seen], weight[seen], count))[label]
    share = np.bincount(label, weight * seen, count) / np.bincount(label, weight, count).clip(1e-300)
    adjusted = rates + seen[:, None] * (visited - rates) / share[label, None].clip(1e-300)
    return np.where(enough[:, None], adjusted, interpreted)
