"""Training images, decoded once to local disk, and the chips cut from them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import InputError
from eo_stats.core.grid import blocks, crs_of, offset_in, outline_of, paste
from eo_stats.models.images import Image

MAX_PIXELS = 20 * 10**9


def scratch(shape: Sequence[int], dtype: type) -> np.ndarray:
    """Return an array of zeros backed by a nameless file, so that training data need not fit in memory."""
    if np.prod(shape) < 2_000_000:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


@dataclass(frozen=True)
class Ground:
    """One piece of training imagery at the model's resolution.

    Attributes:
        box: Its pixels.
        values: Its bands, with NaN where there is no data.
        outline: The ground that is labelled, in the box's CRS.
    """

    box: GeoBox
    values: np.ndarray
    outline: shapely.Geometry

    @classmethod
    def load(cls, image: Image, box: GeoBox, outline: shapely.Geometry | None = None) -> "Ground":
        """Read a box of an image."""
        if box.width * box.height > MAX_PIXELS:
            raise InputError(f"{image.name} has over {MAX_PIXELS:,} pixels to train on. Choose a smaller area.")
        values = scratch((len(image.bands), *box.shape), np.float32)
        for block in blocks(box, 2048):
            paste(image.read(block), values, *offset_in(block, box))
        return cls(box, values, outline_of(box) if outline is None else outline)

    def inside(self) -> np.ndarray:
        """Return which pixels lie within the outline."""
        return geometry_mask([self.outline], self.box.shape, self.box.affine, invert=True)

    def read(self, box: GeoBox) -> np.ndarray:
        """Return any box on the same pixels."""
        return cut(self.values, *offset_in(box, self.box), box.width, box.height, np.nan)


def cut(values: np.ndarray, col: int, row: int, width: int, height: int, fill: float) -> np.ndarray:
    """Return a rectangle of an array, filled where it reaches outside."""
    result = np.full((*values.shape[:-2], height, width), fill, values.dtype)
    paste(values, result, -col, -row)
    return result


def statistics(grounds: Sequence[Ground]) -> tuple[list[float], list[float]]:
    """Return the mean and the standard deviation of each band."""
    stride = max(1, int(np.sqrt(sum(ground.values[0].size for ground in grounds) / 1e6)))
    parts = [ground.values[:, ::stride, ::stride].reshape(len(ground.values), -1) for ground in grounds]
    sample = np.concatenate(parts, axis=1).astype(np.float64)
    sample = sample[:, ~np.isnan(sample[0])]
    if not sample.size:
        raise InputError("The training images hold no data. Check their nodata value, and the period.")
    return sample.mean(1).tolist(), np.where(sample.std(1) > 0, sample.std(1), 1).tolist()


def footprint(grounds: Sequence[Ground]) -> shapely.Geometry:
    """Return all the labelled ground, in degrees."""
    placed = [ground for ground in grounds if ground.box.crs is not None]
    return shapely.union_all([outline_in(ground.outline, crs_of(ground.box), LONLAT) for ground in placed])


@dataclass(frozen=True)
class View:
    """A random square of a ground, resized to a chip and turned one of the eight ways."""

    col: int
    row: int
    side: int
    chip: int
    flips: tuple[bool, bool, bool]

    @classmethod
    def around(cls, col: float, row: float, chip: int, zoom: float, rng: np.random.Generator) -> "View":
        """Choose a view that holds a pixel, with a scale within a factor of `zoom`."""
        side = round(chip * zoom ** rng.uniform(-1, 1))
        left, top = (int(place - rng.uniform(0.15, 0.85) * side) for place in (col, row))
        flip = rng.random(3) < 0.5
        return cls(left, top, side, chip, (bool(flip[0]), bool(flip[1]), bool(flip[2])))

    def of(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Return the view of (bands, rows, columns). Floats are interpolated, and classes are not."""
        square = cut(values, self.col, self.row, self.side, self.side, fill)
        if self.side != self.chip:
            method = cv2.INTER_LINEAR if square.dtype.kind == "f" else cv2.INTER_NEAREST_EXACT
            square = np.stack([cv2.resize(band, (self.chip, self.chip), interpolation=method) for band in square])
        square = square[:, :: -1 if self.flips[1] else 1, :: -1 if self.flips[0] else 1]
        return square.transpose(0, 2, 1) if self.flips[2] else square

    def of_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Return rows of left, top, right and bottom in the view's pixels."""
        corners = (boxes.reshape(-1, 2, 2) - (self.col, self.row)) * (self.chip / self.side)
        corners = np.where(self.flips[:2], self.chip - corners, corners)
        corners = corners[..., ::-1] if self.flips[2] else corners
        return np.sort(corners, axis=1).reshape(-1, 4)


def relit(chip: np.ndarray, mean: Sequence[float], strength: float, rng: np.random.Generator) -> np.ndarray:
    """Return a chip as another day's light, haze and sensor might show it."""
    centre = np.asarray(mean, np.float32)[:, None, None]
    brightness, contrast = np.exp(rng.normal(0, strength, 2))
    tint = np.exp(rng.normal(0, strength / 3, centre.shape))
    gain, shift = brightness * tint * contrast, brightness * tint * centre * (1 - contrast)
    return chip * gain.astype(np.float32) + shift.astype(np.float32)
