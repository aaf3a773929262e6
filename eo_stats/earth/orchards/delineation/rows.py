"""Rows in an image, from the Fourier spectrum of small squares.

They show the orchards whose crowns have merged and cannot be counted. The method is this project's own.
"""

from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from scipy import fft

from eo_stats.earth.geo.grid import blocks, part

#: The distance between the centres of two squares, in metres. Each is twice as wide.
STEP = 12.8
COLUMNS = ["x", "y", "side", "spacing", "direction", "green"]
_SAMPLES = 64
_LONGEST = 8.0
_SHORTEST = 1.5
# A square is striped if this share of its contrast lies across one direction, and that contrast is not faint.
_ONE_WAY = 0.7
_FAINTEST = 0.05
# Its correlation with itself one period on, less that half a period on. Perfect rows give 1.4 to 1.9.
_REPEATS = 0.7


def find_rows(read: Callable[[GeoBox], np.ndarray], box: GeoBox, pixel: float) -> pd.DataFrame:
    """Return the squares that show parallel rows, among those whose centre lies in a box.

    Args:
        read: Returns red, green and blue for a box, as (bands, rows, columns), with NaN where there is no data.
        box: The pixels to search.
        pixel: Their size in metres.

    Returns:
        A row for each square: its centre `x` and `y`, in the box's CRS; the `side` in metres of the area that it stands
        for; the rows' `spacing` in metres and `direction` in degrees from north; and `green`, which is 1 if the darker
        stripes are green.
    """
    step = max(round(STEP / pixel), 1)
    found = [np.zeros((0, len(COLUMNS)))]
    for block in blocks(box, 32 * step):
        # Squares lie on one lattice, whatever the tiling.
        left, top = (round(start) % step for start in ~block.affine @ (0, 0))
        across = len(range(left, block.width, step))
        down = len(range(top, block.height, step))
        if not across or not down:
            continue
        padded = part(block, left - step, top - step, (across + 1) * step, (down + 1) * step)
        size = ((across + 1) * _SAMPLES // 2, (down + 1) * _SAMPLES // 2)
        bands = [cv2.resize(band, size, interpolation=cv2.INTER_AREA) for band in read(padded)[:3]]
        brightness = np.mean(bands, axis=0)
        index, period, direction, green = _striped(
            _squares(brightness), _squares(bands[len(bands) // 2] / brightness.clip(1e-6))
        )
        rows, cols = np.divmod(index, across)
        x, y = padded.affine @ ((cols + 1) * step, (rows + 1) * step)
        sides = np.full(len(x), step * pixel)
        spacing = period * 2 * step * pixel
        found.append(np.column_stack([x, y, sides, spacing, direction, green]))
    return pd.DataFrame(np.concatenate(found), columns=COLUMNS)


def _squares(plane: np.ndarray) -> np.ndarray:
    views = np.lib.stride_tricks.sliding_window_view(plane, (_SAMPLES, _SAMPLES))
    return views[:: _SAMPLES // 2, :: _SAMPLES // 2].reshape(-1, _SAMPLES, _SAMPLES)


def _striped(brightness: np.ndarray, greenness: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return which squares are striped, their period as a share of their side, their direction, and their colour."""
    taper = np.outer(*[np.hanning(_SAMPLES).astype(np.float32)] * 2)
    mean = brightness.mean((1, 2), keepdims=True)
    spectrum = fft.rfft2(np.nan_to_num((brightness - mean) / mean.clip(1e-6)) * taper).reshape(len(brightness), -1)
    south, east = (axis.ravel() for axis in np.meshgrid(fft.fftfreq(_SAMPLES), fft.rfftfreq(_SAMPLES), indexing="ij"))
    waves = (east + 1j * south) * _SAMPLES
    in_band = (np.abs(waves) >= 2 * STEP / _LONGEST - 0.5) & (np.abs(waves) <= 2 * STEP / _SHORTEST)
    # The half spectrum holds the first column's waves twice.
    every = waves
    whole = np.abs(spectrum) ** 2 * np.where(waves.real == 0, 0.5, 1).astype(np.float32)
    waves = waves[in_band]
    power = whole[:, in_band]
    peak = power.argmax(1)
    total = power.sum(1)
    strong = np.flatnonzero(np.sqrt(2 * total / (taper**2).sum()) / _SAMPLES > _FAINTEST)
    # With a wave and its opposite on the same side, their mean gives the period between two whole numbers of rows.
    aligned = np.where((waves * waves[peak[strong], None].conj()).real < 0, -waves, waves)
    weights = power[strong] * (np.abs(aligned - waves[peak[strong], None]) < 1.9)
    wave = (weights * aligned).sum(1) / weights.sum(1)
    on_line = np.abs((waves * wave.conj()[:, None]).imag) < 1.5 * np.abs(wave)[:, None]
    one_way = ((power[strong] * on_line).sum(1) > _ONE_WAY * total[strong]) & (np.abs(wave) > 2 * STEP / _LONGEST)
    index = strong[one_way]
    wave = wave[one_way]
    # A track or a field's edge also lies one way. Only rows look alike one period on, and opposite half a period on.
    turns = 2 * np.pi * (every / wave[:, None]).real
    repeats = (whole[index] * (np.cos(turns) - np.cos(turns / 2))).sum(1) > _REPEATS * whole[index].sum(1)
    index = index[repeats]
    wave = wave[repeats]
    darker = brightness[index] < mean[index]
    shade, glade = ((greenness[index] * side).sum((1, 2)) / side.sum((1, 2)) for side in (darker, ~darker))
    return index, 1 / np.abs(wave), np.angle(wave) * 180 / np.pi % 180, (shade > 1.03) & (shade > glade + 0.01)
