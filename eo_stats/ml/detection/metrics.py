"""A detector's threshold, and its scores on the validation images.

Detections are rows of left, top, right, bottom, class and score; annotated trees have no score.
"""

from collections.abc import Sequence

import numpy as np

from eo_stats.ml.card import metric_names
from eo_stats.ml.detection.boxes import centres, matches

LOWEST_SCORE = 0.05
_HIGHEST_THRESHOLD = 0.99
_MOST_FOLDS = 10


def count_threshold(scores: np.ndarray, trees: int) -> float:
    """Return the score from which there are as many detections as annotated trees."""
    ranked = np.concatenate([[1], np.sort(scores)[::-1], [LOWEST_SCORE]])
    kept = min(trees, len(scores))
    # Midway to the next detection, so that a gap in the scores becomes a margin on both sides.
    return min(float(ranked[kept : kept + 2].mean()), _HIGHEST_THRESHOLD)


def average_precision(scores: np.ndarray, true_positive: np.ndarray, trees: int) -> float:
    """Return the area under the curve of interpolated precision against recall, as in Pascal VOC since 2010.

    Args:
        scores: (detections,).
        true_positive: Which of them match a tree.
        trees: How many are annotated.
    """
    ranked = true_positive[np.argsort(-scores, kind="stable")]
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][ranked].sum() / trees)


def detection_scores(
    found: Sequence[np.ndarray], truths: Sequence[np.ndarray], classes: list[str], *, by_centre: bool = False
) -> dict[str, float]:
    """Score each image's detections against its annotated trees, and give the `threshold` for production.

    At a threshold that makes the count of some trees right, their precision and recall are the same number. So
    these are cross-validated: each fold is scored at the threshold that makes the count of the other folds right.

    Args:
        found: Each image's detections, down to `LOWEST_SCORE`, as (detections, 6).
        truths: Its annotated trees, as (trees, 5).
        classes: The classes' names.
        by_centre: See `matches`.

    Returns:
        `precision`, `recall`, `f1`, `map`, and each class's `ap_NAME` if there are several; `count_error`, the sum of
        the images' absolute errors as a share of the trees; and `threshold`. Nothing if no tree is annotated.
    """
    total = sum(map(len, truths))
    if not total:
        return {}
    true_positive = np.concatenate(
        [_true_positives(own, truth, by_centre) for own, truth in zip(found, truths, strict=True)]
    )
    labels, scores = np.concatenate(found)[:, 4:6].T
    fold, true_fold = _folds(found, truths)
    kept = np.zeros(len(scores), bool)
    for number in np.unique(fold):
        own = fold == number
        kept[own] = scores[own] >= count_threshold(scores[~own], int((true_fold != number).sum()))
    correct = int((true_positive & kept).sum())
    image = np.repeat(np.arange(len(found)), [len(own) for own in found])
    errors = np.bincount(image[kept], minlength=len(found)) - [len(truth) for truth in truths]
    annotated = np.bincount(np.concatenate(truths)[:, 4].astype(int), minlength=len(classes))
    # A class without a validation tree has no AP, which is not an AP of 0.
    by_class = {
        name: average_precision(scores[labels == label], true_positive[labels == label], int(annotated[label]))
        for label, name in enumerate(metric_names("ap", classes))
        if annotated[label]
    }
    return {
        "precision": correct / max(int(kept.sum()), 1),
        "recall": correct / total,
        "f1": 2 * correct / (int(kept.sum()) + total),
        "map": float(np.mean(list(by_class.values()))),
        **(by_class if len(classes) > 1 else {}),
        "count_error": float(np.abs(errors).sum() / total),
        "threshold": count_threshold(scores, total),
    }


def _true_positives(found: np.ndarray, truth: np.ndarray, by_centre: bool) -> np.ndarray:
    """Return which detections match a tree of their own class."""
    true_positive = np.zeros(len(found), bool)
    for label in np.unique(truth[:, 4]):
        own = found[:, 4] == label
        true_positive[own] = matches(found[own], truth[truth[:, 4] == label], by_centre=by_centre)
    return true_positive


def _folds(found: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the fold of each detection, and that of each annotated tree."""
    sizes = np.array([len(truth) for truth in truths])
    if np.count_nonzero(sizes) > 1:
        # Dealt from the largest down, so that no fold holds all the trees.
        fold = np.argsort(np.argsort(-sizes, kind="stable")) % _MOST_FOLDS
        return np.repeat(fold, [len(own) for own in found]), np.repeat(fold, sizes)
    # A single image is cut in two, across its longer side.
    points = centres(np.concatenate(truths))
    axis = np.ptp(points, axis=0).argmax()
    middle = (points[:, axis].min() + points[:, axis].max()) / 2
    return centres(np.concatenate(found))[:, axis] > middle, points[:, axis] > middle
