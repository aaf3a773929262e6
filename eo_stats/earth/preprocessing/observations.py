"""Reading one scene onto a grid: masked, and in the encoding that composites are stored in."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import REFLECTANCE_OFFSET, REFLECTANCE_SCALE
from eo_stats.earth.geo.crs import METRES_PER_DEGREE
from eo_stats.earth.geo.pixels import borders, read_image
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.preprocessing.masks import clear_sky, uncovered
from eo_stats.earth.sources.scenes import Asset, Scene, option

#: The reader of each source, by its name.
Readers = Mapping[str, Reader]

_MAX_REFLECTANCE = 10
_ENOUGH_PIXELS = 1000


def observe(
    scene: Scene, box: GeoBox, readers: Readers, cloud_margin: float = 0, each: Callable = map
) -> np.ndarray | None:
    """Read a scene onto a grid, and mask its clouds and missing data.

    Args:
        scene: The scene.
        box: The grid.
        readers: The reader of each source.
        cloud_margin: How many metres around clouds and shadows to mask.
        each: Maps the reading over the files: `map`, or that of a thread pool.

    Returns:
        Shape (bands, rows, columns), with 0 in every band where a pixel is not valid: uint16 reflectance for a
        satellite, and uint8 for an aerial image. None if the grid is wholly masked or lies outside the files.

    Raises:
        InputError: If the scene's scale gives implausible values.
    """
    reader = readers[scene.source]
    valid = clear_pixels(scene.masks, box, reader, cloud_margin, scene.crs)
    if valid is None:
        return None
    files: dict[str, dict[int, Asset]] = defaultdict(dict)
    for position, asset in enumerate(scene.assets.values()):
        files[asset.href][position] = asset

    def read(href: str) -> np.ndarray | None:
        source = reader.box(href, scene.crs)
        decode = partial(_decode, scene, list(files[href].values()), abs((source or box).affine.a), len(files) == 1)
        return reader.read(href, box, decode, source=source)

    bands: dict[int, np.ndarray] = {}
    for assets, values in zip(files.values(), each(read, files), strict=True):
        if values is None:
            return None
        bands |= dict(zip(assets, values, strict=True))
        if not values[0].min():
            valid &= values[0] != 0
    if len(files) > 1 and not scene.mask_kind:
        valid &= ~_zero_fill(scene, bands)
    result = np.empty((len(bands), *box.shape), bands[0].dtype)
    keep = np.negative(valid.view(np.uint8), dtype=result.dtype)
    for position, band in bands.items():
        np.bitwise_and(band, keep, out=result[position])
    return result


def first_seen(
    scenes: Sequence[Scene], box: GeoBox, readers: Readers, cloud_margin: float = 0, each: Callable = map
) -> np.ndarray | None:
    """Read scenes as `observe` does, taking each pixel from the first scene in which it is valid.

    Later scenes are read only while gaps remain.
    """
    result = None
    for scene in scenes:
        values = observe(scene, box, readers, cloud_margin, each)
        if result is None:
            result = values
        elif values is not None:
            result |= values * (result[0] == 0)
        if result is not None and result[0].all():
            break
    return result


def clear_pixels(
    masks: Mapping[str, Asset], box: GeoBox, reader: Reader, cloud_margin: float, crs: str | None = None
) -> np.ndarray | None:
    """Return where all of a scene's masks are clear, as boolean (rows, columns); None if that is nowhere.

    Args:
        masks: By their kind.
        box: The pixels wanted.
        reader: Opens the masks.
        cloud_margin: How many metres around clouds and shadows to leave out.
        crs: The CRS to assume if the files have none.
    """
    clear = np.ones(box.shape, bool)
    for kind, mask in masks.items():
        source = reader.box(mask.href, crs)
        margin = round(cloud_margin / (abs(source.affine.e) * (METRES_PER_DEGREE if source.crs.geographic else 1)))
        decode = partial(_decode_mask, kind, mask.index, margin)
        decoded = reader.read(mask.href, box, decode, source=source, margin=margin, method="strict")
        if decoded is None:
            return None
        clear &= decoded[0].view(bool)
        if not clear.any():
            return None
    return clear


def _decode_mask(kind: str, index: int, margin: int, dataset: Dataset, window: Window) -> np.ndarray:
    return clear_sky(dataset.read(index, window=window), kind, margin)[None]


def _zero_fill(scene: Scene, bands: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return where bands from separate files were all 0 before they were encoded."""
    aerial = scene.sensor == "aerial"
    zero = np.ones(bands[0].shape, bool)
    for position, asset in enumerate(scene.assets.values()):
        dtype = bands[position].dtype
        zero &= bands[position] == _encode(np.zeros(1), *_conversion(asset, aerial, dtype), dtype.type)
    return borders(zero) if aerial else zero


def _decode(
    scene: Scene, assets: list[Asset], resolution: float, has_all_bands: bool, dataset: Dataset, window: Window
) -> np.ndarray:
    indexes = [asset.index for asset in assets]
    aerial = scene.sensor == "aerial"
    if not aerial and dataset.dtypes == ("uint16",) and len(assets) == 1 and assets[0].nodata == 0:
        # The providers' files: 0 already means no data, and often the encoding is already ours.
        raw = dataset.read(indexes, window=window)
        gain, shift = _conversion(assets[0], aerial, raw.dtype)
        values = raw if (gain, shift) == (1, 0) else _encode(raw, gain, shift, np.uint16) * (raw != 0)
        if gain > 1:  # no provider's scale is so large
            _require_reflectance(scene, assets[0], values[0])
        return values
    raw, no_data = read_image(dataset, indexes, window, assets[0].nodata, has_all_bands=has_all_bands)
    if scene.mask_kind == "white":
        # One band alone, such as the infrared, is white on much real land.
        no_data |= uncovered(raw if len(raw) == 3 else dataset.read([1, 2, 3], window=window), resolution)
    if aerial and raw.dtype != np.uint8:
        _require_8_bit_range(scene, assets[0], raw[0, ::4, ::4][~no_data[::4, ::4]])
    values = np.empty(raw.shape, np.uint8 if aerial else np.uint16)
    for position, asset in enumerate(assets):
        values[position] = _encode(raw[position], *_conversion(asset, aerial, raw.dtype), values.dtype.type)
    if no_data.any():
        values *= ~no_data
    if not aerial:
        _require_reflectance(scene, assets[0], values[0])
    return values


def _require_reflectance(scene: Scene, asset: Asset, encoded: np.ndarray) -> None:
    """Refuse a scale that gives most valid pixels an impossible reflectance."""
    if np.count_nonzero(encoded > 31_000) > 0.5 * np.count_nonzero(encoded):
        raise InputError(
            f"With a scale of {asset.scale}, most of {asset.href} has a reflectance above 3. "
            f"Set {option(scene.source, 'scale')}, for example to 0.0001."
        )


def _require_8_bit_range(scene: Scene, asset: Asset, raw: np.ndarray) -> None:
    """Refuse a scale that would leave an image all black or all white. Medians, so that no outlier decides."""
    positive = raw[np.isfinite(raw) & (raw > 0)]
    # A blank margin has one value, and a few pixels may all be glint.
    if positive.size < _ENOUGH_PIXELS or np.ptp(np.quantile(positive, [0.25, 0.75])) == 0:
        return
    gain, shift = _conversion(asset, True, raw.dtype)
    median = float(np.median(positive)) * gain + shift
    # Deep shade is as dark, but only in whole numbers.
    if median > 2 * 255 or (median < 1 and raw.dtype.kind == "f"):
        raise InputError(
            f"With a scale of {asset.scale:g}, most of {asset.href} would be {'black' if median < 1 else 'white'}. "
            f"Set {option(scene.source, 'scale')} to turn it into 0-255: 255 for reflectance, 0.0623 for 12 bits."
        )


def _conversion(asset: Asset, aerial: bool, dtype: np.dtype) -> tuple[float, float]:
    """Return the gain and the shift from a file's values to the stored ones."""
    if aerial:
        # A scale under which no value could pass a few units gives reflectance, whose white is 1.
        reflectance = dtype.kind in "ui" and np.iinfo(dtype).max * asset.scale + asset.offset < _MAX_REFLECTANCE
        return (255 * asset.scale, 255 * asset.offset) if reflectance else (asset.scale, asset.offset)
    gain = asset.scale / REFLECTANCE_SCALE
    shift = (asset.offset - REFLECTANCE_OFFSET) / REFLECTANCE_SCALE
    return round(gain, 9), round(shift, 6)


def _encode(raw: np.ndarray, gain: float, shift: float, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Return raw x gain + shift, rounded, from 1 to the type's largest value."""
    top = np.iinfo(dtype).max
    if raw.dtype == dtype and gain == 1 and shift == int(shift) and 0 <= shift < top:
        return raw.clip(0 if shift else 1, top - int(shift)) + dtype(shift)
    with np.errstate(invalid="ignore", over="ignore"):  # in missing data, which the caller sets to 0
        values = raw * np.float32(gain) + np.float32(shift + 0.5)
        return values.clip(1, top).astype(dtype)
