"""Coordinate systems: recognising them, choosing the legal one, and measuring true areas."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely

from eo_stats.core.errors import InputError

LONLAT = "EPSG:4326"
#: Of latitude, roughly.
METRES_PER_DEGREE = 111_000
# Equal-area on the ellipsoid, anywhere on Earth.
_EQUAL_AREA = "EPSG:6933"
# West, south, east and north of each French territory, and its legal CRS.
_LEGAL = {
    (-5.6, 41.2, 9.8, 51.3): "EPSG:2154",
    (-63.3, 14.2, -60.6, 18.2): "EPSG:5490",
    (-54.8, 2.0, -51.4, 6.0): "EPSG:2972",
    (55.1, -21.5, 56.0, -20.7): "EPSG:2975",
    (44.9, -13.2, 45.4, -12.5): "EPSG:4471",
}


def recognise(crs: Any, owner: str, remedy: str = "Set it in the file, for example with QGIS.") -> str:
    """Return a horizontal CRS as `EPSG:n` where it has a code, else as WKT.

    Args:
        crs: Text, or the CRS object of any library.
        owner: The file or setting that it comes from, for messages.
        remedy: What to do when there is none.

    Raises:
        InputError: If there is no CRS, or it is neither projected nor geographic.
    """
    if not crs:
        raise InputError(f"{owner} has no coordinate system (CRS). {remedy}")
    text = crs if isinstance(crs, str) else crs.to_wkt()
    try:
        return _recognise(text)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"{owner}: '{text[:60]}' is not a coordinate system that can be placed on Earth. "
            "Use a code such as EPSG:2154."
        ) from None


@lru_cache(maxsize=256)
def _recognise(text: str) -> str:
    crs = pyproj.CRS.from_user_input(text)
    if crs.is_compound:
        crs = crs.sub_crs_list[0]
    # IGN's files often hold the CRS only in its name: "EPSG:2154", or a local "RGF93 v1 / Lambert-93".
    # A shapefile drawn over them writes "EPSG_2154".
    if named := re.fullmatch(r"EPSG[:_](\d+)", crs.name):
        crs = pyproj.CRS.from_epsg(named[1])
    elif crs.is_engineering:
        crs = pyproj.CRS.from_user_input(crs.name)
    if not (crs.is_projected or crs.is_geographic):
        raise pyproj.exceptions.CRSError(text)
    stated = crs.to_json_dict().get("id", {})
    code = stated["code"] if stated.get("authority") == "EPSG" else crs.to_epsg()
    return f"EPSG:{code}" if code else crs.to_wkt()


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> pyproj.Transformer:
    """Return the transformation between two CRSs, easting or longitude first."""
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def to_crs(geometry: Any, source: str, target: str) -> Any:
    """Reproject the vertices of a geometry or of an array of geometries."""
    if source == target:
        return geometry
    return shapely.transform(geometry, transformer(source, target).transform, interleaved=False)


def outline_in(geometry: shapely.Geometry, source: str, target: str) -> shapely.Geometry:
    """Reproject a geometry after densifying it, since long straight sides bend in another CRS."""
    if source == target or geometry.is_empty:
        return geometry
    return shapely.make_valid(to_crs(geometry.segmentize(geometry.length / 128), source, target))


def hectares(geometry: Any, crs: str) -> Any:
    """Return the area on the ellipsoid, in hectares, of a geometry or of an array of geometries."""
    step = 0.005 if _is_geographic(crs) else 500.0
    return shapely.area(to_crs(shapely.segmentize(geometry, step), crs, _EQUAL_AREA)) / 1e4


def area_scale(shapes: np.ndarray, crs: str) -> np.ndarray:
    """Return each geometry's area on the ellipsoid, divided by its planar area in a CRS whose unit is the metre."""
    return hectares(shapes, crs) * 1e4 / shapely.area(shapes)


def metres_per_unit(crs: str, x: float, y: float) -> float:
    """Return how many ground metres one unit of a CRS spans around a point, averaged over both axes."""
    half = 0.0005 if _is_geographic(crs) else 50.0
    square = shapely.box(x - half, y - half, x + half, y + half)
    return float(np.sqrt(hectares(square, crs) * 1e4) / (2 * half))


def legal_crs(outline: shapely.Geometry) -> str:
    """Return the legal CRS of the French territory that holds a geometry in degrees; elsewhere, its UTM zone."""
    for bounds, crs in _LEGAL.items():
        if shapely.box(*bounds).contains(outline.envelope):
            return crs
    centre = outline.envelope.centroid
    return f"EPSG:{(32600 if centre.y >= 0 else 32700) + int((centre.x + 180) // 6) % 60 + 1}"


def in_france(outline: shapely.Geometry) -> bool:
    """Tell whether an outline in degrees lies within the bounds of the mainland or of an overseas département."""
    return legal_crs(outline) in _LEGAL.values()


def measures_metres(crs: str, outline: shapely.Geometry) -> bool:
    """Tell whether a CRS's unit is a ground metre, within 2 %, over an outline given in degrees."""
    centre = to_crs(outline.envelope.centroid, LONLAT, crs)
    usable = not _is_geographic(crs) and np.isfinite([centre.x, centre.y]).all()
    return bool(usable and abs(metres_per_unit(crs, centre.x, centre.y) - 1) < 0.02)


def require_metres(crs: str, outline: shapely.Geometry, owner: str) -> None:
    """Raise an InputError, which names the setting `owner`, if `measures_metres` is false."""
    if not measures_metres(crs, outline):
        raise InputError(f"{owner}: {crs[:40]} does not measure ground metres at this place. Use {legal_crs(outline)}.")


@lru_cache(maxsize=64)
def _is_geographic(crs: str) -> bool:
    return pyproj.CRS.from_user_input(crs).is_geographic
