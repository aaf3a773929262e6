"""Boxes, as rows that start with left, top, right and bottom: their overlaps, duplicates and matches."""

import numpy as np
import shapely

_SAME_OBJECT = 0.6
MATCH_IOU = 0.4


def centres(boxes: np.ndarray) -> np.ndarray:
    """Return the centre of each box, as (boxes, 2) of x and y."""
    return (boxes[:, :2] + boxes[:, 2:4]) / 2


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs of boxes that meet: the index in each set, and the area that they share."""
    shapes = shapely.box(*second[:, :4].T)
    one, other = shapely.STRtree(shapes).query(shapes if first is second else shapely.box(*first[:, :4].T))
    sides = np.minimum(first[one, 2:4], second[other, 2:4]) - np.maximum(first[one, :2], second[other, :2])
    return one, other, sides.prod(1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:4] - boxes[:, :2]).prod(1)


def non_maximum_suppression(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return a mask of the boxes to keep.

    A box is a duplicate if it shares over 60 % of the smaller one's area with a box of a higher score, whatever their
    classes, and whether or not that box is itself kept.

    Args:
        boxes: (boxes, 4 or more).
        scores: (boxes,). Of two equal ones, the first wins.
    """
    one, other, shared = overlaps(boxes, boxes)
    same = shared > _SAME_OBJECT * np.minimum(_areas(boxes)[one], _areas(boxes)[other])
    beaten = (scores[one] < scores[other]) | ((scores[one] == scores[other]) & (one > other))
    keep = np.ones(len(boxes), bool)
    keep[one[same & beaten]] = False
    return keep


def matches(found: np.ndarray, truth: np.ndarray, *, by_centre: bool = False) -> np.ndarray:
    """Return a mask of the true positives, giving each true box to the best-scored detection that fits it.

    Args:
        found: The detections, as (detections, 6): the sides, the class and the score.
        truth: The true boxes, as (boxes, 4 or more).
        by_centre: Whether a centre within the true box is enough, as for trees annotated by points.
            Otherwise the IoU must reach `MATCH_IOU`.
    """
    one, other, shared = overlaps(found, truth)
    iou = shared / (_areas(found)[one] + _areas(truth)[other] - shared)
    inside = ((centres(found)[one] >= truth[other, :2]) & (centres(found)[one] <= truth[other, 2:4])).all(1)
    fitting = np.flatnonzero(inside if by_centre else iou >= MATCH_IOU)
    true_positive = np.zeros(len(found), bool)
    taken = np.zeros(len(truth), bool)
    for pair in fitting[np.lexsort((-iou[fitting], -found[one[fitting], 5]))].tolist():
        if not true_positive[one[pair]] and not taken[other[pair]]:
            true_positive[one[pair]] = taken[other[pair]] = True
    return true_positive
