"""The white level of images that have more than 8 bits, or that hold reflectance."""

import numpy as np

_WHITES = (255, 1023, 4095, 16383, 65535)
# The median of reflectance is below this even over snow, and that of digital numbers above it.
_REFLECTANCE = 1.5
# The rest may be glint, hot pixels or bright roofs.
_ORDINARY_SHARE = 0.9


def white_of(values: np.ndarray) -> float | None:
    """Estimate the value that stands for white in an image.

    Args:
        values: A sample of its pixels, of shape (bands, pixels).

    Returns:
        1 for reflectance; otherwise the maximum of the bit depth that holds most of the sample, such as 4095. None
        if the sample has no positive value.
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
    """Clip the values that lie far beyond their band's usual range, in a sample of shape (bands, pixels)."""
    low, high = np.quantile(values, [0.005, 0.995], axis=1, keepdims=True, method="nearest")
    margin = np.where(high > low, 3 * (high - low), np.inf)
    return values.clip(low - margin, high + margin)
