"""A layer of a vintage's map, which is read tile by tile within the territory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask
from rasterio.windows import Window

from eo_stats.core import progress
from eo_stats.earth.geo.cogs import Band
from eo_stats.earth.geo.grid import offset_in, outline_of, part
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.tiles.plan import Plan

# A tile may have 8,192 pixels a side. It is read in squares of this many.
_BLOCK = 2048


@dataclass(frozen=True)
class Entry:
    """A line of a legend: a pixel value, or the values from it to `last`, with a published code if it has one."""

    value: int
    name: str
    colour: str
    code: str = ""
    last: int | None = None

    @property
    def values(self) -> range:
        """The pixel values that it stands for."""
        return range(self.value, (self.last or self.value) + 1)


@dataclass(frozen=True)
class Layer:
    """One raster of a vintage.

    Attributes:
        plan: The run that made it.
        bands: Their names and encodings.
        dtype: The type of the stored values.
        nodata: The value of a pixel that the imagery does not show, or that lies outside.
        read: Gives (bands, rows, columns) for a tile's name and a window of that tile.
        title: What it shows.
        note: How to read it.
        legend: Its classes, unless it is an image.
        lists_all: Whether the legend also lists the classes that no pixel has.
        details: More metadata.
    """

    plan: Plan
    bands: Sequence[Band]
    dtype: str
    nodata: int
    read: Callable[[str, GeoBox], np.ndarray]
    title: str
    note: str
    legend: Sequence[Entry] = ()
    lists_all: bool = True
    details: dict[str, str] = field(default_factory=dict)

    def listed(self, found: np.ndarray) -> list[Entry]:
        """Return the legend to show, given the values that occur."""
        present = set(found.tolist())
        return [entry for entry in self.legend if self.lists_all or entry.value in present]


@dataclass(frozen=True)
class Extract:
    """The part of a layer that is wanted.

    Attributes:
        layer: Its pixels.
        outline: The territory or one of its zones. A pixel whose centre lies outside has no data.
        bounds: West, south, east and north; by default, those of the outline.
        tags: Its metadata.
    """

    layer: Layer
    outline: shapely.Geometry
    bounds: tuple[float, float, float, float] | None
    tags: dict[str, str]

    @cached_property
    def box(self) -> GeoBox:
        """Its pixel grid."""
        grid = self.layer.plan.grid
        return grid.box(grid.cover(self.bounds or self.outline.bounds))

    def blocks(self) -> Iterator[tuple[GeoBox, np.ndarray]]:
        """Yield the windows that reach into the outline, each with its (bands, rows, columns)."""
        plan = self.layer.plan
        shapely.prepare(self.outline)
        for number, (name, tile) in enumerate(plan.tiles.items(), 1):
            progress.doing(f"Reading the map: tile {number} of {len(plan.tiles)}")
            for box in windows(plan.grid.box(tile), self.box):
                square = outline_of(box)
                if not self.outline.intersects(square):
                    continue
                values = self.layer.read(name, box)
                if not self.outline.contains(square):
                    near = shapely.clip_by_rect(self.outline, *square.buffer(plan.grid.resolution).bounds)
                    np.copyto(values, self.layer.nodata, where=geometry_mask([near], box.shape, box.affine))
                yield box, values


def windows(tile: GeoBox, wanted: GeoBox) -> Iterator[GeoBox]:
    """Cut the pixels that a tile shares with another part of the grid into squares."""
    col, row = offset_in(wanted, tile)
    right = min(col + wanted.width, tile.width)
    bottom = min(row + wanted.height, tile.height)
    for top in range(max(row, 0), bottom, _BLOCK):
        for left in range(max(col, 0), right, _BLOCK):
            yield part(tile, left, top, min(_BLOCK, right - left), min(_BLOCK, bottom - top))


def stored[Result](plan: Plan, key: str, work: Callable[[Dataset], Result]) -> Result:
    """Call `work` on a tile's file, and close it: open files would add up to the territory's size."""
    with Reader(plan.store.access) as reader:
        return reader.use(plan.store.href(key), work)


def window_of(plan: Plan, tile: str, box: GeoBox) -> Window:
    """Return where a part of a tile lies in the tile's files."""
    return Window(*offset_in(box, plan.grid.box(plan.tiles[tile])), box.width, box.height)
