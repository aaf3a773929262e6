"""Photographs that a viewer turns or mirrors before it shows them, as their EXIF orientation asks."""

import numpy as np

from eo_stats.earth.geo.rasters import Dataset

AS_STORED = 1
#: The orientations in which the width that is shown is the height that is stored.
SIDEWAYS = (5, 6, 7, 8)
# Those in which the stored columns, and the stored rows, run against the shown axis that they lie along.
_COLUMNS_REVERSED = (2, 3, 7, 8)
_ROWS_REVERSED = (3, 4, 6, 7)


def orientation_of(dataset: Dataset) -> int:
    """Return an image's EXIF orientation, from 1 to 8; 1 if it has none."""
    stated = dataset.tags().get("EXIF_Orientation", "")
    return int(stated) if stated in set("2345678") else AS_STORED


def as_stored(boxes: np.ndarray, orientation: int, size: tuple[int, int]) -> np.ndarray:
    """Convert boxes that were drawn on an image as displayed to its pixels as stored.

    Args:
        boxes: Shape (boxes, 4): left, top, right and bottom.
        orientation: The image's EXIF orientation.
        size: Its stored width and height.
    """
    corners = boxes.reshape(-1, 2, 2)[..., :: -1 if orientation in SIDEWAYS else 1]
    reverse = (orientation in _COLUMNS_REVERSED, orientation in _ROWS_REVERSED)
    return np.sort(np.where(reverse, size - corners, corners), axis=1).reshape(-1, 4)
