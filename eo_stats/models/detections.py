"""Finding trees over a box, each exactly once, and scoring them against annotations.

Trees are rows of left, top, right, bottom, class and score.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.grid import offset_in

if TYPE_CHECKING:
    from eo_stats.models.runner import Runner

# Two windows may place one tree on either side of their seam. Both keep it this many pixels
# beyond, and `distinct` then drops the twin.
SEAM_PIXELS = 8
_SAME_TREE = 0.6
MATCH_IOU = 0.4


def find_trees(
    runner: "Runner", read: Callable[[GeoBox], np.ndarray], box: GeoBox, *, alone: bool = True, doing: str = ""
) -> np.ndarray:
    """Return the trees of a box, in its pixels.

    A tile of the grid (`alone` false) also gives the trees just beyond its edge, so the tiles'
    trees must go through `distinct` together.
    """
    from eo_stats.models.windows import predict_windows  # brings torch, which merging does not need

    found = [np.zeros((0, 6))]
    # Padded, so that a tree cut by the image's edge looks the same in one file as in several.
    for window, (trees,) in predict_windows(runner, read, box, alone=alone, padded=True, doing=doing):
        x, y = centres(trees).T
        rows, cols = window.inner
        near = (x >= cols.start - SEAM_PIXELS) & (x < cols.stop + SEAM_PIXELS)
        near &= (y >= rows.start - SEAM_PIXELS) & (y < rows.stop + SEAM_PIXELS)
        height, width = window.valid.shape
        near &= window.valid[y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1)]
        found.append(trees[near].astype(np.float64) + np.array([*offset_in(window.seen, box) * 2, 0, 0]))
    trees = np.concatenate(found)
    return trees[distinct(trees[:, :4], trees[:, 5])]


def centres(boxes: np.ndarray) -> np.ndarray:
    """Return the centre of each box."""
    return (boxes[:, :2] + boxes[:, 2:4]) / 2


def on_ground(boxes: np.ndarray, box: GeoBox) -> np.ndarray:
    """Return boxes in some pixels as west, south, east and north."""
    corners = np.stack(box.affine @ (boxes[:, [0, 2, 0, 2]], boxes[:, [1, 1, 3, 3]]), axis=1)
    return np.hstack([corners.min(2), corners.max(2)])


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs of boxes that meet: the index in each set, and the area that they share."""
    shapes = shapely.box(*second[:, :4].T)
    one, other = shapely.STRtree(shapes).query(shapes if first is second else shapely.box(*first[:, :4].T))
    sides = np.minimum(first[one, 2:4], second[other, 2:4]) - np.maximum(first[one, :2], second[other, :2])
    return one, other, sides.prod(1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:4] - boxes[:, :2]).prod(1)


def distinct(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return which boxes to keep: not one that is mostly the same as a better one."""
    one, other, shared = overlaps(boxes, boxes)
    same = shared > _SAME_TREE * np.minimum(_areas(boxes)[one], _areas(boxes)[other])
    beaten = (scores[one] < scores[other]) | ((scores[one] == scores[other]) & (one > other))
    keep = np.ones(len(boxes), bool)
    keep[one[same & beaten]] = False
    return keep


def matches(found: np.ndarray, truth: np.ndarray, *, by_centre: bool = False) -> np.ndarray:
    """Return which detections are right, giving each true tree to the best detection that fits it.

    Args:
        found: The detections.
        truth: The true boxes.
        by_centre: Whether a centre within the true box is enough, as for trees annotated by points.
    """
    one, other, shared = overlaps(found, truth)
    iou = shared / (_areas(found)[one] + _areas(truth)[other] - shared)
    inside = ((centres(found)[one] >= truth[other, :2]) & (centres(found)[one] <= truth[other, 2:4])).all(1)
    fitting = np.flatnonzero(inside if by_centre else iou >= MATCH_IOU)
    right, taken = np.zeros(len(found), bool), np.zeros(len(truth), bool)
    for pair in fitting[np.lexsort((-iou[fitting], -found[one[fitting], 5]))].tolist():
        if not right[one[pair]] and not taken[other[pair]]:
            right[one[pair]] = taken[other[pair]] = True
    return right
