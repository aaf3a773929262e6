"""A layer in memory: as a masked array, or as an xarray object with its CRS."""

import json
from typing import TYPE_CHECKING

import numpy as np

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.grid import offset_in, paste
from eo_stats.earth.maps.layers import Extract
from eo_stats.earth.preprocessing.indices import CLEAR

if TYPE_CHECKING:
    import xarray as xr

_MOST_VALUES = 500_000_000


def masked_array(extract: Extract) -> np.ma.MaskedArray:
    """Return a layer's stored values as (bands, rows, columns), masked where it has no data."""
    layer = extract.layer
    box = extract.box
    if len(layer.bands) * box.width * box.height > _MOST_VALUES:
        raise InputError(f"This map has {box.width:,} x {box.height:,} pixels. Give the bounds of a part of it.")
    whole = np.full((len(layer.bands), *box.shape), layer.nodata, layer.dtype)
    for window, values in extract.blocks():
        paste(values, whole, *offset_in(window, box))
    missing = whole == layer.nodata
    for index, band in enumerate(layer.bands):
        if band.name == CLEAR:  # 0 is a true count where an earlier month fills the pixel
            missing[index] = missing[0]
    return np.ma.masked_array(whole, missing)


def as_xarray(extract: Extract) -> xr.DataArray | xr.Dataset:
    """Return a layer's quantities, with NaN for no data: an array for a map, and a variable a band for an image."""
    import xarray as xr
    from rioxarray.rioxarray import affine_to_coords

    layer = extract.layer
    box = extract.box
    stored = masked_array(extract)
    variables = {}
    for own, band in zip(stored, layer.bands, strict=True):
        values = own.astype(np.float32).filled(np.nan) * np.float32(band.scale) + np.float32(band.offset)
        variables[band.name] = xr.Variable(("y", "x"), values, encoding={"_FillValue": np.nan})
    coordinates = affine_to_coords(box.affine, box.width, box.height)
    # Attributes are text or numbers, so that GeoTIFF and netCDF can hold them.
    image = xr.Dataset(variables, coordinates, extract.tags | {"eight_bit": int(layer.dtype == "uint8")})
    image.rio.write_crs(layer.plan.grid.crs, inplace=True)
    image.rio.write_transform(box.affine, inplace=True)
    image.rio.write_coordinate_system(inplace=True)
    if not layer.legend:
        return image
    array = image[layer.bands[0].name].rename(extract.tags["layer"])
    array.attrs = extract.tags | {"long_name": layer.bands[0].name}
    if entries := [entry for entry in layer.listed(np.unique(stored.compressed())) if entry.last is None]:
        array.attrs["legend"] = json.dumps({entry.value: entry.name for entry in entries}, ensure_ascii=False)
        array.attrs["colours"] = json.dumps({entry.value: entry.colour for entry in entries})
    # It is saved as whole numbers again, with a sign since classic netCDF has no others.
    array.encoding |= {"dtype": np.promote_types(layer.dtype, np.int8), "_FillValue": layer.nodata}
    return array
