"""An array of pixels as a model's input, for `mlflow.pyfunc`."""

from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import ModelError, listing
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_series import fill_dates
from eo_stats.earth.models.training_region import TrainingRegion


def as_region(pixels: Any, card: ImageCard) -> TrainingRegion:
    """Wrap an array as an image without a CRS, which a model can be run on.

    Args:
        pixels: Shape (dates x bands, rows, columns), at the model's resolution and on its scale. NaN is no data.
        card: The model's.

    Raises:
        ModelError: If the shape does not match the card's bands and dates.
    """
    values = np.asarray(pixels, np.float32)
    if values.ndim != 3 or len(values) != len(card.bands) * card.dates:
        raise ModelError(
            f"The input has the shape {values.shape}. Give (bands, rows, columns) of {listing(card.bands, 15)}"
            + (f", for each of {card.dates} dates in turn." if card.dates > 1 else ".")
        )
    values = fill_dates(values.reshape(card.dates, -1, *values.shape[1:]).copy()).reshape(values.shape)
    return TrainingRegion(GeoBox(values.shape[1:], Affine.identity(), None), values, None)
