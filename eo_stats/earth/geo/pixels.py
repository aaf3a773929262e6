"""The bands of an open image: their names, their values, and where they hold no data."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from eo_stats.earth.geo.bands import common_names
from eo_stats.earth.geo.crs import METRES_PER_DEGREE
from eo_stats.earth.geo.rasters import Dataset

COLOURS = ("red", "green", "blue")
_OPAQUE = (1, 255, 32767, 65535)
# No image reaches these values, which programs write for missing data, often without saying so.
_FILL_BELOW = -9999
_FILL_ABOVE = 9e36
# In pixels: black is a border, and not a shadow, if it holds a square of this side or runs so far along the edge.
_BORDER_SIDE = 24
_BORDER_CONTEXT = 64
# Lossy compression leaves values up to this one, for so many pixels from a border's edge.
_LOSSY_BLACK = 12
_LOSSY_REACH = 16

_alpha_found: WeakKeyDictionary[Dataset, bool] = WeakKeyDictionary()


def is_paletted(dataset: Dataset) -> bool:
    """Tell whether a file is an image whose values index a colour table. If the band is named, it is a class map."""
    return dataset.colorinterp[0] == ColorInterp.palette and not dataset.descriptions[0]


def band_labels(dataset: Dataset) -> list[str]:
    """Return the file's own name for each band but the alpha band, with an empty string where it gives none."""
    if is_paletted(dataset):
        return list(COLOURS)
    colours = [colour.name if colour.name in COLOURS else "" for colour in dataset.colorinterp]
    labels = [description or colour for description, colour in zip(dataset.descriptions, colours, strict=True)]
    if not any(dataset.descriptions) and dataset.count in (3, 4) and set(dataset.dtypes) == {"uint8"}:
        # The convention for aerial images, whose fourth band is infrared unless it is transparency.
        labels = [*(labels[:3] if all(labels[:3]) else COLOURS), "nir"]
    return labels[: dataset.count - has_alpha(dataset)]


def band_names(dataset: Dataset) -> list[str]:
    """Return the common name of each band that `band_labels` gives."""
    return common_names(band_labels(dataset), PurePath(dataset.name).name, pixel_height(dataset))


def pixel_height(dataset: Dataset) -> float:
    """Return roughly how many metres a pixel spans."""
    return dataset.res[1] * (METRES_PER_DEGREE if dataset.crs and dataset.crs.is_geographic else 1)


def value_type(dataset: Dataset) -> str:
    """Return the data type of the values that `read_image` gives."""
    return "uint8" if is_paletted(dataset) else dataset.dtypes[0]


def stated_encoding(dataset: Dataset, index: int) -> tuple[float, float]:
    """Return the scale and the offset that a file states for the band `index`, counted from 1."""
    return (1.0, 0.0) if is_paletted(dataset) else (dataset.scales[index - 1], dataset.offsets[index - 1])


def read_image(
    dataset: Dataset, indexes: Sequence[int], window: Window, nodata: float | None = None, *, has_all_bands: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Read a window of an image, whose colour table, if it has one, gives three bands.

    Args:
        dataset: The open file.
        indexes: The bands, from 1.
        window: The pixels.
        nodata: Overrides the file's own nodata value.
        has_all_bands: Whether the file is the whole image. If it is not, its zeros alone say nothing.

    Returns:
        The values as (bands, rows, columns), and where there is no data as (rows, columns).
    """
    if is_paletted(dataset):
        entries = dataset.read([1], window=window)
        colours = _colour_table(dataset)[:, entries[0]]
        values = colours[[index - 1 for index in indexes]]
        no_data = marked_missing(dataset, window, entries, nodata) | (colours[3] == 0)
    else:
        values = dataset.read(indexes, window=window)
        no_data = marked_missing(dataset, window, values, nodata, indexes)
    if values.dtype.kind in "fi" and not _FILL_BELOW < values[0].min() <= values[0].max() < _FILL_ABOVE:
        no_data |= ((values <= _FILL_BELOW) | (values >= _FILL_ABOVE)).all(axis=0)
    if has_all_bands and not (values[0] != 0).all(where=~no_data):
        no_data |= _zero_fill(dataset, window, values, nodata)
    return values, no_data


def marked_missing(
    dataset: Dataset, window: Window, values: np.ndarray, nodata: float | None = None, indexes: Sequence[int] = (1,)
) -> np.ndarray:
    """Find the pixels that a file marks as without data: by its nodata value, NaN, a mask or an alpha band.

    An 8-bit image is missing where every band is at the nodata value, since one band alone
    reaches 0 or 255 in real data. Other data is missing where any band is.

    Args:
        dataset: The open file.
        window: The pixels.
        values: What was read there, as (bands, rows, columns).
        nodata: Overrides the file's own nodata value.
        indexes: The bands that were read, from 1.

    Returns:
        Shape (rows, columns), true where there is no data.
    """
    nodata = dataset.nodata if nodata is None else nodata
    no_data = np.zeros(values.shape[1:], bool)
    if nodata is not None and math.isfinite(nodata):
        equal = values == (int(nodata) if values.dtype.kind != "f" else nodata)
        no_data = equal.all(axis=0) if values.dtype == np.uint8 else equal.any(axis=0)
    if values.dtype.kind == "f":
        no_data |= ~np.isfinite(values).all(axis=0)
    if has_alpha(dataset):
        # GDAL makes a mask of it only in files of two or four bands that have no nodata value.
        no_data |= ~(dataset.read(dataset.count, window=window) > 0)
    flags = dataset.mask_flag_enums[indexes[0] - 1]
    if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        no_data |= dataset.read_masks(indexes[0], window=window) == 0
    elif not flags:  # each band has a mask of its own
        no_data |= (dataset.read_masks(indexes, window=window) == 0).any(axis=0)
    return no_data


def has_alpha(dataset: Dataset) -> bool:
    """Tell whether the last band is a real alpha band, and not an infrared band that GDAL took for one."""
    name = (dataset.descriptions[-1] or dataset.colorinterp[-1].name).lower()
    if dataset.count < 2 or name not in ("alpha", "datamask"):
        return False
    if dataset not in _alpha_found:
        sample = dataset.read(dataset.count, out_shape=(min(dataset.height, 64), min(dataset.width, 64)))
        positive = sample[sample > 0]
        _alpha_found[dataset] = 2 * np.count_nonzero(np.isin(positive, _OPAQUE)) >= positive.size
    return _alpha_found[dataset]


def borders(zero: np.ndarray, edges: Sequence[np.ndarray | tuple] = ()) -> np.ndarray:
    """Return a mask of the patches of zeros that are too large to be shadows, and so are no data.

    Args:
        zero: Where every band is 0, as (rows, columns).
        edges: The index of each side of that array which is a side of the image.
    """
    if zero.all() or not zero.any():
        return zero
    count, patches = cv2.connectedComponents(zero.view(np.uint8))
    square = np.ones((_BORDER_SIDE, _BORDER_SIDE), np.uint8)
    inner = cv2.erode(zero.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    large = np.bincount(patches[inner.view(bool)], minlength=count) > 0
    if edges:
        large |= np.bincount(np.concatenate([patches[edge] for edge in edges]), minlength=count) >= _BORDER_SIDE
    large[0] = False
    return np.take(large, np.asarray(patches, np.int32))


def _zero_fill(dataset: Dataset, window: Window, values: np.ndarray, nodata: float | None) -> np.ndarray:
    """Return where zeros fill what an export or a warp left empty, although the file does not say so."""
    zero = np.logical_and.reduce(values == 0)
    count = len(band_labels(dataset))
    if not zero.any():
        return zero
    if values.dtype != np.uint8 and count > 1:
        # Water may be 0 in a band or two, but no surface is 0 in all.
        if len(values) < min(count, 3):
            zero &= _brightest(dataset, window) == 0
        return zero
    if nodata is not None or has_alpha(dataset) or MaskFlags.all_valid not in dataset.mask_flag_enums[0]:
        return np.zeros_like(zero)
    return _black_border(dataset, window)


def _black_border(dataset: Dataset, window: Window) -> np.ndarray:
    """Tell a border from shadows by its size, which is judged on more than the window."""
    col, row, width, height = (int(value) for value in window.flatten())
    left = max(col - _BORDER_CONTEXT, 0)
    top = max(row - _BORDER_CONTEXT, 0)
    right = min(col + width + _BORDER_CONTEXT, dataset.width)
    bottom = min(row + height + _BORDER_CONTEXT, dataset.height)
    brightest = _brightest(dataset, Window(left, top, right - left, bottom - top))
    sides = (np.s_[:, 0], np.s_[0, :], np.s_[:, -1], np.s_[-1, :])
    reached = (left == 0, top == 0, right == dataset.width, bottom == dataset.height)
    border = borders(brightest == 0, [side for side, is_edge in zip(sides, reached, strict=True) if is_edge])
    if border.any() and _is_lossy(dataset):
        square = np.ones((2 * _LOSSY_REACH + 1, 2 * _LOSSY_REACH + 1), np.uint8)
        border = cv2.dilate(border.view(np.uint8), square).view(bool) & (brightest <= _LOSSY_BLACK)
    return border[row - top : row - top + height, col - left : col - left + width]


def _brightest(dataset: Dataset, window: Window) -> np.ndarray:
    if is_paletted(dataset):
        return _colour_table(dataset)[:3].max(axis=0)[dataset.read(1, window=window)]
    return np.abs(dataset.read(dataset.indexes[: len(band_labels(dataset))], window=window)).max(axis=0)


def _colour_table(dataset: Dataset) -> np.ndarray:
    """Return red, green, blue and opacity as (4, entries). An entry that the table lacks is transparent."""
    entries = dataset.colormap(1)
    table = np.zeros((4, np.iinfo(dataset.dtypes[0]).max + 1), np.uint8)
    table[:, list(entries)] = np.transpose(list(entries.values()))
    return table


def _is_lossy(dataset: Dataset) -> bool:
    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    return dataset.driver in ("JPEG", "JP2OpenJPEG") or "JPEG" in compression or "WEBP" in compression
