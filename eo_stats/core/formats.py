"""The formats that users' files may have, and what to say of one that is not read."""

from pathlib import Path
from typing import Literal

from eo_stats.core.errors import InputError

Kind = Literal["tables", "vectors", "labels", "annotations"]

VECTOR_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".geojsons", ".parquet", ".fgb", ".kml", ".kmz", ".gml"),
    *(".tab", ".mif", ".gdb", ".thf", ".bz2", ".zip", ".gz"),
)
_VECTORS = "GeoPackage, shapefile, GeoJSON, GeoParquet, FlatGeobuf, KML, KMZ, GML, MapInfo, File Geodatabase, EDIGEO"
FORMATS: dict[Kind, str] = {
    "tables": "CSV and Excel (.xlsx)",
    "vectors": _VECTORS,
    "labels": f"any raster that GDAL reads, such as GeoTIFF, ERDAS .img, VRT or PNG; {_VECTORS}",
    "annotations": f"DeepForest CSV, Pascal VOC, COCO, YOLO, Label Studio JSON, labelme; {_VECTORS}",
}
_SUFFIXES = {
    "an Excel 97-2003 workbook": ".xls",
    "a binary Excel workbook": ".xlsb",
    "an OpenDocument spreadsheet": ".ods .fods",
    "an Apple Numbers spreadsheet": ".numbers",
    "a dBase table": ".dbf",
    "an Access database": ".mdb .accdb",
    "an SPSS file": ".sav .zsav .por",
    "a Stata file": ".dta",
    "a SAS file": ".sas7bdat .xpt",
    "an R data file": ".rds .rda .rdata",
    "a MATLAB file": ".mat",
    "a Python data file": ".npy .npz .pkl .pickle",
    "a TensorFlow record": ".tfrecord .record",
    "a Parquet file": ".parquet",
    "an Arrow file": ".feather .arrow",
    "a JSON file": ".json .jsonl .ndjson",
    "an XML file": ".xml",
    "a web page": ".html .htm",
    "a PDF document": ".pdf",
    "a text document": ".doc .docx .odt .rtf",
    "an archive": ".7z .rar .tar .tgz .zip .gz",
    "an AutoCAD drawing": ".dwg",
    "an SVG drawing": ".svg",
    "a QGIS project or style": ".qgs .qgz .qlr .qml",
    "an ArcGIS project or layer file": ".mxd .aprx .lyr .lyrx .lpk .lpkx .mpk",
    "a Collect Earth project or backup": ".cep .collect-data .collect-backup",
    "a point cloud": ".las .laz",
    "an ECW picture": ".ecw",
    "a MrSID picture": ".sid",
    "a raster": ".tif .tiff .jp2 .img .asc .png .jpg .jpeg",
    "a vector file": ".gpkg .shp .geojson .kml .kmz",
}
_NAMES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def format_name(path: Path) -> str | None:
    """Return what a file's suffix says that it is, unless that is a table or is unknown."""
    return _NAMES.get(path.suffix.lower())


def unread(path: Path, kind: Kind, name: str | None = None) -> InputError:
    """Return the error for a file whose format is not read. `name` says what it is, if its suffix does not."""
    name = name or format_name(path) or (f"a {path.suffix} file" if path.suffix else "of an unknown kind")
    return InputError(f"{path} is {name}, a format that is not read as {kind}. Save it as one of: {FORMATS[kind]}.")
