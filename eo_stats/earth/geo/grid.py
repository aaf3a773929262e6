"""The fixed grid of pixels and tiles that every raster of a product lies on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError

MAX_TILES = 2_000_000


@dataclass(frozen=True)
class Tile:
    """The part of a grid tile that is needed, in pixels east and south of the CRS's origin."""

    name: str
    col: int
    row: int
    width: int
    height: int


@dataclass(frozen=True)
class Grid:
    """Square pixels and tiles counted from the CRS's origin, so that no territory moves them.

    Attributes:
        crs: A projected CRS.
        resolution: The side of a pixel, in metres.
        tile_size: The side of a tile, in pixels.
    """

    crs: str
    resolution: float
    tile_size: int

    def box(self, tile: Tile) -> GeoBox:
        """Return a tile's pixel grid: its shape, transform and CRS."""
        step = self.resolution
        transform = Affine(step, 0, tile.col * step, 0, -step, -tile.row * step)
        return GeoBox((tile.height, tile.width), transform, self.crs)

    def cover(self, bounds: tuple[float, float, float, float], name: str = "") -> Tile:
        """Return the smallest rectangle of pixels that covers west, south, east and north, in the grid's CRS."""
        west, south, east, north = (round(value / self.resolution, 4) for value in bounds)
        col = math.floor(west)
        row = math.floor(-north)
        return Tile(name, col, row, max(math.ceil(east) - col, 1), max(math.ceil(-south) - row, 1))

    def tiles(self, outline: shapely.Geometry, margin: int = 0) -> list[Tile]:
        """Return the tiles under a geometry in the grid's CRS, each cut down to it plus `margin` pixels of context.

        Raises:
            InputError: If the geometry's bounds span more than `MAX_TILES` tiles.
        """
        whole = self.cover(outline.bounds)
        size = self.tile_size
        cols = np.arange(whole.col // size, (whole.col + whole.width - 1) // size + 1)
        rows = np.arange(whole.row // size, (whole.row + whole.height - 1) // size + 1)
        if len(cols) * len(rows) > MAX_TILES:
            raise InputError(
                f"The territory spans {len(cols) * len(rows):,} tiles at {self.resolution} m; the limit is "
                f"{MAX_TILES:,}. Check its CRS and the resolution, or split it between workspaces."
            )
        shapely.prepare(outline)
        side = size * self.resolution
        tiles = []
        for row in rows.tolist():
            squares = shapely.box(cols * side, -(row + 1) * side, (cols + 1) * side, -row * side)
            for index in np.flatnonzero(shapely.intersects(outline, squares)):
                square = squares[index]
                col = int(cols[index])
                needed = square if outline.contains(square) else polygonal(outline.intersection(square))
                if needed.area > 1e-6:
                    wider = needed.envelope.buffer(margin * self.resolution, join_style="mitre")
                    tiles.append(self.cover(wider.intersection(square).bounds, f"E{col}N{-row - 1}"))
        return tiles


def clipped(shape: shapely.Geometry, rectangle: shapely.Geometry) -> shapely.Geometry:
    """Return the part of some polygons that lies in a rectangle. `clip_by_rect` would fail on a sliver."""
    return shape if rectangle.contains(shape.envelope) else polygonal(shape.intersection(rectangle))


def polygonal(geometry: shapely.Geometry) -> shapely.Geometry:
    """Drop the lines and points that an intersection leaves where two outlines only touch."""
    if geometry.geom_type in ("Polygon", "MultiPolygon"):
        return geometry
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def outline_of(box: GeoBox) -> shapely.Polygon:
    """Return the footprint of a pixel grid, in its CRS."""
    corners = [(0, 0), (box.width, 0), (box.width, box.height), (0, box.height)]
    return shapely.Polygon([box.affine @ corner for corner in corners])


def is_placed(box: GeoBox) -> bool:
    """Tell whether a grid is georeferenced, by a CRS or by a world file alone. If not, it is measured in pixels."""
    return box.crs is not None or not box.affine.is_identity


def crs_of(box: GeoBox) -> str:
    """Return a pixel grid's CRS as text."""
    return str(box.crs)


def part(box: GeoBox, col: int, row: int, width: int, height: int) -> GeoBox:
    """Return a window of a pixel grid, which may reach beyond its edges."""
    return GeoBox((height, width), box.affine @ Affine.translation(col, row), box.crs)


def offset_in(inner: GeoBox, outer: GeoBox) -> tuple[int, int]:
    """Return the column and row of `outer` at which `inner` starts. The two grids must be aligned."""
    col, row = ~outer.affine @ (inner.affine.c, inner.affine.f)
    return round(col), round(row)


def pixels_at(box: GeoBox, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices of the points, given as rows of x and y, that fall on a grid, then their rows and columns."""
    # A point on a pixel's edge must not be rounded into the pixel before.
    cols, rows = (np.floor(axis + 1e-6) for axis in ~box.affine @ (points[:, 0], points[:, 1]))
    inside = np.flatnonzero((cols >= 0) & (cols < box.width) & (rows >= 0) & (rows < box.height))
    return inside, rows[inside].astype(int), cols[inside].astype(int)


def blocks(box: GeoBox, size: int) -> Iterator[GeoBox]:
    """Cut a grid into squares of `size` pixels, row by row. Those along the right and bottom may be smaller."""
    for row in range(0, box.height, size):
        for col in range(0, box.width, size):
            yield part(box, col, row, min(size, box.width - col), min(size, box.height - row))


def paste(source: np.ndarray, target: np.ndarray, col: int, row: int) -> None:
    """Copy `source` into `target` over their last two axes, with its top left corner at `col` and `row`.

    What falls outside `target` is dropped.
    """
    top = max(row, 0)
    left = max(col, 0)
    bottom = min(row + source.shape[-2], target.shape[-2])
    right = min(col + source.shape[-1], target.shape[-1])
    if bottom > top and right > left:
        target[..., top:bottom, left:right] = source[..., top - row : bottom - row, left - col : right - col]
