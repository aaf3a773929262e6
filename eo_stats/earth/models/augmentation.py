"""Data augmentation: random changes to training chips, so that a network generalises to other places and dates."""

import math
import re
from dataclasses import dataclass

import cv2
import numpy as np

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_series import fill_dates
from eo_stats.earth.models.training_region import cut

# Heights and indices do not change with the light.
_NOT_LIGHT = re.compile(r"elev|height|haut|alti|slope|pente|^n?(d[set]m|mn[sth]|chm)$|^m?nd.i$|^nbr$")


@dataclass(frozen=True)
class RandomCrop:
    """A random crop, resized to a chip, then flipped and rotated.

    Attributes:
        col: The crop's first column in the source image. It may lie outside the image.
        row: Its first row.
        side: Its width and height, in source pixels.
        chip: The width and height of the result, in pixels.
        flips: Whether to flip left to right, to flip top to bottom, and to transpose.
        angle: The rotation, in degrees.
    """

    col: int
    row: int
    side: int
    chip: int
    flips: tuple[bool, bool, bool]
    angle: float = 0

    @classmethod
    def around(
        cls, col: float, row: float, chip: int, zoom: float, rng: np.random.Generator, turn: float = 0
    ) -> RandomCrop:
        """Draw a crop that contains a given pixel.

        Args:
            col: The pixel's column.
            row: Its row.
            chip: The side of the result, in pixels.
            zoom: The largest factor by which the crop is enlarged or reduced; 1 keeps the scale.
            rng: The source of randomness.
            turn: The largest rotation, in degrees.
        """
        side = round(chip * zoom ** rng.uniform(-1, 1))
        left, top = (int(place - rng.uniform(0.15, 0.85) * side) for place in (col, row))
        flip = rng.random(3) < 0.5
        return cls(left, top, side, chip, (bool(flip[0]), bool(flip[1]), bool(flip[2])), rng.uniform(0, turn))

    def of(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Apply the crop to an image or to its labels. Floats are interpolated, and class numbers are not.

        Args:
            values: Shape (bands, rows, columns).
            fill: The value of the pixels that fall outside `values`.

        Returns:
            Shape (bands, chip, chip).
        """
        # A rotated square reaches (sqrt(2) - 1) / 2 of its side beyond the upright one.
        margin = math.ceil(0.21 * self.side) + 1 if self.angle else 0
        size = (self.chip, self.chip)
        wide = self.side + 2 * margin
        smooth = values.dtype.kind == "f"
        square = cut(values, self.col - margin, self.row - margin, wide, wide, fill)
        if self.angle:
            matrix = cv2.getRotationMatrix2D(((wide - 1) / 2,) * 2, self.angle, self.chip / self.side)
            matrix[:, 2] = matrix[:, 2] + (self.chip - wide) / 2
            method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
            square = np.stack([cv2.warpAffine(band, matrix, size, flags=method) for band in square])
        elif self.side != self.chip:
            method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST_EXACT
            square = np.stack([cv2.resize(band, size, interpolation=method) for band in square])
        square = square[:, :: -1 if self.flips[1] else 1, :: -1 if self.flips[0] else 1]
        return square.transpose(0, 2, 1) if self.flips[2] else square

    def of_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Apply the crop to bounding boxes, ignoring `angle`.

        Args:
            boxes: Shape (boxes, 4): left, top, right and bottom, in source pixels.

        Returns:
            The same boxes in the chip's pixels, including those that fall outside it.
        """
        corners = (boxes.reshape(-1, 2, 2) - (self.col, self.row)) * (self.chip / self.side)
        corners = np.where(self.flips[:2], self.chip - corners, corners)
        corners = corners[..., ::-1] if self.flips[2] else corners
        return np.sort(corners, axis=1).reshape(-1, 4)


def colour_jitter(chips: np.ndarray, card: ImageCard, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Change the brightness, contrast and tint of each chip at random, as light, haze and sensors do.

    Args:
        chips: Shape (chips, dates x bands, rows, columns). All the dates of a chip get the same change.
        card: Gives the bands' names and means. Heights and indices are left unchanged.
        strength: The standard deviation of the logarithm of the brightness and contrast factors.
        rng: The source of randomness.
    """
    is_optical = np.array([not _NOT_LIGHT.search(band) for band in card.bands])
    brightness, contrast = np.exp(rng.normal(0, strength, (2, len(chips), 1)) * is_optical)
    tint = np.exp(rng.normal(0, strength / 3, brightness.shape))
    gain = brightness * tint * contrast
    shift = brightness * tint * card.mean * (1 - contrast)
    gain, shift = (np.tile(part, card.dates).astype(np.float32)[..., None, None] for part in (gain, shift))
    return chips * gain + shift


def temporal_dropout(chips: np.ndarray, dates: int, rng: np.random.Generator) -> np.ndarray:
    """Drop dates at random, with a probability of up to 0.5 a chip, and fill them as cloud gaps are filled.

    Args:
        chips: Shape (chips, dates x bands, rows, columns). It may be changed in place.
        dates: How many dates a chip has. One of them is always kept.
        rng: The source of randomness.
    """
    if dates == 1:
        return chips
    dropped = rng.random((len(chips), dates)) < 0.5 * rng.random((len(chips), 1)) ** 2
    dropped[np.arange(len(chips)), rng.integers(dates, size=len(chips))] = False
    series = chips.reshape(len(chips), dates, -1, *chips.shape[2:])
    series[dropped] = np.nan
    fill_dates(np.moveaxis(series, 0, 2))
    return series.reshape(chips.shape)


def cutmix(chips: np.ndarray, labels: np.ndarray, share: float, rng: np.random.Generator) -> None:
    """Apply CutMix in place: paste a random patch of the next chip, with its labels, over some chips.

    This keeps a network from recognising a class by its usual neighbours alone.

    Args:
        chips: Shape (chips, bands, rows, columns).
        labels: Shape (chips, rows, columns).
        share: The probability that a chip receives a patch.
        rng: The source of randomness.
    """
    for index in np.flatnonzero(rng.random(len(chips) - 1) < share):
        patch = cv2.resize(rng.normal(size=(3, 3)), labels.shape[1:], interpolation=cv2.INTER_CUBIC) > 0
        np.copyto(chips[index], chips[index + 1], where=patch)
        np.copyto(labels[index], labels[index + 1], where=patch)
