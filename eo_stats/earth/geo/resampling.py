"""Resampling pixels from one grid to another."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window

from eo_stats.earth.geo.crs import transformer
from eo_stats.earth.geo.grid import crs_of, offset_in, part, paste

# The callers already use every core.
cv2.setNumThreads(1)

# For each method, how to reach pixels as fine or finer, and how to reach coarser ones.
_METHODS = {
    "auto": ("nearest", "average"),
    "smooth": ("bilinear", "average"),
    "classes": ("nearest", "mode"),
    "strict": ("nearest", "min"),
    "nearest": ("nearest", "nearest"),
}
# In pixels. GDAL's own warper allows 0.125.
_AFFINE_TOLERANCE = 0.05
# GDAL's warper needs a CRS even between two boxes that have none.
_ANY_PLANE = "EPSG:3857"


def window_under(target: GeoBox, source: GeoBox, margin: int = 0, clip: bool = True) -> Window | None:
    """Return the window of one grid that is needed to resample it onto another.

    Args:
        target: The grid to fill.
        source: The grid to read, in any CRS.
        margin: How many source pixels to add on each side.
        clip: Whether to cut the window down to the source's extent.

    Returns:
        None if the window is empty, or the target cannot be projected onto the source.
    """
    cols, rows = np.round(_control_points(target, source)[1], 2).T
    if not np.isfinite(cols + rows).all():
        return None
    margin += 0 if whole_ratio(source, target) else 1
    left = math.floor(cols.min()) - margin
    top = math.floor(rows.min()) - margin
    right = math.ceil(cols.max()) + margin
    bottom = math.ceil(rows.max()) + margin
    if clip:
        left = max(left, 0)
        top = max(top, 0)
        right = min(right, source.width)
        bottom = min(bottom, source.height)
    return Window(left, top, right - left, bottom - top) if right > left and bottom > top else None


def resample(values: np.ndarray, source: GeoBox, target: GeoBox, method: str = "auto") -> np.ndarray:
    """Resample (bands, rows, columns) onto another grid. Missing data is NaN for floats and 0 otherwise.

    Args:
        values: The pixels of `source`.
        source: Their grid.
        target: The grid wanted.
        method: `auto` keeps measured values (nearest) unless the target is coarser, which averages;
            `smooth` interpolates instead of taking the nearest; `classes` takes the commonest
            class instead of averaging; `strict` takes the least value; `nearest` never mixes.
    """
    fill: Any = np.nan if values.dtype.kind == "f" else 0
    shape = (len(values), target.height, target.width)
    ratio = whole_ratio(source, target)
    if ratio == 1 or (ratio and method != "smooth"):
        col, row = offset_in(source, target)
        if ratio > 1:
            larger = np.empty((len(values), values.shape[1] * ratio, values.shape[2] * ratio), values.dtype)
            for band, out in zip(values, larger, strict=True):
                cv2.resize(band, out.shape[::-1], out, interpolation=cv2.INTER_NEAREST_EXACT)
            values = larger
        if (col, row) == (0, 0) and values.shape == shape:
            return values
        result = np.full(shape, fill, values.dtype)
        paste(values, result, col, row)
        return result
    how = _METHODS[method][coarseness(source, target) > 1.5]
    result = np.empty(shape, values.dtype)
    if how == "nearest" and (matrix := _affine_approximation(source, target)) is not None:
        for band, out in zip(values, result, strict=True):
            cv2.warpAffine(band, matrix, shape[:0:-1], out, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, borderValue=fill)
        return result
    reproject(
        values,
        result,
        src_transform=source.affine,
        src_crs=crs_of(source) if source.crs else _ANY_PLANE,
        src_nodata=None if method == "strict" else fill,
        dst_transform=target.affine,
        dst_crs=crs_of(target) if target.crs else _ANY_PLANE,
        dst_nodata=fill,
        resampling=Resampling[how],
    )
    return result


def coarseness(source: GeoBox, target: GeoBox) -> float:
    """Return how many of the source's pixels span one of the target's."""
    in_target, in_source = _control_points(part(target, target.width // 2, target.height // 2, 1, 1), source, 2)
    return math.sqrt(abs(np.linalg.det(in_source[1:3] - in_source[0]) / np.linalg.det(in_target[1:3] - in_target[0])))


def _control_points(target: GeoBox, source: GeoBox, side: int = 9) -> tuple[np.ndarray, np.ndarray]:
    """Return a lattice of points over `target`, as its columns and rows, and as those of `source`."""
    rows, cols = np.indices((side, side)).reshape(2, -1) * np.array([[target.height], [target.width]]) / (side - 1)
    x, y = target.affine @ (cols, rows)
    if crs_of(source) != crs_of(target):
        x, y = transformer(crs_of(target), crs_of(source)).transform(x, y)
    with np.errstate(invalid="ignore"):  # a point beyond a projection's reach is infinite
        return np.column_stack([cols, rows]), np.column_stack(~source.affine @ (x, y))


def _affine_approximation(source: GeoBox, target: GeoBox) -> np.ndarray | None:
    """Return the affine map from target to source pixels, if one is exact enough.

    Over a few kilometres it nearly always is, and OpenCV applies it several times faster than GDAL warps.
    """
    in_target, in_source = _control_points(target, source)
    if not np.isfinite(in_source).all() or max(*source.shape, *target.shape) > 4096:
        return None
    # OpenCV counts from pixel centres. Exactly between two pixels, GDAL takes the second.
    lattice = np.column_stack([in_target - 0.5, np.ones(len(in_target))])
    in_source = in_source - 0.499
    matrix = np.linalg.lstsq(lattice, in_source)[0]
    return matrix.T if np.abs(lattice @ matrix - in_source).max() < _AFFINE_TOLERANCE else None


def whole_ratio(source: GeoBox, target: GeoBox) -> int:
    """Return n, from 1 to 8, if each source pixel is exactly n x n target pixels; otherwise 0."""
    if crs_of(source) != crs_of(target):
        return 0
    step = ~target.affine @ source.affine
    ratio = round(step.a)
    drift: Sequence[float] = (
        (step.a - ratio) * source.width,
        (step.e - ratio) * source.height,
        step.b * source.height,
        step.d * source.width,
        step.c - round(step.c),
        step.f - round(step.f),
    )
    # A large ratio would enlarge far more pixels than the target holds.
    return ratio if 1 <= ratio <= 8 and max(map(abs, drift)) < 0.005 else 0
