"""Random changes to training chips, so that a network learns what holds on other ground and other days."""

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
    """A random square of a ground, resized to a chip and turned one of the eight ways, or by any `angle`."""

    col: int
    row: int
    side: int
    chip: int
    flips: tuple[bool, bool, bool]
    angle: float = 0

    @classmethod
    def around(
        cls, col: float, row: float, chip: int, zoom: float, rng: np.random.Generator, turn: float = 0
    ) -> "RandomCrop":
        """Choose a view that holds a pixel, scaled by up to `zoom` and turned by up to `turn` degrees."""
        side = round(chip * zoom ** rng.uniform(-1, 1))
        left, top = (int(place - rng.uniform(0.15, 0.85) * side) for place in (col, row))
        flip = rng.random(3) < 0.5
        return cls(left, top, side, chip, (bool(flip[0]), bool(flip[1]), bool(flip[2])), rng.uniform(0, turn))

    def of(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Return the view of (bands, rows, columns). Floats are interpolated, and classes are not."""
        spare = math.ceil(0.21 * self.side) + 1 if self.angle else 0
        size = (self.chip, self.chip)
        wide = self.side + 2 * spare
        smooth = values.dtype.kind == "f"
        square = cut(values, self.col - spare, self.row - spare, wide, wide, fill)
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
        """Return rows of left, top, right and bottom in the pixels of a view that has no angle."""
        corners = (boxes.reshape(-1, 2, 2) - (self.col, self.row)) * (self.chip / self.side)
        corners = np.where(self.flips[:2], self.chip - corners, corners)
        corners = corners[..., ::-1] if self.flips[2] else corners
        return np.sort(corners, axis=1).reshape(-1, 4)


def colour_jitter(chips: np.ndarray, card: ImageCard, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Return (chips, dates x bands, ...) as another day's light, haze and sensor might show them."""
    lit = np.array([not _NOT_LIGHT.search(band) for band in card.bands])
    brightness, contrast = np.exp(rng.normal(0, strength, (2, len(chips), 1)) * lit)
    tint = np.exp(rng.normal(0, strength / 3, brightness.shape))
    gain = brightness * tint * contrast
    shift = brightness * tint * card.mean * (1 - contrast)
    gain, shift = (np.tile(part, card.dates).astype(np.float32)[..., None, None] for part in (gain, shift))
    return chips * gain + shift


def temporal_dropout(chips: np.ndarray, dates: int, rng: np.random.Generator) -> np.ndarray:
    """Hide up to half of each chip's dates, and fill them as real gaps are."""
    if dates == 1:
        return chips
    hidden = rng.random((len(chips), dates)) < 0.5 * rng.random((len(chips), 1)) ** 2
    hidden[np.arange(len(chips)), rng.integers(dates, size=len(chips))] = False
    series = chips.reshape(len(chips), dates, -1, *chips.shape[2:])
    series[hidden] = np.nan
    fill_dates(np.moveaxis(series, 0, 2))
    return series.reshape(chips.shape)


def cutmix(chips: np.ndarray, labels: np.ndarray, share: float, rng: np.random.Generator) -> None:
    """Lay part of the next chip over some chips, so that a class is not recognised by its usual neighbours alone."""
    for index in np.flatnonzero(rng.random(len(chips) - 1) < share):
        patch = cv2.resize(rng.normal(size=(3, 3)), labels.shape[1:], interpolation=cv2.INTER_CUBIC) > 0
        np.copyto(chips[index], chips[index + 1], where=patch)
        np.copyto(labels[index], labels[index + 1], where=patch)
