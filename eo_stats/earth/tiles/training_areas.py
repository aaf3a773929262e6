"""Training regions drawn at random, for settings that name none."""

import numpy as np
import shapely

from eo_stats.core.errors import InputError

# This many squares of this many pixels are drawn, in and around the territory.
_SQUARES = 60
_SQUARE_PIXELS = 128
_AROUND_PIXELS = 500
# The map is no help to the estimate in its own training region, so little of that may lie in the territory.
_MOST_INSIDE = 0.05
# In its training region a model has learnt unrecorded buildings as open land, so it gets few of the built squares.
_MOST_BUILT = 0.15


def _squares(cols: np.ndarray, rows: np.ndarray, side: float) -> np.ndarray:
    return shapely.box(cols * side, rows * side, (cols + 1) * side, (rows + 1) * side)


def _shuffled(area: shapely.Geometry, side: float, seed: int) -> np.ndarray:
    """Return some of the squares whose centre lies in an area, in random order."""
    west, south, east, north = (int(bound // side) for bound in area.bounds)
    cols, rows = (axis.ravel() for axis in np.meshgrid(np.arange(west, east + 1), np.arange(south, north + 1)))
    near = np.flatnonzero(shapely.contains_xy(area, (cols + 0.5) * side, (rows + 0.5) * side))
    drawn = np.random.default_rng(seed).permutation(near)[: 20 * _SQUARES]
    return _squares(cols[drawn], rows[drawn], side)


def random_squares(outline: shapely.Geometry, resolution: float, seed: int) -> shapely.Geometry:
    """Return squares in and around a territory.

    Args:
        outline: The territory, in a CRS of metres.
        resolution: The size of a pixel, in metres.
        seed: That of the training.
    """
    side = _SQUARE_PIXELS * resolution
    reach = outline.simplify(10 * resolution).buffer(_AROUND_PIXELS * resolution)
    squares = _shuffled(reach, side, seed)
    shapely.prepare(outline)
    # A square astride the boundary would leave a sliver inside, too small to sample.
    inside = shapely.contains(outline, squares)
    outside = ~shapely.intersects(outline, squares)
    allowed = outside | (inside & (np.cumsum(inside) * side**2 <= _MOST_INSIDE * outline.area))
    return shapely.union_all(squares[allowed][:_SQUARES])


def squares_anywhere(outline: shapely.Geometry, resolution: float, seed: int) -> shapely.Geometry:
    """Return the most squares that `squares_around` could, without knowing where the buildings are."""
    side = 2 * _SQUARE_PIXELS * resolution
    count = min(max(int(_MOST_BUILT * outline.area / side**2), 2), _SQUARES)
    squares = _shuffled(outline, side, seed)[: count + count // 3]
    return shapely.union_all(squares) if len(squares) else outline


def squares_around(buildings: np.ndarray, outline: shapely.Geometry, resolution: float, seed: int) -> shapely.Geometry:
    """Return squares of a territory that hold buildings, and a third as many anywhere.

    Args:
        buildings: Their footprints, in the territory's CRS.
        outline: The territory, in a CRS of metres.
        resolution: The size of a pixel, in metres.
        seed: That of the training.
    """
    side = 2 * _SQUARE_PIXELS * resolution
    places = shapely.get_coordinates(shapely.centroid(buildings))
    built = np.unique(places[shapely.contains_xy(outline, places)] // side, axis=0)
    count = min(int(_MOST_BUILT * len(built)), _SQUARES)
    if count < 2:
        raise InputError(
            f"The training labels have buildings on only {len(built)} squares of {side:g} m in the territory. "
            "Name an area to train on, outside it, in cadastre.training.area."
        )
    cols, rows = np.random.default_rng(seed).permutation(built)[:count].T
    return shapely.union_all([*_squares(cols, rows, side), *_shuffled(outline, side, seed)[: count // 3]])
