"""Landsat Collection 2 Level 2 items and downloads, adjusted to Sentinel-2."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import LANDSAT, Instrument
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import crs_of, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources.scenes import Asset

_SCALE = 2.75e-5
_OFFSET = -0.2
_ID = re.compile(r"L[CETO]0\d_L2S[PR]_\d{6}_(?P<day>\d{8})")
# The slope and intercept of NASA HLS's bandpass fit for Sentinel-2A: Landsat = slope x Sentinel-2 + intercept.
_BANDPASS = {
    "blue": (0.9778, -0.004),
    "green": (1.0053, -0.0009),
    "red": (0.9765, 0.0009),
    "nir": (0.9983, -0.0001),
    "swir16": (0.9987, -0.0011),
    "swir22": (1.003, -0.0012),
}
# Landsat has one near-infrared band, which matches Sentinel-2's narrow one.
_BANDPASS["nir08"] = _BANDPASS["nir"]
NOTE = "adjusted to Sentinel-2"


def instrument(product: str) -> Instrument:
    """Return the instrument of a product, given its identifier."""
    return "oli" if product[3:4] in ("8", "9") else "tm"


def calibrated(band: str, file: Asset) -> Asset:
    """Give a band the scale and offset from its digital numbers to reflectance, adjusted to Sentinel-2's bandpass."""
    slope, intercept = _BANDPASS.get(band, (1, 0))
    return replace(file, scale=_SCALE / slope, offset=(_OFFSET - intercept) / slope, nodata=0)


def is_landsat(item: dict[str, Any]) -> bool:
    """Tell whether an item is a Landsat Collection 2 Level 2 scene."""
    return bool(_ID.match(item["id"])) or "qa_pixel" in item["assets"]


def asset_keys(item: dict[str, Any], band: str) -> list[str]:
    """Return the STAC asset keys that providers use for a band, given its common name; none if Landsat lacks it."""
    if band == "qa_pixel":
        return ["qa_pixel", "QA_PIXEL.TIF"]
    if band not in _BANDPASS:
        return []
    numbers = {name: number for number, name in LANDSAT[instrument(item["id"])].items()}
    return [band, "nir08" if band == "nir" else band, f"SR_B{numbers[band.removesuffix('08')]}.TIF"]


def describe(item: dict[str, Any], files: dict[str, Asset]) -> dict[str, Any]:
    """Return the fields of a `Scene` that are particular to Landsat."""
    return {
        "assets": {band: calibrated(band, file) for band, file in files.items()},
        "rank": "T1" if "_T1" in item["id"] else "",
        "note": NOTE,
    }


def item_of_download(metadata: Path) -> dict[str, Any]:
    """Describe as a STAC item the files that USGS delivers beside an `_MTL` file."""
    name = metadata.name.rpartition("_MTL")[0]
    parts = _ID.match(name)
    if parts is None:
        raise InputError(f"{metadata} is not from a Landsat Collection 2 Level 2 product (L2SP or L2SR).")
    with Reader() as reader:
        box = reader.box(str(metadata.with_name(f"{name}_QA_PIXEL.TIF")))
    day = parts["day"]
    return {
        "id": name,
        "geometry": shapely.geometry.mapping(outline_in(outline_of(box), crs_of(box), LONLAT)),
        "properties": {"datetime": f"{day[:4]}-{day[4:6]}-{day[6:]}"},
        "assets": {
            file.name.removeprefix(f"{name}_"): {"href": file.name} for file in metadata.parent.glob(f"{name}_*.TIF")
        },
    }
