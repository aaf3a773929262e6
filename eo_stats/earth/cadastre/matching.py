"""Matching detected buildings with a cadastre's parcels and recorded buildings.

All geometries are in one CRS of metres. The rules and their thresholds are this project's own.
"""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage

from eo_stats.earth.geo.grid import polygonal
from eo_stats.earth.geo.point_index import apart
from eo_stats.earth.geo.vectors import shared_areas

CONSISTENT = "consistent"
UNRECORDED = "built_unrecorded"
NOT_SEEN = "recorded_not_seen"
NO_IMAGERY = "no_imagery"
OUTSIDE = "outside_parcels"
# The shift between the two layers is measured in squares of this many metres, on pixels of this many.
_SQUARE = 400
_PIXEL = 0.5
# A recorded building counts as seen if this share of it lies near a detection.
_SEEN = 0.25
# What remains beside a recorded building is a building only if it is this many metres wide.
_NARROWEST = 3
# The tolerance in metres once the shift is removed, for eaves, leaning walls and the pixel size.
_TOLERANCE = 2.5
#: The confidence threshold: the probability of a building, in percent, from which a pixel is a confident roof.
CONFIDENCE_THRESHOLD = 85
# The share of an unrecorded building that must be confident roof.
_CONFIDENT_SHARE = 0.25


@dataclass(frozen=True)
class Rules:
    """The tolerances of the check.

    Attributes:
        max_shift: The largest shift between the imagery and the register, in metres.
        min_area: The smallest area that is reported, in square metres.
    """

    max_shift: float = 5
    min_area: float = 20


@dataclass(frozen=True)
class DetectedBuildings:
    """What one flight shows.

    Attributes:
        buildings: Their polygons, with a `confidence` from 0 to 1.
        seen: The area that the imagery covers.
        sure: The polygons of the roofs whose probability reaches `CONFIDENCE_THRESHOLD`.
    """

    buildings: gpd.GeoDataFrame
    seen: shapely.Geometry
    sure: np.ndarray


@dataclass(frozen=True)
class Findings:
    """The result of the check. docs/cadastre.md lists the columns.

    Attributes:
        parcels: Every parcel with its status, in order of priority.
        checks: The places to check in the field, in order of priority.
        new: The buildings that the previous flight does not show.
    """

    parcels: gpd.GeoDataFrame
    checks: gpd.GeoDataFrame
    new: gpd.GeoDataFrame


def shifts(detected: np.ndarray, reference: np.ndarray, max_shift: float) -> np.ndarray:
    """Estimate the local shift between two layers, by cross-correlation in squares of 400 m.

    Args:
        detected: The polygons to move, (detections,).
        reference: The polygons to lay them on.
        max_shift: The largest shift along each axis, in metres.

    Returns:
        Each detection's move east and north, in metres, (detections, 2). It is 0 where the layers overlap too little.
    """
    moves = np.zeros((len(detected), 2))
    reach = round(max_shift / _PIXEL)
    if not reach or not len(detected) or not len(reference):
        return moves
    squares = shapely.get_coordinates(shapely.centroid(detected)) // _SQUARE
    trees = [shapely.STRtree(shapes) for shapes in (detected, reference)]
    groups = pd.DataFrame(squares).groupby([0, 1]).indices
    overlaps = {}
    for col, row in groups:
        west = col * _SQUARE - max_shift
        north = (row + 1) * _SQUARE + max_shift
        side = _SQUARE + 2 * max_shift
        near = [tree.geometries[tree.query(shapely.box(west, north - side, west + side, north))] for tree in trees]
        if len(near[1]):
            shape = (round(side / _PIXEL),) * 2
            transform = Affine(_PIXEL, 0, west, 0, -_PIXEL, north)
            ours, theirs = (rasterize(shapes, shape, transform=transform).astype(np.float32) for shapes in near)
            overlaps[col, row] = scipy.signal.correlate(theirs, ours[reach:-reach, reach:-reach], "valid", "fft")
    for (col, row), members in groups.items():
        around = [overlaps.get((col + east, row + north)) for east in (-1, 0, 1) for north in (-1, 0, 1)]
        # A square's own buildings weigh most; where it has few, its neighbours' decide.
        overlap = sum(part for part in around if part is not None) / 8 + overlaps.get((col, row), 0)
        # One or two buildings could be a new house beside a demolished one, rather than a shift.
        if np.max(overlap) * _PIXEL**2 > 200:
            down, across = ndimage.maximum_position(overlap)
            moves[members] = (across - reach) * _PIXEL, (reach - down) * _PIXEL
    return moves


def _moved(shapes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    points, shape_index = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), points + moves[shape_index])


def _buffered_neighbours(shapes: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Return, for each shape, the area within `tolerance` metres of those others that come that near it."""
    own, other = shapely.STRtree(others).query(shapes, "dwithin", tolerance)
    wider = np.empty(len(others), object)
    wider[np.unique(other)] = shapely.buffer(others[np.unique(other)], tolerance, join_style="mitre", mitre_limit=1.5)
    result = np.full(len(shapes), shapely.Polygon())
    result[own] = wider[other]
    several = np.bincount(own, minlength=len(shapes))[own] > 1
    for index, members in pd.Series(other[several]).groupby(own[several]):
        result[index] = shapely.union_all(wider[members.to_numpy()])
    return result


def _unexplained_parts(detected: np.ndarray, reference: np.ndarray, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of detections that a reference does not explain, and the detection that each belongs to."""
    rest = shapely.difference(detected, _buffered_neighbours(detected, reference, _TOLERANCE))
    cores, owner = shapely.get_parts(shapely.buffer(rest, -_NARROWEST / 2), return_index=True)
    owner = owner[~shapely.is_empty(cores)]
    cores = cores[~shapely.is_empty(cores)]
    bodies = shapely.buffer(cores, _NARROWEST / 2, join_style="mitre", mitre_limit=1.5)
    # Give back the tolerance that was cut off, so that a house built against another has its whole area.
    whole = shapely.intersection(shapely.buffer(bodies, _TOLERANCE, join_style="mitre"), detected[owner])
    whole = shapely.difference(whole, _buffered_neighbours(whole, reference, 0.01))
    kept = (shapely.area(whole) >= rules.min_area) & (shapely.area(bodies) >= 0.6 * rules.min_area)
    whole = whole[kept]
    bodies = bodies[kept]
    owner = owner[kept]
    several = np.bincount(owner)[owner] > 1
    whole[several] = _shared_out(whole[several], bodies[several])
    return whole, owner


def _shared_out(parts: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Return parts that do not overlap. Each keeps its body, and the area between two goes to the first."""
    pieces = apart(np.array([*map(polygonal, shapely.intersection(parts, bodies)), *parts], object))
    return shapely.union(pieces[: len(parts)], pieces[len(parts) :])


def _main_parcels(shapes: np.ndarray, parcels: gpd.GeoDataFrame) -> np.ndarray:
    """Return the parcel that holds most of each shape, or -1 if most of the shape lies in none."""
    shares = shared_areas(shapes, parcels.geometry.to_numpy()).sort_values("area")
    owner = np.full(len(shapes), -1)
    owner[shares["shape"]] = shares["other"]
    inside = np.bincount(shares["shape"], shares["area"], len(shapes))
    return np.where(inside >= 0.5 * shapely.area(shapes), owner, -1)


def _share_within(shapes: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    shapely.prepare(region)
    share = shapely.contains(region, shapes).astype(float)
    astride = (share == 0) & shapely.intersects(region, shapes)
    share[astride] = shapely.area(shapely.intersection(shapes[astride], region)) / shapely.area(shapes[astride])
    return share


def check_cadastre(
    now: DetectedBuildings,
    parcels: gpd.GeoDataFrame,
    recorded: np.ndarray,
    rules: Rules,
    before: DetectedBuildings | None = None,
) -> Findings:
    """Compare the detected buildings with the register, and rank the disagreements.

    A finding's priority is sqrt(area) x confidence, with a confidence of 0.4 for a recorded building that is not
    seen. A new building's priority is doubled. A parcel's priority is the sum of its findings'.

    Args:
        now: The detections.
        parcels: The parcels, with their `parcel` identifier.
        recorded: The polygons of the recorded buildings.
        rules: The tolerances.
        before: The detections on the previous flight, if there is one.

    Returns:
        The findings, on the register's coordinates.
    """
    as_seen = now.buildings.geometry.to_numpy()
    moves = shifts(as_seen, recorded, rules.max_shift)
    detected = _moved(as_seen, moves)

    def unexplained(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keep confident parts alone: a weak detection may confirm a recorded building, but not report another."""
        parts, source = _unexplained_parts(detected, reference, rules)
        roofs = shared_areas(_moved(parts, -moves[source]), now.sure)
        kept = np.bincount(roofs["shape"], roofs["area"], len(parts)) >= _CONFIDENT_SHARE * shapely.area(parts)
        return parts[kept], source[kept]

    extra, source = unexplained(recorded)
    shown = (shapely.area(recorded) >= rules.min_area) & (_share_within(recorded, now.seen) > 0.9)
    matched = shapely.area(shapely.intersection(recorded, _buffered_neighbours(recorded, detected, _TOLERANCE)))
    absent = recorded[shown & (matched < _SEEN * shapely.area(recorded))]
    shapes = np.concatenate([extra, absent])
    owner = _main_parcels(shapes, parcels)
    built = np.arange(len(shapes)) < len(extra)
    checks = pd.DataFrame(
        {
            "finding": np.select([~built, owner < 0], [NOT_SEEN, OUTSIDE], UNRECORDED).astype(object),
            "parcel": np.array([*parcels["parcel"], None], object)[owner],
            "area_m2": shapely.area(shapes),
            "confidence": np.append(now.buildings["confidence"].to_numpy()[source], np.full(len(absent), np.nan)),
            "new": pd.array([None] * len(shapes), "boolean"),
        }
    )
    # Larger first. Trees hide roofs, so a building that is not seen is a weaker sign than one that is.
    checks["priority"] = np.sqrt(checks["area_m2"]) * checks["confidence"].fillna(0.4)

    def by_parcel(parcel_numbers: np.ndarray, values: np.ndarray | pd.Series) -> np.ndarray:
        return np.bincount(np.asarray(parcel_numbers) + 1, values, len(parcels) + 1)[1:]

    covered = _share_within(parcels.geometry.to_numpy(), now.seen)
    table = parcels.assign(coverage=covered, new_m2=np.nan)
    for column, layer in (("built_m2", detected), ("recorded_m2", recorded)):
        shares = shared_areas(layer, parcels.geometry.to_numpy())
        table[column] = by_parcel(shares["other"].to_numpy(int), shares["area"])
    table["unrecorded_m2"] = by_parcel(owner, checks["area_m2"] * built)
    table["not_seen_m2"] = by_parcel(owner, checks["area_m2"] * ~built)
    new_buildings = np.zeros(0, object)
    if before is not None:
        earlier = before.buildings.geometry.to_numpy()
        earlier = _moved(earlier, shifts(earlier, detected, rules.max_shift))
        new_buildings = unexplained(earlier)[0]
        new_buildings = new_buildings[_share_within(new_buildings, before.seen) > 0.9]
        known = _share_within(parcels.geometry.to_numpy(), before.seen) > 0.9
        table["new_m2"] = np.where(
            known, by_parcel(_main_parcels(new_buildings, parcels), shapely.area(new_buildings)), np.nan
        )
        recent = (
            shapely.area(shapely.intersection(shapes, _buffered_neighbours(shapes, new_buildings, 0.01)))
            > 0.5 * checks["area_m2"]
        )
        checks["new"] = recent.astype("boolean").where(built & (_share_within(shapes, before.seen) > 0.9))
        checks["priority"] *= 1 + checks["new"].fillna(False).to_numpy(float)
    conditions = [table["unrecorded_m2"] > 0, table["not_seen_m2"] > 0, covered < 0.9]
    table["status"] = np.select(conditions, [UNRECORDED, NOT_SEEN, NO_IMAGERY], CONSISTENT).astype(object)
    table.loc[covered < 0.9, ["built_m2", "new_m2"]] = np.nan
    table.loc[table["status"] == NO_IMAGERY, ["unrecorded_m2", "not_seen_m2"]] = np.nan
    table["priority"] = by_parcel(owner, checks["priority"])
    new = gpd.GeoDataFrame({"area_m2": shapely.area(new_buildings).round(2)}, geometry=new_buildings, crs=parcels.crs)
    return Findings(_ranked(table), _ranked(gpd.GeoDataFrame(checks, geometry=shapes, crs=parcels.crs)), new)


def _ranked(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    table = table.sort_values("priority", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", pd.Series(table.index + 1, dtype="Int64").where(table["priority"] > 0))
    return table.drop(columns="priority").round(2)
