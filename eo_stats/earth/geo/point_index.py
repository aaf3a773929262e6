"""Sharing out ground, and millions of points, between shapes."""

import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import polygonal


def apart(shapes: np.ndarray) -> np.ndarray:
    """Return shapes that do not overlap: shared ground goes to the earlier one."""
    tree = shapely.STRtree(shapes)
    shapes = np.array(shapes, object)
    later, earlier = tree.query(shapes, "intersects")
    for index, others in pd.Series(earlier[earlier < later]).groupby(later[earlier < later]):
        shapes[index] = polygonal(shapes[index].difference(shapely.union_all(tree.geometries[others.to_numpy()])))
    return shapes


class PointIndex:
    """Points that can be looked up by shape, without a geometry for each of millions."""

    _BAND = 200

    def __init__(self, places: np.ndarray) -> None:
        self._places = places
        # Sorted by band of latitude, then from west to east.
        keys = places[:, 1] // self._BAND * 1e9 + places[:, 0]
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def within(self, shape: shapely.Geometry) -> np.ndarray:
        """Return the numbers of the points in a shape."""
        if shape.is_empty:
            return np.zeros(0, int)
        west, south, east, north = shape.bounds
        bands = np.arange(south // self._BAND, north // self._BAND + 1) * 1e9
        starts, ends = np.searchsorted(self._keys, [bands + west - 1, bands + east + 1])
        near = np.concatenate([self._order[start:end] for start, end in zip(starts, ends, strict=True)])
        shapely.prepare(shape)
        return near[shapely.intersects_xy(shape, self._places[near])]

    def owners(self, shapes: np.ndarray) -> np.ndarray:
        """Return the number of the shape that holds each point, or -1."""
        owner = np.full(len(self._places), -1)
        for number, shape in enumerate(shapes):
            owner[self.within(shape)] = number
        return owner
