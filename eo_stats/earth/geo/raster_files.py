"""Telling a raster from a vector file, by asking GDAL where the suffix does not say."""

from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from eo_stats.core.access import is_remote
from eo_stats.core.formats import VECTOR_SUFFIXES
from eo_stats.earth.geo.rasters import RASTER_SUFFIXES

#: The rasters of classes that are looked for in a folder. Any other may be named by its path.
CLASS_RASTER_SUFFIXES = (*RASTER_SUFFIXES, ".img", ".asc", ".bil")


def is_raster(href: str) -> bool:
    """Tell whether a file is a raster."""
    return href.lower().endswith(CLASS_RASTER_SUFFIXES) or bool(files_behind(href))


def files_behind(href: str) -> list[str]:
    """Return all the files that GDAL reads for a local raster of a less usual format, such as a VRT's sources."""
    suffix = Path(href).suffix.lower()
    # GDAL would take a table of points for a grid. A GeoPackage may be either kind.
    if is_remote(href) or (suffix != ".gpkg" and suffix in (*RASTER_SUFFIXES, *VECTOR_SUFFIXES, ".csv")):
        return []
    try:
        with rasterio.open(href) as dataset:
            return [file for file in dataset.files if Path(file).is_file()] if dataset.count else []
    except RasterioError:
        return []
