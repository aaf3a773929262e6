"""Training images, decoded once to local disk, so that they need not fit in memory."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import blocks, crs_of, offset_in, outline_of, paste
from eo_stats.earth.models.brightness import without_outliers
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_card import ImageCard

MAX_PIXELS = 20 * 10**9


def disk_backed_zeros(shape: Sequence[int], dtype: type) -> np.ndarray:
    """Return an array of zeros backed by a nameless file, so that training data need not fit in memory."""
    if np.prod(shape) < 2_000_000:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


@dataclass(frozen=True)
class TrainingRegion:
    """One piece of training imagery at the model's resolution.

    Attributes:
        box: Its pixel grid.
        values: Shape (dates x bands, rows, columns), with NaN where there is no data.
        outline: The labelled area, in the box's CRS.
        months: For a model that must learn every season: the same pixels in each calendar month, with their gaps.
    """

    box: GeoBox
    values: np.ndarray
    outline: shapely.Geometry
    months: Mapping[int, np.ndarray] = field(default_factory=dict)

    @property
    def images(self) -> list[np.ndarray]:
        """What a model is trained on: each of `months`, or else `values`."""
        return list(self.months.values()) or [self.values]

    @classmethod
    def load(cls, image: Image, box: GeoBox, outline: shapely.Geometry | None = None) -> TrainingRegion:
        """Read an image onto a grid. Without an `outline`, the whole grid counts as labelled.

        Raises:
            InputError: If the grid has more than `MAX_PIXELS` pixels.
        """
        if box.width * box.height > MAX_PIXELS:
            raise InputError(f"{image.name} has over {MAX_PIXELS:,} pixels to train on. Choose a smaller area.")
        values = disk_backed_zeros((len(image.bands) * image.dates, *box.shape), np.float32)
        for block in blocks(box, 2048 if image.dates == 1 else 512):
            paste(image.read(block), values, *offset_in(block, box))
        return cls(box, values, outline_of(box) if outline is None else outline)

    def inside(self) -> np.ndarray:
        """Return a mask of shape (rows, columns) that is true within the outline."""
        return geometry_mask([self.outline], self.box.shape, self.box.affine, invert=True)

    def read(self, box: GeoBox) -> np.ndarray:
        """Return (bands, rows, columns) for a grid that is aligned with the region's, with NaN outside the region."""
        return cut(self.values, *offset_in(box, self.box), box.width, box.height, np.nan)


def cut(values: np.ndarray, col: int, row: int, width: int, height: int, fill: float) -> np.ndarray:
    """Copy a rectangle from the last two axes of an array, with `fill` where it reaches outside."""
    result = np.full((*values.shape[:-2], height, width), fill, values.dtype)
    paste(values, result, -col, -row)
    return result


def statistics(regions: Sequence[TrainingRegion], dates: int) -> tuple[list[float], list[float]]:
    """Return the mean and the standard deviation of each band, over all its dates.

    They come from a regular sample of about a million pixels, with outliers clipped. A constant band gets a
    standard deviation of 1.

    Raises:
        InputError: If the sample has no valid pixel.
    """
    images = [values for region in regions for values in region.images]
    stride = max(1, int(np.sqrt(sum(values[0].size for values in images) * dates / 1e6)))
    parts = [values[:, ::stride, ::stride].reshape(len(values), -1) for values in images]
    sample = np.concatenate(parts, axis=1).astype(np.float64)
    sample = np.concatenate(np.split(sample[:, ~np.isnan(sample[0])], dates), axis=1)
    if not sample.size:
        raise InputError("The training images hold no data. Check their nodata value, and the period.")
    sample = without_outliers(sample)
    return sample.mean(1).tolist(), np.where(sample.std(1) > 0, sample.std(1), 1).tolist()


def training_footprint(*cards: ImageCard | None) -> shapely.Geometry:
    """Return the union of some models' training footprints, in longitude and latitude."""
    return shapely.union_all([shapely.from_wkt(card.footprint) for card in cards if card and card.footprint])


def footprint(regions: Sequence[TrainingRegion]) -> shapely.Geometry:
    """Return the labelled area of the georeferenced regions, in longitude and latitude."""
    georeferenced = [region for region in regions if region.box.crs is not None]
    return shapely.union_all([outline_in(region.outline, crs_of(region.box), LONLAT) for region in georeferenced])
