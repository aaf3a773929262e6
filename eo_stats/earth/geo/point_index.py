"""Making polygons disjoint, and finding which polygon holds each of millions of points."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import polygonal


def apart(shapes: np.ndarray) -> np.ndarray:
    """Make polygons disjoint: where they overlap, the area goes to the one that comes first."""
    tree = shapely.STRtree(shapes)
    shapes = np.array(shapes, object)
    later, earlier = tree.query(shapes, "intersects")
    for index, others in pd.Series(earlier[earlier < later]).groupby(later[earlier < later]):
        shapes[index] = polygonal(shapes[index].difference(shapely.union_all(tree.geometries[others.to_numpy()])))
    return shapes


def counts_in(shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Count the points in each polygon. A point on a shared edge goes to the polygon north-east of it.

    Args:
        shapes: Polygons in a CRS of metres, (shapes,).
        points: Their x and y, (points, 2).
    """
    shape, _ = shapely.STRtree(shapely.points(points + 1e-4)).query(shapes, "contains")
    return np.bincount(shape, minlength=len(shapes))


def holding_or_nearest(zones: gpd.GeoSeries, points: np.ndarray, reach: float | None = None) -> np.ndarray:
    """Return for each point the position of the zone that holds it, or else of the nearest one; -1 if there is none.

    Args:
        zones: Polygons. A point that lies in several goes to the last.
        points: Point geometries in the same CRS, (points,).
        reach: How far the nearest zone may be, in the CRS's unit; by default, any distance.
    """
    positions = np.full(len(points), -1)
    zone, point = shapely.STRtree(points).query(zones.to_numpy(), "intersects")
    positions[point] = zone
    outside = np.flatnonzero(positions < 0)
    if len(outside) and len(zones):
        point, zone = zones.sindex.nearest(points[outside], return_all=False, max_distance=reach)
        positions[outside[point]] = zone
    return positions


class PointIndex:
    """A spatial index of points, given as (points, 2) in metres, that builds no geometry for them."""

    _BAND = 200

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        # Sorted by band of latitude, then from west to east.
        keys = points[:, 1] // self._BAND * 1e9 + points[:, 0]
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def within(self, shape: shapely.Geometry) -> np.ndarray:
        """Return the indices of the points in a polygon or on its boundary."""
        if shape.is_empty:
            return np.zeros(0, int)
        west, south, east, north = shape.bounds
        bands = np.arange(south // self._BAND, north // self._BAND + 1) * 1e9
        starts, ends = np.searchsorted(self._keys, [bands + west - 1, bands + east + 1])
        near = np.concatenate([self._order[start:end] for start, end in zip(starts, ends, strict=True)])
        shapely.prepare(shape)
        return near[shapely.intersects_xy(shape, self._points[near])]

    def owners(self, shapes: np.ndarray) -> np.ndarray:
        """Return for each point the index of the polygon that holds it, the last if several do; -1 if none does."""
        owner = np.full(len(self._points), -1)
        for number, shape in enumerate(shapes):
            owner[self.within(shape)] = number
        return owner
