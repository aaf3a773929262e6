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
from eo_stats.earth.models.brightness import white_of, without_outliers
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.sources.scenes import Asset

# Within this ratio, another resolution is not worth the blur of resampling.
_SAME_RESOLUTION = 1.1
NOT_INPUTS = ("clear", "age")
# A world file whose pixels are smaller than this is in degrees, and not in metres.
_LEAST_METRES = 0.002


def pixels_of(href: str, reader: Reader, crs: str | None = None, *, allow_no_crs: bool = False) -> GeoBox:
    """Return the pixels of a file.

    Args:
        href: The file.
        reader: Opens it.
        crs: Stands in for a CRS that it lacks. Without any, a world file still gives it coordinates.
        allow_no_crs: Whether it may have neither, and be measured in pixels.
    """
    if not (crs or reader.crs(href)):

        def unnamed(dataset: Dataset) -> GeoBox:
            return GeoBox(dataset.shape, dataset.transform if world_file_of(dataset) else Affine.identity(), None)

        box = reader.use(href, unnamed)
        if allow_no_crs or is_placed(box):
            return box
    return reader.box(href, crs)


def physical_values(
    dataset: Dataset, window: Window, bands: Sequence[Asset], gain: float, *, clipped: bool, has_all_bands: bool = True
) -> np.ndarray:
    """Return some bands of a file as float32 (bands, rows, columns), scaled, and with NaN where there is no data.

    `gain` and `clipped` are those of `Image`, and `has_all_bands` is that of `read_image`.
    """
    raw, absent = read_image(
        dataset, [band.index for band in bands], window, bands[0].nodata, has_all_bands=has_all_bands
    )
    with np.errstate(over="ignore"):  # a fill value may be beyond float32
        values = raw.astype(np.float32, copy=False)
    if absent.any():
        np.copyto(values, np.nan, where=absent)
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
    def open(cls, href: str, reader: Reader, *, allow_no_crs: bool = False) -> "Image":
        """Open one file. With `allow_no_crs`, it may lack a position, and is then measured in pixels."""
        return cls.of_tiles(href, {href: pixels_of(href, reader, allow_no_crs=allow_no_crs)}, reader)

    @classmethod
    def of_tiles(cls, name: str, files: Mapping[str, GeoBox], reader: Reader) -> "Image":
        """Join files that have the same bands and lie on one grid."""

        def describe(dataset: Dataset) -> "Image":
            names = band_names(dataset)
            names = [band if band and names.count(band) == 1 else f"band{i}" for i, band in enumerate(names, 1)]
            bands = {band: index for index, band in enumerate(names, 1) if band not in NOT_INPUTS}
            return cls(name, reader, files, bands, value_type(dataset) == "uint8" and dataset.scales[0] == 1)

        return reader.use(next(iter(files)), describe)

    @property
    def box(self) -> GeoBox:
        """The pixels of the first file, which is the only one unless the image is tiled."""
        return next(iter(self.files.values()))

    @property
    def title(self) -> str:
        """What a table calls it."""
        return PurePath(self.name).name

    @property
    def dates(self) -> int:
        """How many dates it shows."""
        return 1

    @cached_property
    def pixel_metres(self) -> tuple[float, float] | None:
        """The ground width and height of a pixel, if the image has a position."""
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
        box = box or self.box
        (across, down) = self.zoom(resolution)
        shape = (math.ceil(box.height / down - 1e-6), math.ceil(box.width / across - 1e-6))
        return GeoBox(shape, box.affine @ Affine.scale(across, down), box.crs)

    def read(self, box: GeoBox) -> np.ndarray:
        """Return (bands, rows, columns) as float32."""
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
        """Return (bands, pixels) from windows spread over the first file, without reading all of it."""
        box = self.box
        side = 96
        rows, cols = (np.unique(np.linspace(0, max(size - side, 0), 5).astype(int)).tolist() for size in box.shape)
        windows = [part(box, col, row, min(side, box.width), min(side, box.height)) for row in rows for col in cols]

        def valid(window: GeoBox) -> np.ndarray:
            values = self.read(window)
            return values[:, ~np.isnan(values[0])]

        values = np.concatenate([valid(window) for window in windows], axis=1)
        # A parcel cut out of a larger picture may lie between the windows.
        return values if values.size else next((other for other in map(valid, blocks(box, 512)) if other.size), values)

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

    def suited_to(self, card: ImageCard, owner: str) -> "Image":
        """Return the image with a model's bands, after checking that its values are on the model's scale."""
        if self.dates != card.dates:
            several = f"Name the bands like {card.bands[0]}_2024-06, or in a workspace set land_use.series = true."
            raise ModelError(
                f"{self.name} has {self.dates} date{'s' * (self.dates > 1)}, but {owner} learnt from {card.dates}. "
                + (several if card.dates > 1 else "Give a single date.")
            )
        image = self.with_bands(card.bands, owner)
        values = image.pixel_sample()
        if not values.size:
            return image
        if card.task == "trees" and card.eight_bit and not image.eight_bit:
            return image.as_8_bit(white_of(values) or 255)
        values = without_outliers(values)
        ratio = np.abs(values).mean() / np.mean(np.abs(card.mean))
        # Snow is some 8 times as bright as usual ground, and deep water some 30 times as dark.
        low, high = (1 / 60, 12) if card.eight_bit == image.eight_bit else (1 / 3, 3)
        if not low < ratio < high and values.any():
            raise ModelError(
                f"The values of {self.name} average {values.mean():.4g}, but {owner} learnt from values that average "
                f"{np.mean(card.mean):.4g}. Rescale the image, or state its scale and offset: in the file, or "
                "with --scale and --offset."
            )
        return image

    def as_8_bit(self, white: float) -> "Image":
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
        bands = [Asset(dataset.name, index, *stated_encoding(dataset, index)) for index in self.bands.values()]
        return physical_values(dataset, window, bands, self.gain, clipped=self.clipped)
