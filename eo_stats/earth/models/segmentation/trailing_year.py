"""One map from the class probabilities of several months, so that it follows change and not the season."""

from collections.abc import Iterator, Sequence

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.earth.geo.grid import blocks
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.inference_maps import NO_PERCENT, Piece, Read, class_layout

#: The weight of a calendar month that the model was not trained on. The others weigh 1.
UNSEEN_MONTH = 0.2
#: Land has changed if its latest clear months, weighing this much or more, differ from the earlier ones...
CHANGE_MONTHS = 3
#: ...by this total variation distance between their mean class probabilities.
CHANGE_DISTANCE = 0.6
_WINDOW = 256


def month_weight(card: ImageCard, calendar_month: int) -> float:
    """Return how much a month counts in a model's map."""
    return 1.0 if calendar_month in card.months else UNSEEN_MONTH


def average_since_change(probabilities: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Average each pixel's class probabilities over its clear months, from its change point if it has one.

    The change point is the split of the months with the largest total variation distance between the means before
    and after it, if that reaches `CHANGE_DISTANCE` and `CHANGE_MONTHS` come after it.

    Args:
        probabilities: (months, classes, pixels), the latest month first, with NaN where a pixel is not seen.
        weights: One for each month.

    Returns:
        (classes, pixels), with NaN for a pixel that no month shows.
    """
    weight = ~np.isnan(probabilities[:, 0]) * np.array(weights, np.float32)[:, None]
    weighted = np.fmax(probabilities, 0) * weight[:, None]
    total = weighted.sum(0)
    whole = weight.sum(0)
    mean = total / np.where(whole > 0, whole, np.nan)
    if len(weights) <= CHANGE_MONTHS:
        return mean
    # Where one class has nearly all the probability, no split could name another.
    doubtful = np.flatnonzero(mean.max(0) < 1 - CHANGE_DISTANCE * CHANGE_MONTHS / len(weights))
    total = total[:, doubtful]
    whole = whole[doubtful]
    recent = np.zeros_like(total)
    since = np.zeros_like(whole)
    largest = np.full_like(whole, CHANGE_DISTANCE)
    for month in range(len(weights) - 1):
        recent += weighted[month][:, doubtful]
        since += weight[month, doubtful]
        if month + 1 >= CHANGE_MONTHS:
            after = recent / since.clip(1)
            before = (total - recent) / (whole - since).clip(1)
            distance = np.abs(after - before).sum(0) / 2
            changed = (distance > largest) & (since > CHANGE_MONTHS - 1e-3) & (whole - since > 1 - 1e-3)
            largest[changed] = distance[changed]
            mean[:, doubtful[changed]] = after[:, changed]
    return mean


def averaged_pieces(months: Sequence[Read], weights: Sequence[float], box: GeoBox, card: ImageCard) -> Iterator[Piece]:
    """Yield the map of a grid, window by window.

    Args:
        months: For each, the latest first, what reads its class probabilities from 0 to 1.
        weights: One for each month.
        box: The pixels to map.
        card: That of the model which gave the probabilities.
    """
    profile = class_layout(card)
    values = np.array([int(value) for value in card.classes], profile.dtype)
    for window in blocks(box, _WINDOW) if months else ():
        stack = np.stack([read(window).reshape(len(values), -1) for read in months])
        mean = average_since_change(stack, weights).reshape(-1, *window.shape)
        unseen = np.isnan(mean[0])
        percent = np.where(unseen, NO_PERCENT, np.rint(100 * mean)).astype(np.uint8)
        classes = values[mean.argmax(0)]
        classes[unseen] = profile.nodata
        yield Piece(window, classes, percent.max(0), percent)
