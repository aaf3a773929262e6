"""Reading users' vector files, whatever their format, CRS and validity."""

import tarfile
import tempfile
import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from eo_stats.core.crs import LONLAT, recognise
from eo_stats.core.errors import InputError, first_cause, listing, suggest
from eo_stats.core.names import column_key

_READ_ERRORS = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ValueError, tarfile.TarError, EOFError)
EDIGEO_SUFFIXES = (".thf", ".tar.bz2")


def read_vector(
    path: str | Path,
    *,
    layer: str | None = None,
    where: str | None = None,
    crs: str | None = None,
    anywhere: bool = False,
) -> gpd.GeoDataFrame:
    """Read a file's features, with valid geometries and a recognised CRS.

    Args:
        path: Any format that GDAL reads, gzipped or not; GeoParquet; or the archive of an EDIGEO sheet.
        layer: Which layer, if the file has several.
        where: An SQL condition on the features' attributes.
        crs: Stands in for a CRS that the file lacks.
        anywhere: Whether the features may do without a CRS.
    """
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        features = _read(Path(path), layer, where)
    except _READ_ERRORS as error:
        what = f'with where = "{where}"' if where else "as a vector file"
        remedy = "Correct the condition." if where else "Give a whole GeoPackage, shapefile or GeoJSON file."
        raise InputError(f"{path} could not be read {what}: {first_cause(error)}. {remedy}") from None
    if not isinstance(features, gpd.GeoDataFrame):
        raise InputError(f"{path} has no geometry. Give a GeoPackage, a shapefile or GeoJSON.")
    features = features[~(features.geometry.isna() | features.geometry.is_empty)]
    # GeoJSON without a `crs` member reads as degrees, whatever its numbers.
    beyond = len(features) and (np.abs(features.total_bounds) > (360, 90.1, 360, 90.1)).any()
    if anywhere and (features.crs is None or features.crs.is_engineering or (features.crs.is_geographic and beyond)):
        return mended(features.set_crs(None, allow_override=True))
    known = recognise(features.crs or crs, str(path), 'Restore its .prj file, or add crs = "EPSG:..." to the settings.')
    if known == LONLAT and beyond:
        known = recognise(crs, f"{path}, whose coordinates are not degrees,", 'Add crs = "EPSG:..." to the settings.')
    return mended(features.set_crs(known, allow_override=True))


def _read(path: Path, layer: str | None, where: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".parquet":
        if where:
            raise InputError(f"{path}: 'where' does not apply to Parquet. Filter the file, or save it as GeoPackage.")
        return gpd.read_parquet(path)
    if path.name.lower().endswith(".tar.bz2"):
        with tempfile.TemporaryDirectory() as folder, tarfile.open(path) as archive:
            for member in archive:
                if content := archive.extractfile(member) if member.isfile() else None:
                    (Path(folder) / Path(member.name).name).write_bytes(content.read())
            sheets = list(Path(folder).glob("*.[Tt][Hh][Ff]"))
            if len(sheets) != 1:
                raise InputError(f"{path} holds {len(sheets)} EDIGEO sheets (.THF). Give one archive a sheet.")
            return _read(sheets[0], layer, where)
    source = f"/vsigzip/{path}" if path.suffix.lower() == ".gz" else path
    names = [name for name, kind in pyogrio.list_layers(source) if kind is not None]
    if layer == "BATIMENT_id" and layer not in names and "SUBDSECT_id" in names:  # a sheet of fields and woods
        return _read(path, "SUBDSECT_id", None)[["geometry"]].iloc[:0]
    if layer is None and len(names) > 1:
        raise InputError(f'{path} has several layers: {listing(names)}. Name one with layer = "...".')
    if layer is not None and layer not in names:
        raise InputError(f"{path} has no layer '{layer}'. {suggest(layer, names)}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks on rings that `mended` repairs
        return gpd.read_file(source, layer=layer or next(iter(names), None), where=where, on_invalid="fix")


def mended(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the features with flat, valid geometries, numbered from 0."""
    shapes = shapely.force_2d(features.geometry.to_numpy())
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    table = pd.DataFrame(features.drop(columns=features.geometry.name)).reset_index(drop=True)
    return gpd.GeoDataFrame(table, geometry=shapes, crs=features.crs)


def in_crs(features: gpd.GeoDataFrame, crs: str) -> gpd.GeoDataFrame:
    """Reproject features, and repair what that breaks."""
    return features if features.crs == crs else mended(features.to_crs(crs))


def find_column(features: pd.DataFrame, name: str) -> str | None:
    """Return the column of that name, in whatever letter case."""
    return next((column for column in features.columns if column_key(str(column)) == column_key(name)), None)


def text_column(features: pd.DataFrame, name: str, owner: str) -> pd.Series:
    """Return a column as text, without the `.0` of whole numbers; a missing value is empty."""
    column = find_column(features, name)
    if column is None:
        raise InputError(f"{owner} has no column '{name}'. {suggest(name, set(features.columns) - {'geometry'})}")
    values = features[column].convert_dtypes()
    return values.astype("string").fillna("").str.strip().astype(object)


def require_polygons(features: gpd.GeoDataFrame, owner: str) -> None:
    """Refuse a layer that has no feature, or has points or lines."""
    if features.empty:
        raise InputError(f"{owner} has no features. Check the file, and 'where' if it is set.")
    flat = shapely.get_dimensions(features.geometry.to_numpy()) < 2
    if flat.any():
        raise InputError(f"{owner} holds a {features.geom_type[flat].iloc[0]}. It must hold polygons only.")


def shared_areas(shapes: np.ndarray, others: np.ndarray) -> pd.DataFrame:
    """Return the `area` that each `shape` has in each `other` that it meets."""
    shape, other = shapely.STRtree(others).query(shapes, "intersects")
    shapely.prepare(others)
    area, astride = shapely.area(shapes[shape]), ~shapely.contains(others[other], shapes[shape])
    area[astride] = shapely.area(shapely.intersection(shapes[shape[astride]], others[other[astride]]))
    return pd.DataFrame({"shape": shape, "other": other, "area": area})
