"""An image as a model sees it: named bands, physical values, and NaN where there is no data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

import numpy as np
import pyproj
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eo_stats.core.errors import ModelError, listing
from eo_stats.earth.geo.crs import LONLAT, METRES_PER_DEGREE, to_crs
from eo_stats.earth.geo.grid import blocks, crs_of, is_placed, offset_in, outline_of, part, paste
from eo_stats.earth.geo.pixels import band_names, read_image, stated_encoding, value_type
from eo_stats.earth.geo.rasters import Dataset, Reader, world_file_of
from eo_stats.earth.geo.resampling import whole_ratio, window_under
from eo_stats.earth.geo.sidecars import require_readable_sidecars
from eo_stats.earth.models.brightness import white_of, without_outliers
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.sources.scenes import Asset

# Within this ratio, another resolution is not worth the blur of resampling.
_SAME_RESOLUTION = 1.1
#: The quality bands of a composite, which no model is given.
NOT_INPUTS = ("clear", "age")
# A world file whose pixels are smaller than this is in degrees, and not in metres.
_LEAST_METRES = 0.002


def pixels_of(href: str, reader: Reader, crs: str | None = None, *, allow_no_crs: bool = False) -> GeoBox:
    """Return the pixel grid of a raster file.

    Args:
        href: The file.
        reader: Opens it.
        crs: The CRS to assume if the file has none. Without any, a world file still gives it coordinates.
        allow_no_crs: Whether it may have neither a CRS nor a world file, and be measured in pixels.
    """
    require_readable_sidecars(href, reader)
    if not (crs or reader.crs(href)):

        def without_crs(dataset: Dataset) -> GeoBox:
            return GeoBox(dataset.shape, dataset.transform if world_file_of(dataset) else Affine.identity(), None)

        box = reader.use(href, without_crs)
        if allow_no_crs or is_placed(box):
            return box
    return reader.box(href, crs)


def physical_values(
    dataset: Dataset, window: Window, bands: Sequence[Asset], gain: float, *, clipped: bool, has_all_bands: bool = True
) -> np.ndarray:
    """Read a window of some bands of a file, and apply their scale and offset.

    Args:
        dataset: The open file.
        window: The pixels to read.
        bands: Each band's number, scale and offset. The first one's nodata value serves for all.
        gain: Multiplies the scaled values.
        clipped: Whether to limit the result to 0-255.
        has_all_bands: Whether the file holds the whole image; see `read_image`.

    Returns:
        Shape (bands, rows, columns), as float32, with NaN where there is no data.
    """
    raw, no_data = read_image(
        dataset, [band.index for band in bands], window, bands[0].nodata, has_all_bands=has_all_bands
    )
    with np.errstate(over="ignore"):  # a fill value may be beyond float32
        values = raw.astype(np.float32, copy=False)
    if no_data.any():
        np.copyto(values, np.nan, where=no_data)
    for plane, band in zip(values, bands, strict=True):
        if (band.scale * gain, band.offset) != (1, 0):
            plane *= band.scale * gain
            plane += band.offset * gain
    return values.clip(0, 255, out=values) if clipped else values


@dataclass(frozen=True)
class Image:
    """One file, or several tiles on one grid.

    Attributes:
        name: For messages.
        reader: Opens the files.
        files: Each file's address and pixel grid.
        bands: The name and the number in the files of each band to read.
        eight_bit: Whether the values run from 0 to 255.
        gain: Multiplies the values.
        clipped: Whether they are then limited to 0-255.
    """

    name: str
    reader: Reader
    files: Mapping[str, GeoBox]
    bands: Mapping[str, int]
    eight_bit: bool
    gain: float = 1.0
    clipped: bool = False

    @classmethod
    def open(cls, href: str, reader: Reader, *, allow_no_crs: bool = False) -> Image:
        """Open one file. With `allow_no_crs`, it need not be georeferenced, and is then measured in pixels."""
        return cls.of_tiles(href, {href: pixels_of(href, reader, allow_no_crs=allow_no_crs)}, reader)

    @classmethod
    def of_tiles(cls, name: str, files: Mapping[str, GeoBox], reader: Reader) -> Image:
        """Join files that have the same bands and lie on one grid."""

        def describe(dataset: Dataset) -> Image:
            names = band_names(dataset)
            names = [band if band and names.count(band) == 1 else f"band{i}" for i, band in enumerate(names, 1)]
            bands = {band: index for index, band in enumerate(names, 1) if band not in NOT_INPUTS}
            return cls(name, reader, files, bands, value_type(dataset) == "uint8" and dataset.scales[0] == 1)

        return reader.use(next(iter(files)), describe)

    @property
    def box(self) -> GeoBox:
        """The pixel grid of the first file, which is the only one unless the image is tiled."""
        return next(iter(self.files.values()))

    @property
    def title(self) -> str:
        """The image's name in tables and progress messages."""
        return PurePath(self.name).name

    @property
    def dates(self) -> int:
        """How many dates it shows."""
        return 1

    @cached_property
    def pixel_metres(self) -> tuple[float, float] | None:
        """The ground width and height of a pixel in metres; None if the image is not georeferenced."""
        box = self.box
        if not is_placed(box):
            return None
        if box.crs is None:
            across = math.hypot(box.affine.a, box.affine.d)
            down = math.hypot(box.affine.b, box.affine.e)
            if down > _LEAST_METRES:
                return across, down
            return across * METRES_PER_DEGREE * math.cos(math.radians(box.affine.f)), down * METRES_PER_DEGREE
        col = box.width / 2
        row = box.height / 2
        steps = shapely.points([box.affine @ corner for corner in ((col, row), (col + 1, row), (col, row + 1))])
        centre, right, below = shapely.get_coordinates(to_crs(steps, crs_of(box), LONLAT))
        ellipsoid = pyproj.Geod(ellps="WGS84")
        return ellipsoid.inv(*centre, *right)[2], ellipsoid.inv(*centre, *below)[2]

    def zoom(self, resolution: float | None) -> tuple[float, float]:
        """Return how many of this image's pixels span `resolution` metres, across and down.

        The result is (1, 1) if either size is unknown, or if they are within 10% of each other.
        """
        if resolution is None or self.pixel_metres is None:
            return 1.0, 1.0
        across, down = (resolution / metres for metres in self.pixel_metres)
        if all(1 / _SAME_RESOLUTION < ratio < _SAME_RESOLUTION for ratio in (across, down)):
            return 1.0, 1.0
        # A projection's scale error should not spoil a whole ratio, which resamples exactly.
        return float(f"{across:.2g}"), float(f"{down:.2g}")

    def at(self, resolution: float | None, box: GeoBox | None = None) -> GeoBox:
        """Return a grid of `resolution` metres that covers the image, or a `box` of the image's own grid."""
        box = box or self.box
        across, down = self.zoom(resolution)
        shape = (math.ceil(box.height / down - 1e-6), math.ceil(box.width / across - 1e-6))
        return GeoBox(shape, box.affine @ Affine.scale(across, down), box.crs)

    def read(self, box: GeoBox) -> np.ndarray:
        """Read the image onto a grid, as float32 (bands, rows, columns), with NaN where there is no data."""
        result = None
        for index in self._tree.query(outline_of(box)) if len(self.files) > 1 else [0]:
            href, source = self._files[index]
            if result is not None and whole_ratio(source, box) == 1:
                # A neighbouring tile gives only a strip of context.
                if window := window_under(box, source):
                    values = self.reader.use(href, lambda dataset, window=window: self._decode(dataset, window))  # type: ignore[misc]
                    col, row = offset_in(source, box)
                    paste(values, result, col + window.col_off, row + window.row_off)
            elif (whole := self.reader.read(href, box, self._decode, source=source, method="smooth")) is not None:
                result = whole if result is None else np.where(np.isnan(result), whole, result)
        return np.full((len(self.bands), *box.shape), np.nan, np.float32) if result is None else result

    def pixel_sample(self) -> np.ndarray:
        """Return a sample of valid pixels, as (bands, pixels), from windows spread over the first file."""
        box = self.box
        side = 96
        rows, cols = (np.unique(np.linspace(0, max(size - side, 0), 5).astype(int)).tolist() for size in box.shape)
        windows = [part(box, col, row, min(side, box.width), min(side, box.height)) for row in rows for col in cols]

        def valid(window: GeoBox) -> np.ndarray:
            values = self.read(window)
            return values[:, ~np.isnan(values[0])]

        values = np.concatenate([valid(window) for window in windows], axis=1)
        # A parcel cut out of a larger image may lie between the windows.
        return values if values.size else next((other for other in map(valid, blocks(box, 512)) if other.size), values)

    def with_bands(self, wanted: Sequence[str], owner: str) -> Image:
        """Select and order the bands: by name, or by position if either side has no names.

        Args:
            wanted: The bands' names, in order.
            owner: What needs them, such as a model's name, for messages.

        Raises:
            ModelError: If the image lacks one of them.
        """
        unnamed = any(all(name.startswith("band") for name in names) for names in (wanted, self.bands))
        if set(wanted) <= set(self.bands) and not (unnamed and len(wanted) != len(self.bands)):
            return replace(self, bands={band: self.bands[band] for band in wanted})
        colour_first = unnamed and list(wanted) == ["red", "green", "blue"] and len(self.bands) == 4
        if (unnamed and len(wanted) == len(self.bands)) or colour_first:
            return replace(self, bands=dict(zip(wanted, self.bands.values(), strict=False)))
        raise ModelError(
            f"{self.name} has the bands {listing(self.bands, 15)}, but {owner} needs {listing(wanted, 15)}. "
            "Give an image with those bands, or train a model on these."
        )

    def suited_to(self, card: ImageCard, owner: str) -> Image:
        """Return the image with a model's bands, after checking that its values are on the model's scale.

        For a tree detector that was trained on 8-bit images, the values are converted to 8 bits.

        Args:
            card: The model's.
            owner: The model's name, for messages.

        Raises:
            ModelError: If the dates, the bands or the scale of the values are not the model's.
        """
        if self.dates != card.dates:
            remedy = f"Name the bands like {card.bands[0]}_2024-06, or in a workspace set land_use.series = true."
            raise ModelError(
                f"{self.name} has {self.dates} date{'s' * (self.dates > 1)}, but {owner} learnt from {card.dates}. "
                + (remedy if card.dates > 1 else "Give a single date.")
            )
        image = self.with_bands(card.bands, owner)
        values = image.pixel_sample()
        if not values.size:
            return image
        if card.task == "trees" and card.eight_bit and not image.eight_bit:
            return image.as_8_bit(white_of(values) or 255)
        values = without_outliers(values)
        ratio = np.abs(values).mean() / np.mean(np.abs(card.mean))
        # Snow is some 8 times as bright as usual land, and deep water some 30 times as dark.
        low, high = (1 / 60, 12) if card.eight_bit == image.eight_bit else (1 / 3, 3)
        if not low < ratio < high and values.any():
            raise ModelError(
                f"The values of {self.name} average {values.mean():.4g}, but {owner} learnt from values that average "
                f"{np.mean(card.mean):.4g}. Rescale the image, or state its scale and offset: in the file, or "
                "with --scale and --offset."
            )
        return image

    def as_8_bit(self, white: float) -> Image:
        """Return the image rescaled to 0-255, so that the value `white` and all above it become 255."""
        return replace(self, gain=255 / white, eight_bit=True, clipped=True)

    def encoding(self) -> tuple[str, float]:
        """Return the data type of the stored values, and their scale factor."""
        return self.reader.use(self._files[0][0], lambda dataset: (dataset.dtypes[0], dataset.scales[0]))

    @cached_property
    def _files(self) -> list[tuple[str, GeoBox]]:
        return list(self.files.items())

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree([outline_of(box) for box in self.files.values()])

    def _decode(self, dataset: Dataset, window: Window) -> np.ndarray:
        bands = [Asset(dataset.name, index, *stated_encoding(dataset, index)) for index in self.bands.values()]
        return physical_values(dataset, window, bands, self.gain, clipped=self.clipped)
