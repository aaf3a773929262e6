"""An image as a model sees it: named bands, physical values, and NaN where there is no data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyproj
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eo_stats.core.crs import LONLAT, to_crs
from eo_stats.core.errors import ModelError, listing
from eo_stats.core.grid import blocks, crs_of, offset_in, outline_of, paste
from eo_stats.core.rasters import Dataset, Reader, band_names, box_of, has_alpha, missing
from eo_stats.core.resampling import whole_ratio, window_under
from eo_stats.models.brightness import white_of, without_outliers
from eo_stats.models.card import Card

# Within this ratio, another resolution is not worth the blur of resampling.
_SAME_RESOLUTION = 1.1
_NOT_INPUTS = ("clear", "age")


@dataclass(frozen=True)
class Image:
    """One file, or several tiles on one grid.

    Attributes:
        name: For messages.
        reader: Opens the files.
        files: Each file's address and pixels.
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
    def open(cls, href: str, reader: Reader, *, anywhere: bool = False) -> "Image":
        """Open one file. With `anywhere`, it may lack a position, and is then measured in pixels."""

        def pixels(dataset: Dataset) -> GeoBox:
            if anywhere and not dataset.crs:
                return GeoBox(dataset.shape, Affine.identity(), None)
            return box_of(dataset, href)

        return cls.of_tiles(href, {href: reader.use(href, pixels)}, reader)

    @classmethod
    def of_tiles(cls, name: str, files: Mapping[str, GeoBox], reader: Reader) -> "Image":
        """Join files that have the same bands and lie on one grid."""

        def describe(dataset: Dataset) -> "Image":
            names = band_names(dataset)[: dataset.count - has_alpha(dataset)]
            names = [band if band and names.count(band) == 1 else f"band{i}" for i, band in enumerate(names, 1)]
            bands = {band: index for index, band in enumerate(names, 1) if band not in _NOT_INPUTS}
            return cls(name, reader, files, bands, dataset.dtypes[0] == "uint8" and dataset.scales[0] == 1)

        return reader.use(next(iter(files)), describe)

    @property
    def box(self) -> GeoBox:
        """The pixels of the first file, which is the only one unless the image is tiled."""
        return next(iter(self.files.values()))

    @property
    def dates(self) -> int:
        """How many dates it shows."""
        return 1

    @cached_property
    def pixel_metres(self) -> tuple[float, float] | None:
        """The ground width and height of a pixel, if the image has a position."""
        box = self.box
        if box.crs is None:
            return None
        col, row = box.width / 2, box.height / 2
        steps = shapely.points([box.affine @ corner for corner in ((col, row), (col + 1, row), (col, row + 1))])
        centre, right, below = shapely.get_coordinates(to_crs(steps, crs_of(box), LONLAT))
        earth = pyproj.Geod(ellps="WGS84")
        return earth.inv(*centre, *right)[2], earth.inv(*centre, *below)[2]

    def zoom(self, resolution: float | None) -> tuple[float, float]:
        """Return how many of this image's pixels span one of a resolution, across and down."""
        if resolution is None or self.pixel_metres is None:
            return 1.0, 1.0
        across, down = (resolution / metres for metres in self.pixel_metres)
        if all(1 / _SAME_RESOLUTION < ratio < _SAME_RESOLUTION for ratio in (across, down)):
            return 1.0, 1.0
        # A projection's scale error should not spoil a whole ratio, which resamples exactly.
        return float(f"{across:.2g}"), float(f"{down:.2g}")

    def at(self, resolution: float | None, box: GeoBox | None = None) -> GeoBox:
        """Return the pixels of a resolution that cover the image, or a box of its own pixels."""
        box, (across, down) = box or self.box, self.zoom(resolution)
        shape = (math.ceil(box.height / down - 1e-6), math.ceil(box.width / across - 1e-6))
        return GeoBox(shape, box.affine @ Affine.scale(across, down), box.crs)

    def read(self, box: GeoBox) -> np.ndarray:
        """Return (bands, rows, columns) as float32."""
        result = None
        for index in self._tree.query(outline_of(box)):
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

    def glance(self) -> np.ndarray:
        """Return (bands, pixels) from windows spread over the first file, without reading all of it."""
        href, box = self._files[0]
        side = 96
        spread = [np.unique(np.linspace(0, max(size - side, 0), 5).astype(int)) for size in box.shape]
        windows = [
            Window(col, row, min(side, box.width), min(side, box.height)) for row in spread[0] for col in spread[1]
        ]

        def valid(dataset: Dataset, window: Window) -> np.ndarray:
            values = self._decode(dataset, window)
            return values[:, ~np.isnan(values[0])]

        def sample(dataset: Dataset) -> np.ndarray:
            values = np.concatenate([valid(dataset, window) for window in windows], axis=1)
            # A parcel cut out of a larger picture may lie between the windows.
            others = (valid(dataset, window_under(block, box)) for block in blocks(box, 512))
            return values if values.size else next((other for other in others if other.size), values)

        return self.reader.use(href, sample)

    def with_bands(self, wanted: Sequence[str], owner: str) -> "Image":
        """Keep these bands in this order: by name, or by position where one side has no names."""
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

    def suited_to(self, card: Card, owner: str) -> "Image":
        """Return the image with a model's bands, after checking that its values are on the model's scale."""
        if self.dates != card.dates:
            several = f"Name the bands like {card.bands[0]}_2024-06, or in a workspace set land_use.series = true."
            raise ModelError(
                f"{self.name} has {self.dates} date{'s' * (self.dates > 1)}, but {owner} learnt from {card.dates}. "
                + (several if card.dates > 1 else "Give a single date.")
            )
        image = self.with_bands(card.bands, owner)
        values = image.glance()
        if not values.size:
            return image
        if card.task == "trees" and card.eight_bit and not image.eight_bit:
            return image.as_picture(white_of(values) or 255)
        values = without_outliers(values)
        ratio = np.abs(values).mean() / np.mean(np.abs(card.mean))
        # Snow is some 8 times as bright as usual ground, and deep water some 30 times as dark.
        low, high = (1 / 60, 12) if card.eight_bit == image.eight_bit else (1 / 3, 3)
        if not low < ratio < high and values.any():
            raise ModelError(
                f"The values of {self.name} average {values.mean():.4g}, but {owner} learnt from values that average "
                f"{np.mean(card.mean):.4g}. Rescale the image, or state its scale and offset in the file."
            )
        return image

    def as_picture(self, white: float) -> "Image":
        """Bring a picture of more than 8 bits, or of reflectance, to 0-255. What is brighter than white is white."""
        return replace(self, gain=255 / white, eight_bit=True, clipped=True)

    def encoding(self) -> tuple[str, float]:
        """Return the type of the stored values, and their scale."""
        return self.reader.use(self._files[0][0], lambda dataset: (dataset.dtypes[0], dataset.scales[0]))

    @cached_property
    def _files(self) -> list[tuple[str, GeoBox]]:
        return list(self.files.items())

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree([outline_of(box) for box in self.files.values()])

    def _decode(self, dataset: Dataset, window: Window) -> np.ndarray:
        indexes = list(self.bands.values())
        raw = dataset.read(indexes, window=window)
        absent = missing(dataset, window, raw)
        values = raw.astype(np.float32, copy=False)
        for band, index in zip(values, indexes, strict=True):
            scale, offset = dataset.scales[index - 1] * self.gain, dataset.offsets[index - 1] * self.gain
            if (scale, offset) != (1, 0):
                band *= scale
                band += offset
        if self.clipped:
            values.clip(0, 255, out=values)
        if absent.any():
            np.copyto(values, np.nan, where=absent)
        return values
