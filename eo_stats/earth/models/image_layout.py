"""Which of a command's images touch or overlap, and reading those as one mosaic."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.crs import outline_in, to_crs
from eo_stats.earth.geo.grid import crs_of, is_placed, outline_of, part
from eo_stats.earth.geo.resampling import window_under
from eo_stats.earth.models.image import Image
from eo_stats.earth.sources.deliveries.dates import date_in

# Two images of one place on different dates share this much of their area; tiles share less.
_SAME_EXTENT = 0.9
_MOSTLY = 0.5
_BLOCK = 512


@dataclass(frozen=True)
class ImageLayout:
    """How some images lie relative to one another. Each image goes by its index.

    Attributes:
        around: For each image, the others of its mosaic that touch or overlap it.
        overlaps: The pairs among those that overlap.
        repeats: The pairs that show the same area at different times, and are not of one mosaic.
    """

    around: list[list[int]]
    overlaps: list[tuple[int, int]]
    repeats: list[tuple[int, int]]


def layout_of(images: Sequence[Image]) -> ImageLayout:
    """Find which images are neighbours in a mosaic, and which repeat one area on another date."""
    layout = ImageLayout([[] for _ in images], [], [])
    crs = next((crs_of(image.box) for image in images if image.box.crs), None)
    # Each is widened by a pixel, so that tiles which only touch are found whatever the rounding.
    widened = [_footprint(part(image.box, -1, -1, image.box.width + 2, image.box.height + 2), crs) for image in images]
    outlines = np.array([wide if is_placed(image.box) else None for wide, image in zip(widened, images, strict=True)])
    for one, other in shapely.STRtree(outlines).query(outlines, "intersects").T.tolist():
        first = images[one]
        second = images[other]
        if one >= other or (first.box.crs is None) != (second.box.crs is None):
            continue
        footprints = [_footprint(image.box, crs) for image in (first, second)]
        shared = footprints[0].intersection(footprints[1]).area
        if _is_repeat(
            first, second, shared / min(shapely.area(footprints)), shared / shapely.union_all(footprints).area
        ):
            layout.repeats.append((one, other))
            continue
        layout.around[one].append(other)
        layout.around[other].append(one)
        if shared > 1e-6 * footprints[0].area:
            layout.overlaps.append((one, other))
    return layout


def _footprint(box: GeoBox, crs: str | None) -> shapely.Geometry:
    return outline_in(outline_of(box), crs_of(box), crs) if crs and box.crs and crs_of(box) != crs else outline_of(box)


def _is_repeat(first: Image, second: Image, share_of_smaller: float, share_of_both: float) -> bool:
    if share_of_both >= _SAME_EXTENT:
        return not np.array_equal(first.pixel_sample(), second.pixel_sample())  # a copy of a file is no new acquisition
    if share_of_smaller < _MOSTLY:
        return False
    try:
        days = {date_in(PurePath(image.name).name) for image in (first, second)}
    except InputError:  # there are dates, of which the day and the month cannot be told apart
        return True
    return None not in days and len(days) == 2


def read_mosaic(images: Sequence[Image], box: GeoBox) -> np.ndarray:
    """Read images onto a grid as (bands, rows, columns), taking each pixel from the first that has data there."""
    result = None
    for image in images:
        window = window_under(image.box, box)
        if window is None:
            continue
        # A neighbouring tile gives only a strip.
        piece = part(box, *window.flatten())
        if result is None and piece.shape == box.shape:
            result = image.read(box)
            continue
        if result is None:
            result = np.full((len(image.bands) * image.dates, *box.shape), np.nan, np.float32)
        target = result[:, *window.toslices()]
        if (gaps := np.isnan(target[0])).any():
            np.copyto(target, image.read(piece), where=gaps)
    return images[0].read(box) if result is None else result


def moved(points: np.ndarray, source: GeoBox, target: GeoBox) -> np.ndarray:
    """Convert points of shape (points, 2), as column and row, from the pixels of one grid to those of another."""
    x, y = source.affine @ (points[:, 0], points[:, 1])
    if crs_of(source) != crs_of(target):
        x, y = shapely.get_coordinates(to_crs(shapely.points(x, y), crs_of(source), crs_of(target))).T
    return np.column_stack(~target.affine @ (x, y))


def has_data(image: Image, points: np.ndarray) -> np.ndarray:
    """Return whether an image has a valid pixel at each of some points, given as (points, 2): column and row."""
    pixels = np.floor(points).astype(int)
    valid = ((pixels >= 0) & (pixels < (image.box.width, image.box.height))).all(axis=1)
    inside = np.flatnonzero(valid)
    squares = pixels[inside] // _BLOCK
    for square in np.unique(squares, axis=0):
        in_square = inside[(squares == square).all(axis=1)]
        corner = pixels[in_square].min(axis=0)
        cols, rows = (pixels[in_square] - corner).T
        values = image.read(part(image.box, int(corner[0]), int(corner[1]), int(cols.max()) + 1, int(rows.max()) + 1))
        valid[in_square] = ~np.isnan(values[0, rows, cols])
    return valid
