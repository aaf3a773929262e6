"""Detected buildings set against a cadastre's parcels and recorded buildings."""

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
# The metres that are left once a shift is removed: eaves, leaning walls, and the pixel.
_SLACK = 2.5
#: A roof is sure from this percent, and a finding must be this much sure roof.
SURE = 85
_SURE_SHARE = 0.25


@dataclass(frozen=True)
class Rules:
    """In metres: the most that the imagery may be shifted, and the smallest area that is reported."""

    max_shift: float = 5
    min_area: float = 20


@dataclass(frozen=True)
class DetectedBuildings:
    """What one flight shows: buildings with their `confidence`, the ground that it covers, and the `sure` roofs."""

    buildings: gpd.GeoDataFrame
    seen: shapely.Geometry
    sure: np.ndarray


@dataclass(frozen=True)
class Findings:
    """The `parcels` with their status and the places to check, both ranked, and what is `new`."""

    parcels: gpd.GeoDataFrame
    checks: gpd.GeoDataFrame
    new: gpd.GeoDataFrame


def shifts(detected: np.ndarray, reference: np.ndarray, max_shift: float) -> np.ndarray:
    """Return the move east and north that best lays each detection, with those around it, on a reference."""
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
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), points + moves[owner])


def _around(shapes: np.ndarray, others: np.ndarray, slack: float) -> np.ndarray:
    """Return, for each shape, the ground within `slack` of those others that come near it."""
    own, other = shapely.STRtree(others).query(shapes, "dwithin", slack)
    wider = np.empty(len(others), object)
    wider[np.unique(other)] = shapely.buffer(others[np.unique(other)], slack, join_style="mitre", mitre_limit=1.5)
    result = np.full(len(shapes), shapely.Polygon())
    result[own] = wider[other]
    several = np.bincount(own, minlength=len(shapes))[own] > 1
    for index, members in pd.Series(other[several]).groupby(own[several]):
        result[index] = shapely.union_all(wider[members.to_numpy()])
    return result


def _beyond(detected: np.ndarray, reference: np.ndarray, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of detections that a reference does not explain, and the detection that each belongs to."""
    rest = shapely.difference(detected, _around(detected, reference, _SLACK))
    cores, owner = shapely.get_parts(shapely.buffer(rest, -_NARROWEST / 2), return_index=True)
    owner = owner[~shapely.is_empty(cores)]
    cores = cores[~shapely.is_empty(cores)]
    bodies = shapely.buffer(cores, _NARROWEST / 2, join_style="mitre", mitre_limit=1.5)
    # Give back the slack that was cut off, so that a house built against another has its whole area.
    whole = shapely.intersection(shapely.buffer(bodies, _SLACK, join_style="mitre"), detected[owner])
    whole = shapely.difference(whole, _around(whole, reference, 0.01))
    kept = (shapely.area(whole) >= rules.min_area) & (shapely.area(bodies) >= 0.6 * rules.min_area)
    whole = whole[kept]
    bodies = bodies[kept]
    owner = owner[kept]
    several = np.bincount(owner)[owner] > 1
    whole[several] = _shared_out(whole[several], bodies[several])
    return whole, owner


def _shared_out(parts: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Return parts that do not overlap. Each keeps its body, and the ground between two goes to the first."""
    pieces = apart(np.array([*map(polygonal, shapely.intersection(parts, bodies)), *parts], object))
    return shapely.union(pieces[: len(parts)], pieces[len(parts) :])


def _owners(shapes: np.ndarray, parcels: gpd.GeoDataFrame) -> np.ndarray:
    """Return the parcel that holds most of each shape, or -1 if most of the shape lies in none."""
    shares = shared_areas(shapes, parcels.geometry.to_numpy()).sort_values("area")
    owner = np.full(len(shapes), -1)
    owner[shares["shape"]] = shares["other"]
    inside = np.bincount(shares["shape"], shares["area"], len(shapes))
    return np.where(inside >= 0.5 * shapely.area(shapes), owner, -1)


def _share_within(shapes: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    shapely.prepare(ground)
    share = shapely.contains(ground, shapes).astype(float)
    astride = (share == 0) & shapely.intersects(ground, shapes)
    share[astride] = shapely.area(shapely.intersection(shapes[astride], ground)) / shapely.area(shapes[astride])
    return share


def check_cadastre(
    now: DetectedBuildings,
    parcels: gpd.GeoDataFrame,
    recorded: np.ndarray,
    rules: Rules,
    before: DetectedBuildings | None = None,
) -> Findings:
    """Set what the imagery shows against the register. The findings lie on the register's coordinates.

    Args:
        now: The detections.
        parcels: With their `parcel` identifier.
        recorded: The outlines of the recorded buildings.
        rules: The tolerances.
        before: The detections on the flight before, if there is one.
    """
    as_seen = now.buildings.geometry.to_numpy()
    moves = shifts(as_seen, recorded, rules.max_shift)
    detected = _moved(as_seen, moves)

    def unexplained(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A doubtful detection is enough to show a recorded building, and not to report another."""
        parts, source = _beyond(detected, reference, rules)
        roofs = shared_areas(_moved(parts, -moves[source]), now.sure)
        kept = np.bincount(roofs["shape"], roofs["area"], len(parts)) >= _SURE_SHARE * shapely.area(parts)
        return parts[kept], source[kept]

    extra, source = unexplained(recorded)
    shown = (shapely.area(recorded) >= rules.min_area) & (_share_within(recorded, now.seen) > 0.9)
    matched = shapely.area(shapely.intersection(recorded, _around(recorded, detected, _SLACK)))
    absent = recorded[shown & (matched < _SEEN * shapely.area(recorded))]
    shapes = np.concatenate([extra, absent])
    owner = _owners(shapes, parcels)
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

    def by_parcel(places: np.ndarray, values: np.ndarray | pd.Series) -> np.ndarray:
        return np.bincount(np.asarray(places) + 1, values, len(parcels) + 1)[1:]

    covered = _share_within(parcels.geometry.to_numpy(), now.seen)
    table = parcels.assign(coverage=covered, new_m2=np.nan)
    for column, layer in (("built_m2", detected), ("recorded_m2", recorded)):
        shares = shared_areas(layer, parcels.geometry.to_numpy())
        table[column] = by_parcel(shares["other"].to_numpy(int), shares["area"])
    table["unrecorded_m2"] = by_parcel(owner, checks["area_m2"] * built)
    table["not_seen_m2"] = by_parcel(owner, checks["area_m2"] * ~built)
    fresh = np.zeros(0, object)
    if before is not None:
        earlier = before.buildings.geometry.to_numpy()
        earlier = _moved(earlier, shifts(earlier, detected, rules.max_shift))
        fresh = unexplained(earlier)[0]
        fresh = fresh[_share_within(fresh, before.seen) > 0.9]
        known = _share_within(parcels.geometry.to_numpy(), before.seen) > 0.9
        table["new_m2"] = np.where(known, by_parcel(_owners(fresh, parcels), shapely.area(fresh)), np.nan)
        recent = shapely.area(shapely.intersection(shapes, _around(shapes, fresh, 0.01))) > 0.5 * checks["area_m2"]
        checks["new"] = recent.astype("boolean").where(built & (_share_within(shapes, before.seen) > 0.9))
        checks["priority"] *= 1 + checks["new"].fillna(False).to_numpy(float)
    conditions = [table["unrecorded_m2"] > 0, table["not_seen_m2"] > 0, covered < 0.9]
    table["status"] = np.select(conditions, [UNRECORDED, NOT_SEEN, NO_IMAGERY], CONSISTENT).astype(object)
    table.loc[covered < 0.9, ["built_m2", "new_m2"]] = np.nan
    table.loc[table["status"] == NO_IMAGERY, ["unrecorded_m2", "not_seen_m2"]] = np.nan
    table["priority"] = by_parcel(owner, checks["priority"])
    new = gpd.GeoDataFrame({"area_m2": shapely.area(fresh).round(2)}, geometry=fresh, crs=parcels.crs)
    return Findings(_ranked(table), _ranked(gpd.GeoDataFrame(checks, geometry=shapes, crs=parcels.crs)), new)


def _ranked(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    table = table.sort_values("priority", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", pd.Series(table.index + 1, dtype="Int64").where(table["priority"] > 0))
    return table.drop(columns="priority").round(2)
