"""Detecting trees in images that touch or overlap, so that each tree is counted once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_layout import ImageLayout, has_data, layout_of, moved, read_mosaic
from eo_stats.earth.models.trees.find import SEAM_PIXELS, find_trees
from eo_stats.ml.detection.boxes import centres, non_maximum_suppression
from eo_stats.ml.inference import Runner

# A point and the four around it, in units of the seam's width.
_CROSS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


@dataclass(frozen=True)
class Found:
    """An image's trees, as rows of left, top, right, bottom, class and score in its own pixels."""

    image: Image
    trees: np.ndarray


def detect_images(runner: Runner, images: Sequence[Image], layout: ImageLayout | None = None) -> list[Found]:
    """Detect the trees of each image, so that a tree in an overlap is counted once.

    Images that meet are read as one mosaic, with the finest on top and then the first named. A tree
    belongs to the image that the mosaic shows at its centre.
    """
    resolution = runner.network.card.resolution
    around = (layout or layout_of(images)).around
    ranks = [(float(f"{np.prod(image.pixel_metres or 1):.2g}"), number) for number, image in enumerate(images)]
    stacks = [sorted([number, *others], key=ranks.__getitem__) for number, others in enumerate(around)]
    found = []
    owners = []
    for number, (image, stack) in enumerate(zip(images, stacks, strict=True)):
        read = partial(read_mosaic, [images[other] for other in stack])
        doing = f"Detecting trees in {image.title}"
        trees = find_trees(runner, read, image.at(resolution), whole_image=len(stack) == 1, doing=doing)
        zoom = image.zoom(resolution)
        trees = trees * (*zoom, *zoom, 1, 1)
        # Two images may place one tree on either side of their seam, so each keeps those just beyond it.
        points = centres(trees)[:, None] + _CROSS * SEAM_PIXELS * np.array(zoom)
        on_top = _on_top(images, number, stack, points.reshape(-1, 2)).reshape(-1, len(_CROSS))
        near = (on_top == number).any(axis=1)
        found.append(trees[near])
        owners.append(on_top[near, 0])
    for number, others in enumerate(around):
        for other in (other for other in others if other > number):
            neighbours_trees = in_pixels_of(found[other], images[other].box, images[number].box)
            for side, keep in zip((number, other), _without_duplicates(found[number], neighbours_trees), strict=True):
                found[side] = found[side][keep]
                owners[side] = owners[side][keep]
    results = []
    for number, (image, stack) in enumerate(zip(images, stacks, strict=True)):
        owned = [in_pixels_of(found[other][owners[other] == number], images[other].box, image.box) for other in stack]
        results.append(Found(image, np.concatenate(owned)))
    return results


def shown_in_each(found: Sequence[Found], layout: ImageLayout) -> list[Found]:
    """Add to each image's result of `detect_images` the trees that it shows but that belong to a neighbour."""
    result = []
    for own, others in zip(found, layout.around, strict=True):
        theirs = [in_pixels_of(found[other].trees, found[other].image.box, own.image.box) for other in others]
        shown = [trees[has_data(own.image, centres(trees))] for trees in theirs]
        result.append(Found(own.image, np.concatenate([own.trees, *shown])))
    return result


def in_pixels_of(trees: np.ndarray, source: GeoBox, target: GeoBox) -> np.ndarray:
    """Convert trees, as `find_trees` returns them, from the pixels of one grid to those of another."""
    if source is target or not len(trees):
        return trees
    source_centres = centres(trees)
    target_centres = moved(source_centres, source, target)
    # A crown keeps its size, even on a grid that is turned.
    zoom = np.linalg.norm(
        moved(source_centres + np.array([1, 0]), source, target) - target_centres, axis=1, keepdims=True
    )
    half_sizes = (trees[:, 2:4] - trees[:, :2]) / 2 * zoom
    return np.hstack([target_centres - half_sizes, target_centres + half_sizes, trees[:, 4:]])


def _on_top(images: Sequence[Image], number: int, stack: list[int], points: np.ndarray) -> np.ndarray:
    """Return the image that a mosaic shows at some points, which are in the pixels of the image of that number."""
    box = images[number].box
    pixels = {other: moved(points, box, images[other].box) for other in stack if other != number}
    contested = np.zeros(len(points), bool)
    for other, in_other in pixels.items():
        contested |= ((in_other >= 0) & (in_other < (images[other].box.width, images[other].box.height))).all(axis=1)
    result = np.full(len(points), number)
    undecided = np.flatnonzero(contested)
    for other in stack:
        valid = has_data(images[other], pixels.get(other, points)[undecided])
        result[undecided[valid]] = other
        undecided = undecided[~valid]
    return result


def _without_duplicates(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which trees of two images to keep, by non-maximum suppression where the two sets meet."""
    both = np.concatenate([first, second])
    keep = np.ones(len(both), bool)
    if len(first) and len(second):
        low = np.maximum(first[:, :2].min(axis=0), second[:, :2].min(axis=0))
        high = np.minimum(first[:, 2:4].max(axis=0), second[:, 2:4].max(axis=0))
        meeting = ((both[:, 2:4] >= low) & (both[:, :2] <= high)).all(axis=1)
        keep[meeting] = non_maximum_suppression(both[meeting], both[meeting, 5])
    return keep[: len(first)], keep[len(first) :]
