"""The value that stands for white in pictures of more than 8 bits, or of reflectance."""

import numpy as np

_WHITES = (255, 1023, 4095, 16383, 65535)
# The median of reflectance is below this even over snow, and that of counts above it.
_REFLECTANCE = 1.5
# The rest may be glint, hot pixels or bright roofs.
_ORDINARY_SHARE = 0.9


def white_of(values: np.ndarray) -> float | None:
    """Return 1 for reflectance, else the top of the bit depth that holds most of a sample of (bands, pixels).

    Return None if the sample shows nothing.
    """
    brightest = values.max(0, initial=0)
    brightest = brightest[np.isfinite(brightest) & (brightest > 0)]
    if not brightest.size:
        return None
    # Saturated pixels and white margins share one value, and may be many.
    if (unsaturated := brightest[brightest < brightest.max()]).size > 0.05 * brightest.size:
        brightest = unsaturated
    if np.median(brightest) <= _REFLECTANCE:
        return 1
    ordinary = np.quantile(brightest, _ORDINARY_SHARE)
    return next((white for white in _WHITES if ordinary <= white), float(ordinary))


def without_outliers(values: np.ndarray) -> np.ndarray:
    """Return (bands, pixels) in which the values far beyond a band's usual range are brought back towards it."""
    low, high = np.quantile(values, [0.005, 0.995], axis=1, keepdims=True, method="nearest")
    margin = np.where(high > low, 3 * (high - low), np.inf)
    return values.clip(low - margin, high + margin)
