"""Detecting the trees of an image, window by window, each exactly once.

Trees are rows of left, top, right, bottom, class and score.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.earth.geo.grid import offset_in
from eo_stats.ml.detection.boxes import centres, non_maximum_suppression

if TYPE_CHECKING:
    from eo_stats.ml.inference import Runner

# Two windows may place one tree on either side of their seam. Both keep it this many pixels
# beyond, and `non_maximum_suppression` then drops the duplicate.
SEAM_PIXELS = 8


def find_trees(
    runner: Runner, read: Callable[[GeoBox], np.ndarray], box: GeoBox, *, whole_image: bool = True, doing: str = ""
) -> np.ndarray:
    """Detect the trees on a grid.

    Args:
        runner: The detector.
        read: Returns (bands, rows, columns) for any grid, with NaN where there is no data.
        box: The grid, at the model's resolution.
        whole_image: Whether the image ends with the box. If not, it is a tile, which also gives the trees just
            beyond its edge: the tiles' trees must then go through `non_maximum_suppression` together.
        doing: What to call this work, if its progress is to be shown.

    Returns:
        Shape (trees, 6): left, top, right and bottom in the pixels of `box`, the class number and the score.
    """
    from eo_stats.earth.models.sliding_window import predict_windows  # brings torch, which merging does not need

    found = [np.zeros((0, 6))]
    # Padded, so that a tree cut by the image's edge looks the same in one file as in several.
    for window, (trees,) in predict_windows(runner, read, box, whole_image=whole_image, padded=True, doing=doing):
        x, y = centres(trees).T
        rows, cols = window.inner
        near = (x >= cols.start - SEAM_PIXELS) & (x < cols.stop + SEAM_PIXELS)
        near &= (y >= rows.start - SEAM_PIXELS) & (y < rows.stop + SEAM_PIXELS)
        height, width = window.valid.shape
        near &= window.valid[y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1)]
        found.append(trees[near].astype(np.float64) + np.array([*offset_in(window.seen, box) * 2, 0, 0]))
    trees = np.concatenate(found)
    return trees[non_maximum_suppression(trees[:, :4], trees[:, 5])]


def in_map_coordinates(boxes: np.ndarray, box: GeoBox) -> np.ndarray:
    """Convert rows of left, top, right and bottom in a grid's pixels to west, south, east and north in its CRS."""
    corners = np.stack(box.affine @ (boxes[:, [0, 2, 0, 2]], boxes[:, [1, 1, 3, 3]]), axis=1)
    return np.hstack([corners.min(2), corners.max(2)])
