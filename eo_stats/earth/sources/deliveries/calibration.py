"""Converting a provider's digital numbers to reflectance, in files that state no scale, such as Earth Engine's."""

import glob
import re
from dataclasses import replace

import numpy as np

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import LANDSAT, SENTINEL_2
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources import landsat, sentinel2
from eo_stats.earth.sources.deliveries.delivery import Contents, Stated

# The median of reflectance is below this even over snow, and that of digital numbers above it.
_MAX_REFLECTANCE = 2
# Earth Engine splits a large export, and names each tile by its first row and column.
_EXPORT_TILE = re.compile(r"(?P<export>.+)-\d{10}-\d{10}\.tif")


def as_reflectance(contents: Contents, reader: Reader, stated: Stated, owner: str) -> Contents:
    """Give bands their provider's scale and offset, if they hold its digital numbers.

    Args:
        contents: The image's bands. They are returned unchanged if `counts_of` is None.
        reader: Opens the files, whose values tell whether they were already rescaled.
        stated: Names the options in messages.
        owner: The image's name, for messages.

    Raises:
        InputError: If nothing tells whether Sentinel-2's offset is still in the values.
    """
    if contents.counts_of is None:
        return contents
    bands = contents.bands
    instrument = contents.counts_of
    contents = replace(contents, counts_of=None)
    values = sentinel2.overview(bands.get("red") or next(iter(bands.values())), reader)
    positive = values[values > 0]
    if contents.dtype.startswith("float") and (not positive.size or np.median(positive) < _MAX_REFLECTANCE):
        return contents
    if instrument != "msi":
        # What else an export holds, such as a temperature or an index, has another scale.
        measured = {name: band for name, band in bands.items() if name in LANDSAT[instrument].values()}
        calibrated = {name: landsat.calibrated(name, band) for name, band in measured.items()}
        return replace(contents, bands={**bands, **calibrated}, note=landsat.NOTE)
    if not _shows_no_offset(contents, reader):
        raise InputError(
            f"{owner} holds Sentinel-2's counts, and neither its metadata nor its pixels tell whether ESA's offset of "
            f"1000 is still in them. Set {stated.option('scale')} to 0.0001, and {stated.option('offset')} to 0 if it "
            "is out, as in Earth Engine's harmonised collections, or else to -0.1."
        )
    measured = {name: band for name, band in bands.items() if name in SENTINEL_2.values()}
    calibrated = {name: replace(band, scale=1e-4, offset=0.0) for name, band in measured.items()}
    return replace(contents, bands={**bands, **calibrated}, note="offset 0.0 found from the pixels")


def _shows_no_offset(contents: Contents, reader: Reader) -> bool:
    """Tell whether an image, or another tile of its export, has pixels too dark for ESA's offset to be in it."""
    name = next((name for name in ("blue", "red", "green") if name in contents.bands), next(iter(contents.bands)))
    band = contents.bands[name]
    scl = contents.masks.get("scl")
    values = sentinel2.overview(band, reader)
    if scl:
        values = values[np.isin(sentinel2.overview(scl, reader), sentinel2.SURFACE_CLASSES)]
    # If it has no clear pixel, none of its values will be used.
    if not (values > 0).any() or sentinel2.is_too_dark_for_offset(values):
        return True
    tile = _EXPORT_TILE.fullmatch(band.href)
    others = reader.access.walk(f"{glob.escape(tile['export'])}-*-*.tif", ()) if tile else []
    return any(
        sentinel2.is_too_dark_for_offset(sentinel2.overview(replace(band, href=href), reader)) for href in others
    )
