"""Sliding-window inference, for segmentation and detection alike."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.parallel import prefetch_map
from eo_stats.earth.geo.grid import part
from eo_stats.ml.inference import Runner

# Windows start on multiples of the networks' coarsest stride, so a pixel's result does not
# depend on the window that it falls in.
STRIDE = 32


@dataclass(frozen=True)
class Window:
    """One input of the network, and the core of it whose result is kept.

    Attributes:
        core: The pixels whose result is kept.
        seen: The network's input: the core with its halo of context.
        left: The column of `seen` at which the core starts.
        top: Likewise, the row.
        valid: The valid pixels of `seen`, as (rows, columns).
    """

    core: GeoBox
    seen: GeoBox
    left: int
    top: int
    valid: np.ndarray

    @property
    def inner(self) -> tuple[slice, slice]:
        """The rows and columns of the core within the network's input."""
        return slice(self.top, self.top + self.core.height), slice(self.left, self.left + self.core.width)


def _spans(length: int, phase: int, size: int, halo: int, whole_image: bool) -> Iterator[tuple[int, int, int, int]]:
    """Yield the start and end of each core along one axis, then those of the core with its halo."""
    count = -(-(length + phase) // size)
    step = -(-(length + phase) // (count * STRIDE)) * STRIDE
    for start in range(-phase, length, step):
        end = min(start + step, length)
        first = max(start - halo, -phase) if whole_image else start - halo
        last = min(end + halo, length) if whole_image else end + halo
        yield max(start, 0), end, first, last + (first - last) % STRIDE


def predict_windows(
    runner: Runner,
    read: Callable[[GeoBox], np.ndarray],
    box: GeoBox,
    *,
    whole_image: bool = True,
    padded: bool = False,
    doing: str = "",
) -> Iterator[tuple[Window, list[np.ndarray]]]:
    """Run a network over a grid, window by window, while the next windows are being read.

    Args:
        runner: Its network gives the window's `size` and the `halo` of context, in pixels.
        read: Returns (bands, rows, columns) for any grid, with NaN where there is no data.
        box: The pixels to predict.
        whole_image: Whether the image ends with the box. If not, it is a tile that has neighbours.
        padded: Whether a whole image gets a halo of no data beyond its edge, as a tile would.
        doing: What to call this work, if its progress is to be shown.

    Returns:
        Each window whose core has data, with the network's outputs for its whole input.
    """
    size = runner.network.size
    halo = runner.network.halo
    origin = (0, 0) if whole_image else ~box.affine @ (0, 0)
    cols, rows = (
        list(_spans(length, -round(start) % STRIDE, size, halo, whole_image and not padded))
        for length, start in zip((box.width, box.height), origin, strict=True)
    )

    def load(spans: tuple[tuple[int, ...], tuple[int, ...]]) -> tuple[Window, np.ndarray]:
        left, right, west, east = spans[0]
        top, bottom, north, south = spans[1]
        seen = part(box, west, north, east - west, south - north)
        values = read(seen)
        core = part(box, left, top, right - left, bottom - top)
        return Window(core, seen, left - west, top - north, ~np.isnan(values[0])), values

    def positions() -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        for number, (row, col) in enumerate(itertools.product(rows, cols)):
            if doing:
                progress.doing(f"{doing}: {number / len(rows) / len(cols):.0%}")
            yield col, row

    loaded = prefetch_map(load, positions(), 4 if runner.device.type == "cuda" else 1)
    return runner.run((window, values) for window, values in loaded if window.valid[window.inner].any())
