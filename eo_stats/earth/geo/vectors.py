"""Reading users' vector files, whatever their format, CRS and validity."""

import shutil
import tarfile
import tempfile
import warnings
import zipfile
import zlib
from gzip import BadGzipFile
from pathlib import Path
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import limits, progress
from eo_stats.core.errors import InputError, first_cause, listing, suggest
from eo_stats.core.formats import FORMATS, VECTOR_SUFFIXES, Kind, unread
from eo_stats.core.text import column_key
from eo_stats.core.text_files import encoding_in
from eo_stats.earth.geo import vector_limits
from eo_stats.earth.geo.crs import LONLAT, recognise, transformer

_READ_ERRORS = (ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error, BadGzipFile, EOFError)
EDIGEO_SUFFIXES = (".thf", ".tar.bz2")
#: Options for writing. GDAL before 3.7, as in many installed QGIS, warns of any later version.
GEOPACKAGE = {"VERSION": "1.2"}
#: Where the user named a file, which decides what else they can say of it.
Origin = Literal["settings", "command with --crs", "command"]
_GIVE_CRS = {
    "settings": 'add crs = "EPSG:..." beside its name in the settings',
    "command with --crs": "give its CRS with --crs",
    "command": "set its CRS, for example with QGIS",
}
# A country uses its CRS somewhat beyond the CRS's own area; and a layer narrower than this is not in metres.
_SPARE_DEGREES = 10
_LEAST_METRES = 30
_BYTE_FOR_BYTE = "ISO-8859-1"
_TEXT_SAMPLE = 100_000


class _SeveralLayersError(Exception):
    """Holds the names of the layers."""


def read_vector(
    path: str | Path,
    *,
    layer: str | None = None,
    where: str | None = None,
    crs: str | None = None,
    allow_no_crs: bool = False,
    origin: Origin = "command",
    kind: Kind = "vectors",
) -> gpd.GeoDataFrame:
    """Read a file's features, with valid geometries and a recognised CRS.

    Args:
        path: Any format that GDAL reads, zipped, gzipped or not; GeoParquet; or the archive of an EDIGEO sheet.
        layer: Which layer, if the file has several.
        where: An SQL condition on the features' attributes.
        crs: Stands in for a CRS that the file lacks.
        allow_no_crs: Whether the features may do without a CRS.
        origin: Where the file was named, for messages.
        kind: What it is read as, for messages.
    """
    # pyogrio loads a second GDAL, which the networks do without.
    from pyogrio.errors import DataLayerError, DataSourceError

    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        features = _read(Path(path), layer, where, str(path))
    except _SeveralLayersError as error:
        remedy = 'Name one with layer = "..."' if origin == "settings" else "Save the right one as a file of its own"
        raise InputError(f"{path} has several layers: {listing(error.args)}. {remedy}.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} has accents that are not in UTF-8. Save it again in that encoding; "
            "or for a shapefile, write its encoding, such as 1252, in its .cpg file."
        ) from None
    except (DataSourceError, DataLayerError, *_READ_ERRORS) as error:
        if "!" in str(path) or ";" in Path(path).name:  # pyogrio takes them for parts of an address
            raise InputError(f"{path} cannot be opened with '!' or ';' in its path. Rename it.") from None
        if Path(path).suffix.lower() not in VECTOR_SUFFIXES and not where:
            raise unread(Path(path), kind) from None
        what = f'with where = "{where}"' if where else "as a vector file"
        remedy = "Correct the condition." if where else f"Give a whole file of one of: {FORMATS[kind]}."
        raise InputError(f"{path} could not be read {what}: {first_cause(error)}. {remedy}") from None
    if not isinstance(features, gpd.GeoDataFrame):
        raise InputError(f"{path} has no geometry. Give a GeoPackage, a shapefile or GeoJSON.")
    if (shapeless := features.geometry.isna() | features.geometry.is_empty).any():
        progress.done(f"{path}: features without a geometry are left out: {shapeless.sum():,} of {len(features):,}.")
    features = features[~shapeless]
    # GeoJSON without a `crs` member reads as degrees, whatever its numbers.
    beyond = len(features) and (np.abs(features.total_bounds) > (360, 90.1, 360, 90.1)).any()
    if allow_no_crs and (
        features.crs is None or features.crs.is_engineering or (features.crs.is_geographic and beyond)
    ):
        return made_valid(features.set_crs(None, allow_override=True))
    known = recognise(features.crs or crs, str(path), f"Restore its .prj file, or {_GIVE_CRS[origin]}.")
    if known == LONLAT and beyond:
        known = recognise(crs, f"{path}, whose coordinates are not degrees,", f"To place it, {_GIVE_CRS[origin]}.")
    return made_valid(features.set_crs(known, allow_override=True))


def _read(path: Path, layer: str | None, where: str | None, owner: str) -> pd.DataFrame:
    import pyogrio

    if path.suffix.lower() == ".parquet":
        if where:
            raise InputError(f"{path}: 'where' does not apply to Parquet. Filter the file, or save it as GeoPackage.")
        vector_limits.check_parquet(path, owner)
        return gpd.read_parquet(path)
    if path.name.lower().endswith(".tar.bz2"):
        with tempfile.TemporaryDirectory() as folder, tarfile.open(path) as archive:
            for member in vector_limits.sheet_members(archive, owner):
                if content := archive.extractfile(member) if member.isfile() else None:
                    (Path(folder) / Path(member.name).name).write_bytes(content.read())
            sheets = list(Path(folder).glob("*.[Tt][Hh][Ff]"))
            if len(sheets) != 1:
                raise InputError(f"{path} holds {len(sheets)} EDIGEO sheets (.THF). Give one archive a sheet.")
            return _read(sheets[0], layer, where, owner)
    if path.suffix.lower() == ".zip":
        with tempfile.TemporaryDirectory() as folder:
            if inner := _unzipped(path, layer, Path(folder)):
                return _read(inner, None if inner.suffix.lower() == ".shp" else layer, where, owner)
    vector_limits.check_size(path, owner, filtered=bool(where or layer))
    encoding = None
    if path.suffix.lower() == ".shp":
        _require_whole_shapefile(path, owner)
        encoding = _shapefile_encoding(path)
    source = f"/vsigzip/{path}" if path.suffix.lower() == ".gz" else path
    names = [name for name, kind in pyogrio.list_layers(source) if kind is not None]
    if layer == "BATIMENT_id" and layer not in names and "SUBDSECT_id" in names:  # a sheet of fields and woods
        return _read(path, "SUBDSECT_id", None, owner)[["geometry"]].iloc[:0]
    if layer is None and names and path.suffix.lower() in (".kml", ".kmz"):
        # GDAL's layers are here the folders in which someone has tidied one drawing.
        folders = [_read(path, name, where, owner).assign(folder=name) for name in names]
        vector_limits.require_features(owner, sum(map(len, folders)))
        return pd.concat([folder for folder in folders if len(folder)] or folders[:1], ignore_index=True)
    if layer is None and len(names) > 1:
        raise _SeveralLayersError(*names)
    if layer is not None and layer not in names:
        raise InputError(f"{owner} has no layer '{layer}'. {suggest(layer, names)}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks on rings that `made_valid` repairs
        layer = layer or next(iter(names), None)
        if not where and path.suffix.lower() in vector_limits.COUNTED:
            vector_limits.require_features(owner, pyogrio.read_info(source, layer=layer)["features"])
        features = gpd.read_file(
            source, layer=layer, where=where, on_invalid="fix", encoding=encoding, max_features=limits.FEATURES + 1
        )
    vector_limits.require_features(owner, len(features))
    return features


def _unzipped(path: Path, layer: str | None, folder: Path) -> Path | None:
    """Unpack an archive's shapefile or GeoPackage, from whichever of its folders. None leaves the archive to GDAL."""
    with zipfile.ZipFile(path) as archive:
        limits.require_count(path, len(archive.infolist()), limits.ARCHIVE_FILES, "files", "Unpack the right one.")
        # macOS adds a hidden copy of each file.
        members = [Path(name) for name in archive.namelist() if not Path(name).name.startswith(".")]
        found = [member for member in members if member.suffix.lower() in (".shp", ".gpkg")]
        if not found:
            vector_limits.check_members(archive, archive.namelist(), path)
            return None
        names = [member.stem for member in found]
        if layer is not None and layer in names:
            found = [member for member in found if member.stem == layer]
        elif layer is not None and (len(found) > 1 or found[0].suffix.lower() == ".shp"):
            raise InputError(f"{path} has no layer '{layer}'. {suggest(layer, names)}")
        if len(found) > 1 and len({member.stem for member in found}) == 1:
            raise InputError(f"{path} holds {listing(found)}. Unpack it, and name one of them.")
        if len(found) > 1:
            raise _SeveralLayersError(*names)
        parts = [name for name in archive.namelist() if name.startswith(f"{found[0].with_suffix('')}.")]
        vector_limits.check_members(archive, parts, path)
        for name in parts:
            with archive.open(name) as packed, (folder / Path(name).name).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    return folder / found[0].name


def _has_companion(path: Path, suffix: str) -> bool:
    return path.with_suffix(suffix).exists() or path.with_suffix(suffix.upper()).exists()


def _require_whole_shapefile(path: Path, owner: str) -> None:
    if not _has_companion(path, ".shx"):
        raise InputError(f"{owner} lacks {path.stem}.shx. Copy all the files of that name, not the .shp alone.")
    with path.open("rb") as file:
        # GDAL reads the features past the end of the file as having no geometry.
        if 2 * int.from_bytes(file.read(28)[24:]) > path.stat().st_size:
            raise InputError(f"{owner} is cut short. Copy or download it again.")


def _shapefile_encoding(path: Path) -> str | None:
    """Return the encoding of a shapefile that names no code page, for which GDAL would take each byte for a letter."""
    if _has_companion(path, ".cpg") or not _has_companion(path, ".dbf"):
        return None
    text = _attribute_text(path, _BYTE_FOR_BYTE)
    if text != _attribute_text(path, None):
        return None
    return encoding_in(text.encode(_BYTE_FOR_BYTE), path, ["utf_8", "cp1252"]).replace("_", "-").upper()


def _attribute_text(path: Path, encoding: str | None) -> str:
    table = gpd.read_file(path, ignore_geometry=True, encoding=encoding, rows=_TEXT_SAMPLE)
    values = (value for column in table for value in (column, *table[column].unique()))
    return "\n".join(value for value in values if isinstance(value, str) and not value.isascii())


def made_valid(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the features with flat, valid geometries, numbered from 0."""
    shapes = shapely.force_2d(features.geometry.to_numpy())
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    table = pd.DataFrame(features.drop(columns=features.geometry.name)).reset_index(drop=True)
    return gpd.GeoDataFrame(table, geometry=shapes, crs=features.crs)


def in_crs(features: gpd.GeoDataFrame, crs: str) -> gpd.GeoDataFrame:
    """Reproject features, and repair what that breaks."""
    return features if features.crs == crs else made_valid(features.to_crs(crs))


def find_column(features: pd.DataFrame, name: str) -> str | None:
    """Return the column of that name, in whatever letter case."""
    return next((column for column in features.columns if column_key(str(column)) == column_key(name)), None)


def text_column(features: pd.DataFrame, name: str, owner: str, remedy: str = "") -> pd.Series:
    """Return a column as text, without the `.0` of whole numbers; a missing value is empty.

    Args:
        features: The table.
        name: The column's, in whatever letter case.
        owner: The file's name in messages.
        remedy: What to tell the user if there is no such column.
    """
    column = find_column(features, name)
    if column is None:
        hint = suggest(name, [str(other) for other in features.columns if other != "geometry"])
        raise InputError(f"{owner} has no column '{name}'. {hint} {remedy}".rstrip())
    values = features[column].convert_dtypes()
    return values.astype("string").fillna("").str.strip().astype(object)


def require_polygons(features: gpd.GeoDataFrame, owner: str) -> None:
    """Refuse a layer that has no feature, or has points or lines."""
    if features.empty:
        raise InputError(f"{owner} has no features. Check the file, and 'where' if it is set.")
    flat = shapely.get_dimensions(features.geometry.to_numpy()) < 2
    if flat.any():
        raise InputError(f"{owner} holds a {features.geom_type[flat].iloc[0]}. It must hold polygons only.")


def require_in_place(features: gpd.GeoDataFrame, owner: str) -> None:
    """Refuse a layer whose coordinates cannot be those of its CRS, as when a wrong one was assigned to it."""
    crs = features.crs
    bounds = features.total_bounds
    if not crs.is_projected:
        return
    _, latitude = transformer(crs.to_wkt(), LONLAT).transform(*(bounds[:2] + bounds[2:]) / 2)
    # Landsat uses the northern UTM zones in the south too.
    _, south, _, north = crs.area_of_use.bounds if crs.area_of_use and not crs.utm_zone else (-180, -90, 180, 90)
    like_degrees = (np.abs(bounds) <= (180, 90, 180, 90)).all() and (bounds[2:] - bounds[:2]).max() < _LEAST_METRES
    if like_degrees or not south - _SPARE_DEGREES < latitude < north + _SPARE_DEGREES:
        raise InputError(
            f"{owner} is read as {crs.name}, but coordinates such as {bounds[0]:.7g}, {bounds[1]:.7g} belong to "
            "another system. Assign it the CRS that it was drawn in, for example with QGIS."
        )


def shared_areas(shapes: np.ndarray, others: np.ndarray) -> pd.DataFrame:
    """Intersect two arrays of geometries in one CRS.

    Returns:
        A row for each pair that meets: the index in `shapes` as `shape`, that in `others` as `other`, and their common
        `area`, in the square of the CRS's unit.
    """
    shape, other = shapely.STRtree(others).query(shapes, "intersects")
    shapely.prepare(others)
    area = shapely.area(shapes[shape])
    astride = ~shapely.contains(others[other], shapes[shape])
    area[astride] = shapely.area(shapely.intersection(shapes[shape[astride]], others[other[astride]]))
    return pd.DataFrame({"shape": shape, "other": other, "area": area})
