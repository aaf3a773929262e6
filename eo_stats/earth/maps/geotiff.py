"""A layer as one Cloud Optimized GeoTIFF, with its legend."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.earth.geo.cogs import RasterProfile, portable_cog
from eo_stats.earth.maps.layers import Entry, Extract
from eo_stats.publication.captions import printable

# Empty pixels take no room, but a billion of them take three seconds.
_MOST_EMPTY_PIXELS = 4 * 10**9
_MOST_EMPTY_FOR_EACH_MAPPED = 20
# GDAL's numbers for the type of a column of an attribute table, and for its use.
_INTEGER, _TEXT = 0, 2
_GENERIC, _NAME, _MIN, _MAX, _VALUE, _RED, _GREEN, _BLUE = 0, 2, 3, 4, 5, 6, 7, 8


class ScatteredError(InputError):
    """A map would be almost all empty, and too large to write."""


def write_geotiff(extract: Extract, path: Path) -> None:
    """Write a layer, with its colours and names in the file, and again in an `.aux.xml` for older programs."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{path} must end in .tif.")
    layer = extract.layer
    box = extract.box
    if "confidential" in extract.tags and path.resolve().is_relative_to(
        Path(layer.plan.store.href("published")).resolve()
    ):
        raise InputError(f"{path} would put a confidential map among the published files. Choose another folder.")
    mapped = sum(tile.width * tile.height for tile in layer.plan.tiles.values())
    if box.width * box.height - mapped > max(_MOST_EMPTY_PIXELS, _MOST_EMPTY_FOR_EACH_MAPPED * mapped):
        raise ScatteredError(
            f"The parts of {extract.tags['territory']} lie too far apart for one map, which would have {box.width:,} x "
            f"{box.height:,} pixels. Export each zone, with `eo-stats export map --zone`."
        )
    tags = extract.tags | {
        "TIFFTAG_DOCUMENTNAME": extract.tags["title"],
        "TIFFTAG_IMAGEDESCRIPTION": extract.tags["comment"],
    }
    # Ranges take their colours from the attribute table alone, or QGIS would list every value.
    colours = {entry.value: _rgb(entry) for entry in layer.legend if entry.last is None}
    found = np.zeros(2**16, bool)

    def legend() -> bytes | None:
        return _attribute_table(layer.listed(np.flatnonzero(found))) if layer.legend else None

    if layer.lists_all:
        tags |= {f"class_{entry.value}": entry.name for entry in layer.legend if entry.last is None}
    profile = RasterProfile(layer.bands, layer.dtype, layer.nodata, colours, tags)
    with portable_cog(path, box, profile, legend) as canvas:
        for window, values in extract.blocks():
            canvas.write(values, window)
            if not layer.lists_all:
                found[values] = True
        progress.doing(f"Compressing {path.name}")


def _rgb(entry: Entry) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(entry.colour[1:])
    return red, green, blue


def _attribute_table(legend: Sequence[Entry]) -> bytes:
    """Return GDAL's auxiliary metadata: a raster attribute table, and category names for QGIS before 3.30."""
    root = Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = {value: entry.name for entry in legend for value in entry.values}
    categories = SubElement(band, "CategoryNames")
    for value in range(max(names, default=-1) + 1):
        SubElement(categories, "Category").text = names.get(value)
    ranged = any(entry.last for entry in legend)
    columns = [("min", _INTEGER, _MIN), ("max", _INTEGER, _MAX)] if ranged else [("value", _INTEGER, _VALUE)]
    columns += [("name", _TEXT, _NAME), ("code", _TEXT, _GENERIC)]
    columns += [("red", _INTEGER, _RED), ("green", _INTEGER, _GREEN), ("blue", _INTEGER, _BLUE)]
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, column in enumerate(columns):
        definition = SubElement(table, "FieldDefn", index=str(index))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, tag).text = str(text)
    for index, entry in enumerate(legend):
        row = SubElement(table, "Row", index=str(index))
        for cell in (entry.value, *[entry.last] * ranged, entry.name, printable(entry.code), *_rgb(entry)):
            SubElement(row, "F").text = str(cell)
    indent(root)
    return tostring(root, "utf-8")
