"""From trees to orchards: declared parcels, undeclared plantings, and hedgerows that cannot be counted."""

import itertools
from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import polygonal
from eo_stats.earth.geo.point_index import PointIndex, apart
from eo_stats.earth.orchards.delineation.declared import UNDECLARED, VINES
from eo_stats.earth.orchards.delineation.plantings import NARROWEST_ROWS, PlantingPattern, pattern_of, plantings

#: An orchard's `canopy`: trees that stand apart, crowns that merge along the rows, or no planting to be seen.
CROWNS = "crowns"
HEDGEROW = "hedgerow"
NOT_SEEN = "not seen"
MEASURES = ["net_area_ha", "gross_area_ha", "trees", "detected", "density", "row_spacing", "tree_spacing"]
MEASURES += ["row_direction", "row_length", "crown_cover", "missing_trees"]
# Square metres under which a planting is a garden, and metres of headland around an undeclared one.
_SMALLEST = 1000
_HEADLAND = 3
_FEWEST_SQUARES = 6


def find_orchards(
    trees: pd.DataFrame, rows: pd.DataFrame, parcels: gpd.GeoDataFrame, outline: shapely.Geometry
) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """Outline and measure the orchards. All coordinates and lengths are in metres, in one CRS.

    Args:
        trees: `x`, `y` and the `crown`'s width.
        rows: The squares that show rows, from `find_rows`.
        parcels: Declared orchards and vineyards, with their `parcel` and `species`.
        outline: The area that was searched, to which orchards are clipped.

    Returns:
        The orchards, which do not overlap, with their `origin`, `parcel`, `species`, `canopy` and `MEASURES`; and the
        number of each tree's orchard, or -1, (trees,).
    """
    points = trees[["x", "y"]].to_numpy()
    crowns = trees["crown"].to_numpy()
    detections = _Detections(points, crowns, rows)
    parcels = parcels.iloc[np.sort(parcels.sindex.query(outline, "intersects"))]
    declared = apart(_cut(parcels.geometry.to_numpy(), outline))
    found = [
        detections.describe(shape, shape) | {"origin": "declared", "parcel": name, "species": species}
        for shape, name, species in zip(declared, parcels["parcel"], parcels["species"], strict=True)
        if species != VINES and shape.area > 1
    ]
    free = np.flatnonzero(detections.trees.owners(declared) < 0)
    groups = pd.Series(free).groupby(plantings(points[free])).agg(list).drop(-1, errors="ignore")
    patterns = [pattern_of(points[members]) for members in sorted(groups, key=len, reverse=True)]
    planted = [pattern.outline for pattern in patterns if pattern]
    # Rows first, since a detector may find a few regular trees in part of a hedgerow orchard.
    patches = _green_rows(rows)
    # One square may reach well beyond the parcel whose rows it shows.
    undeclared = apart(np.array([*declared, *patches], object))[len(declared) :]
    patches = [patch for patch, rest in zip(patches, undeclared, strict=True) if rest.area > 0.35 * patch.area]
    striped = [shape for shape in patches if detections.describe(shape)["canopy"] == HEDGEROW]
    for shape in apart(np.array([*declared, *_cut(striped + planted, outline)], object))[len(declared) :]:
        # What is left along the edge of a declared parcel is that parcel's own margin.
        if shape.area >= _SMALLEST and not shape.buffer(-4).is_empty:
            found.append(detections.describe(shape) | {"origin": "found", "parcel": "", "species": UNDECLARED})
    columns = ["origin", "parcel", "species", "canopy", *MEASURES, "geometry"]
    table = pd.DataFrame(found, columns=columns).astype(dict.fromkeys(MEASURES, float))
    orchards = gpd.GeoDataFrame(table.round(4), geometry="geometry", crs=parcels.crs)
    return orchards, detections.trees.owners(orchards.geometry.to_numpy())


def _cut(shapes: Sequence[shapely.Geometry] | np.ndarray, outline: shapely.Geometry) -> np.ndarray:
    shapely.prepare(outline)
    inside = [shape if outline.contains(shape) else polygonal(shape.intersection(outline)) for shape in shapes]
    return np.array(inside, object)


class _Detections:
    """The detected trees and rows, indexed by position."""

    def __init__(self, points: np.ndarray, crowns: np.ndarray, rows: pd.DataFrame) -> None:
        self._points = points
        self._crowns = crowns
        self._rows = rows
        self.trees = PointIndex(points)
        self._squares = PointIndex(rows[["x", "y"]].to_numpy())

    def describe(self, shape: shapely.Geometry, parcel: shapely.Geometry | None = None) -> dict[str, Any]:
        """Measure the orchard within a shape. `parcel` is its declared parcel, if it has one."""
        members = self.trees.within(shape)
        pattern = pattern_of(self._points[members])
        crowns = self._crowns[members]
        gross = parcel or shape.buffer(_HEADLAND)
        common = {"gross_area_ha": gross.area / 1e4, "detected": len(members)}
        rows = self._rows.iloc[self._squares.within(shape)]
        # A square needs rows all around its centre, so none lies near the edge.
        striped = len(rows) > 1 and (rows["side"] ** 2).sum() >= 0.5 * shape.buffer(-rows["side"].iloc[0] / 2).area
        if striped and not _stand_apart(pattern, crowns, shape):
            spacing = rows["spacing"].median()
            heading = np.exp(2j * np.radians(rows["direction"])).sum()
            return common | {
                "canopy": HEDGEROW,
                "geometry": shape,
                "net_area_ha": shape.area / 1e4,
                "row_spacing": spacing,
                "row_direction": np.degrees(np.angle(heading)) / 2 % 180,
                "row_length": shape.area / spacing,
            }
        if pattern is None:  # declared, but too young to be seen, or not on the imagery
            return common | {"canopy": NOT_SEEN, "geometry": shape, "net_area_ha": shape.area / 1e4}
        # Trees that stand apart from the planting of a declared parcel are still its trees.
        lone = self._points[members][~shapely.intersects_xy(pattern.outline, self._points[members])]
        around = shapely.buffer(shapely.points(lone), pattern.tree_spacing / 2, quad_segs=2)
        net = polygonal(shapely.union_all([pattern.outline, *around]).intersection(shape)) if parcel else shape
        return common | {
            "canopy": CROWNS,
            "geometry": net,
            "net_area_ha": net.area / 1e4,
            "trees": len(members),
            "density": len(members) / net.area * 1e4,
            "row_spacing": pattern.row_spacing,
            "tree_spacing": pattern.tree_spacing,
            "row_direction": pattern.direction,
            "row_length": net.area / pattern.row_spacing,
            "crown_cover": min(np.pi / 4 * (crowns**2).sum() / net.area, 1),
            "missing_trees": pattern.missing,
        }


def _stand_apart(pattern: PlantingPattern | None, crowns: np.ndarray, shape: shapely.Geometry) -> bool:
    """Tell whether detections account for the rows: all along them, with gaps between the crowns."""
    return (
        pattern is not None
        and pattern.tree_spacing > 1.15 * np.median(crowns)
        and pattern.tree_spacing < 12
        and len(crowns) * pattern.tree_spacing * pattern.row_spacing > 0.7 * shape.area
    )


def _green_rows(rows: pd.DataFrame) -> list[shapely.Geometry]:
    """Return the patches of green rows too wide apart for vines."""
    rows = rows[(rows["green"] > 0) & (rows["spacing"] >= NARROWEST_ROWS)]
    if rows.empty:
        return []
    side = rows["side"].iloc[0]
    squares = shapely.buffer(shapely.points(rows[["x", "y"]].to_numpy()), 0.51 * side, cap_style="square")
    patches = shapely.get_parts(shapely.union_all(squares))
    patches = patches[shapely.area(patches) >= _FEWEST_SQUARES * side**2]
    return list(shapely.buffer(shapely.buffer(patches, side, join_style="mitre"), -0.9 * side, join_style="mitre"))


def density_classes(orchards: pd.DataFrame, limits: Sequence[int]) -> np.ndarray:
    """Return the name of each orchard's density class: `hedgerow` or `unknown` if its trees cannot be counted.

    Args:
        orchards: Their `canopy` and `density`.
        limits: The trees per hectare at which each class starts.
    """
    limits = sorted(set(limits))
    between = [f"{low}_to_{high - 1}" for low, high in itertools.pairwise(limits)]
    names = np.array([f"under_{limits[0]}", *between, f"{limits[-1]}_and_over"], object)
    counted = names[np.searchsorted(limits, orchards["density"].fillna(0), "right")]
    return np.select([orchards["canopy"] == CROWNS, orchards["canopy"] == HEDGEROW], [counted, HEDGEROW], "unknown")


def changes(now: gpd.GeoDataFrame, before: gpd.GeoDataFrame, seen_twice: shapely.Geometry) -> gpd.GeoDataFrame:
    """Return the areas that were planted and grubbed between two flights.

    Args:
        now: The orchards on the later flight, from `find_orchards`.
        before: Those on the earlier one.
        seen_twice: The area that both flights cover.

    Returns:
        Polygons, with their `change` (`planted` or `grubbed`) and `area_ha`.
    """
    parts = []
    for change, first, second in (("planted", now, before), ("grubbed", before, now)):
        visible, other = (layer[layer["canopy"] != NOT_SEEN].geometry.to_numpy() for layer in (first, second))
        gone = apart(np.array([*other, *visible], object))[len(other) :]
        # An outline moves by a row from one flight to the next, which is no change.
        gone = shapely.buffer(shapely.buffer(gone, -6, join_style="mitre"), 6, join_style="mitre")
        pieces = shapely.get_parts([polygonal(shape) for shape in shapely.intersection(gone, seen_twice)])
        pieces = pieces[shapely.area(pieces) >= _SMALLEST / 2]
        parts.append(gpd.GeoDataFrame({"change": [change] * len(pieces)}, geometry=pieces, crs=now.crs))
    both = pd.concat(parts, ignore_index=True)
    return both.assign(area_ha=both.area / 1e4)
