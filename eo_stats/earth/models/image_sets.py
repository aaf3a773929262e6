"""Giving the images of one job one scale, so that a tree looks the same on every tile."""

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eo_stats.earth.geo.grid import is_placed, outline_of, part
from eo_stats.earth.models.brightness import white_of
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_card import ImageCard

_SAMPLE_PIXELS = 2_000_000
# Separate images whose whites are this far apart, as those of 12 and 16 bits are, come from different cameras.
_OTHER_CAMERA = 16


def all_suited_to(images: Sequence[Image], card: ImageCard, owner: str) -> list[Image]:
    """Apply `Image.suited_to` to the images of one job, with a common scale if they are converted to 8 bits."""
    if card.task == "trees" and card.eight_bit:
        images = as_8_bit_images([image.with_bands(card.bands, owner) for image in images])
    return [image.suited_to(card, owner) for image in images]


def as_8_bit_images(images: Sequence[Image]) -> list[Image]:
    """Rescale images to 0-255. Those with the same data type and scale factor share one white level."""
    by_encoding: dict[tuple[str, float], list[int]] = {}
    for number, image in enumerate(images):
        if not image.eight_bit:
            by_encoding.setdefault(image.encoding(), []).append(number)
    converted = list(images)
    for numbers in by_encoding.values():
        for number, white in zip(numbers, _whites([images[number] for number in numbers]), strict=True):
            converted[number] = images[number].as_8_bit(white)
    return converted


def _whites(images: Sequence[Image]) -> list[float]:
    """Return each image's white level: that of them all, unless its mosaic is clearly of another bit depth."""
    samples = [_thinned(image.pixel_sample(), _SAMPLE_PIXELS // len(images)) for image in images]
    shared = white_of(np.concatenate(samples, axis=1)) or 255
    mosaics = _mosaics(images)
    whites = np.full(len(images), float(shared))
    for mosaic in np.unique(mosaics):
        members = np.flatnonzero(mosaics == mosaic)
        own = white_of(np.concatenate([samples[number] for number in members], axis=1)) or shared
        if max(own, shared) >= _OTHER_CAMERA * min(own, shared):
            whites[members] = own
    return whites.tolist()


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[:, :: values.shape[1] // max(most, 1) + 1].copy()


def _mosaics(images: Sequence[Image]) -> np.ndarray:
    """Return a number for each image, which those that touch it share."""
    boxes = [image.box for image in images]
    outlines = [
        outline_of(part(box, -1, -1, box.width + 2, box.height + 2)) if is_placed(box) else None for box in boxes
    ]
    one, other = shapely.STRtree(outlines).query(np.array(outlines, object))
    touching = coo_array((np.ones(len(one)), (one, other)), shape=(len(images),) * 2)
    return connected_components(touching, directed=False)[1]
