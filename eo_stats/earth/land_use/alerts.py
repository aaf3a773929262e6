"""Alerts: the pixels that have likely been built on, cleared of forest or flooded since the panel was last labelled."""

import numpy as np
from scipy import ndimage

#: Each kind of alert: the role of the classes that it concerns, and whether it is their gain (1) or their loss (-1).
KINDS = {"artificialisation": ("artificial", 1), "forest_loss": ("forest", -1), "new_water": ("water", 1)}
#: The strata, in the order of the numbers that `alert_strata` gives them, from 1.
STRATA = ("likely", "possible")
# A role's probability must move by this much.
_RISE = 0.3
# Change that a map misses mostly lies beside change that it shows.
_MARGIN_PIXELS = 2


def alert_strata(before: np.ndarray, now: np.ndarray, latest: np.ndarray | None = None) -> np.ndarray:
    """Return 1 where change is likely, 2 where it is possible, and 0 elsewhere, as (rows, columns).

    It is likely where a role's probability has moved, and crossed one half, between two maps. It is possible beside
    those pixels, where it has moved without crossing, and where it has moved in the latest month alone.

    Args:
        before: On the earlier map, the probability of the role of each of `KINDS`, as (kinds, rows, columns). It runs
            from 0 to 1, with NaN where nothing is seen.
        now: The same on the present map.
        latest: The same in its own month alone, which shows a change before the map does.
    """
    signs = np.array([sign for _, sign in KINDS.values()], np.float32)[:, None, None]
    start = signs * (before - 0.5)
    end = signs * (now - 0.5)
    moved = end - start >= _RISE
    likely = (moved & (start < 0) & (end > 0)).any(0)
    possible = moved.any(0)
    if latest is not None:
        possible |= (signs * (latest - before) >= _RISE).any(0)
    possible |= ndimage.maximum_filter(likely, 2 * _MARGIN_PIXELS + 1)
    return np.where(likely, 1, 2 * possible).astype(np.uint8)
