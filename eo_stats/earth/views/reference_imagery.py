"""What an observer sees of one place: the orthophoto and the monthly composites, and never the map."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid, Tile, offset_in, outline_of, paste
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_series import MONTHS
from eo_stats.earth.preprocessing.indices import CLEAR
from eo_stats.earth.preprocessing.mosaic import mosaic
from eo_stats.earth.settings import earth_settings, imagery_settings
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.sources.scenes import Scene
from eo_stats.earth.tiles import territory
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import colours_of
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.publication.vintages import Vintages

_PHOTO_PIXELS = 480
_CHIP_PIXELS = 33
# A service learns only in which square of this many pixels a unit lies: 9 ha, at 20 cm.
_SQUARE_PIXELS = 1500
_MARGIN_STEP = 256
_RGB = ["red", "green", "blue"]


@dataclass(frozen=True)
class Chip:
    """A month's colours around a place, as RGBA bands, and the NDVI of its middle pixel if that was clear."""

    month: Month
    colours: np.ndarray
    ndvi: float | None


def _square_around(view: Tile) -> Tile:
    """Return the square of a fixed grid that holds a view's middle, with a margin that holds the rest of it.

    A request for the view itself would be centred on the sampled unit, whose position is confidential.
    """
    margin = math.ceil((max(view.width, view.height) / 2 + 1) / _MARGIN_STEP) * _MARGIN_STEP
    col = (view.col + view.width // 2) // _SQUARE_PIXELS * _SQUARE_PIXELS
    row = (view.row + view.height // 2) // _SQUARE_PIXELS * _SQUARE_PIXELS
    side = _SQUARE_PIXELS + 2 * margin
    return Tile("", col - margin, row - margin, side, side)


class ReferenceImagery:
    """The imagery of one product and month. It keeps its files open, so that each next place is quick."""

    def __init__(self, workspace: Workspace, product: str, period: Month) -> None:
        self._workspace = workspace
        self._product = product
        self._period = period
        self._vintages = Vintages(workspace.store, product)
        self._open = ExitStack()
        self._reader = self._open.enter_context(Reader(workspace.store.access))

    def __del__(self) -> None:
        self._open.close()

    @cached_property
    def _flights(self) -> tuple[list[Scene], dict[str, Reader]]:
        """The scenes of the aerial sources up to the month, and their readers."""
        settings = earth_settings(self._workspace)
        period = self._period
        own = imagery_settings(self._workspace, self._product)
        names = [name for name in own.sources if settings.is_aerial(name)] or list(
            filter(settings.is_aerial, settings.sources)
        )
        sources = {name: open_source(self._workspace, name, period.year) for name in names}
        zoned = territory.prepare(self._workspace, self._product, period.year)
        area = outline_in(zoned.outline, zoned.crs, LONLAT)
        start = period.shifted(1 - 12 * own.flight_years).first_day
        scenes = [scene for source in sources.values() for scene in source.search(area, start, period.last_day, _RGB)]
        return scenes, {name: self._open.enter_context(source.reader()) for name, source in sources.items()}

    def photo(self, bounds: tuple[float, float, float, float], crs: str) -> tuple[GeoBox, np.ndarray | None, str]:
        """Return the pixels of a square, their RGBA bands if some flight shows them, and its date."""
        west, south, east, north = bounds
        grid = Grid(crs, max(0.2, round(max(east - west, north - south) / 2 / _PHOTO_PIXELS, 1)), 1)
        box = grid.box(grid.cover(bounds))
        scenes, readers = self._flights
        near = outline_in(outline_of(box), crs, LONLAT)
        over = [scene for scene in scenes if scene.footprint.intersects(near)]
        remote = any(asset.href.startswith("http") for scene in over for asset in scene.assets.values())
        asked = grid.box(_square_around(grid.cover(bounds))) if remote else box
        values = np.zeros((4, *box.shape), np.uint8)
        for block, part in mosaic(over, readers, asked) if over else ():
            paste(np.concatenate([part, 255 * (part[:1] > 0).astype(np.uint8)]), values, *offset_in(block, box))
        return box, values if values.any() else None, max((str(scene.acquired) for scene in over), default="")

    @cached_property
    def _months(self) -> dict[Month, tuple[Grid, Image]]:
        """The composites that runs have stored for the last twelve months."""
        store = self._workspace.store
        found = {}
        for month in self._vintages.periods():
            if not 0 <= self._period.since(month) < MONTHS:
                continue
            lineage = self._vintages.get(month).lineage
            plan = Plan.load(self._workspace, lineage["plan"])
            imagery = store.read(store.output(lineage["map"], MergedTiles).metadata["imagery"])
            keys = {Month.parse(own): tiles for own, tiles in imagery.get("months", {}).items()}
            keys[month] = imagery["tiles"]
            for earlier in (month.shifted(-back) for back in range(1, MONTHS) if "series" in imagery):
                keys[earlier] = {name: series[earlier.month - 1] for name, series in imagery["series"].items()}
            for shown, tiles in keys.items():
                if not plan.aerial and self._period.since(shown) < MONTHS:
                    files = {store.href(key): plan.grid.box(plan.tiles[name]) for name, key in tiles.items()}
                    image = Image.of_tiles(str(shown), files, self._reader)
                    found[shown] = plan.grid, replace(image, bands={**image.bands, CLEAR: len(image.bands) + 1})
        return dict(sorted(found.items()))

    def chips(self, place: shapely.Point) -> list[Chip]:
        """Return each month's own pixels around a place. Those filled from an earlier month are left blank."""
        chips = []
        for month, (grid, image) in self._months.items():
            col, row = np.floor(np.array([place.x, -place.y]) / grid.resolution + 1e-6).astype(int) - _CHIP_PIXELS // 2
            values = image.read(grid.box(Tile("", col, row, _CHIP_PIXELS, _CHIP_PIXELS)))
            bands = dict(zip(image.bands, np.where(values[-1] > 0, values, np.nan), strict=True))
            middle = {name: float(band[_CHIP_PIXELS // 2, _CHIP_PIXELS // 2]) for name, band in bands.items()}
            nir = middle.get("nir", middle.get("nir08", np.nan))
            red = middle.get("red", np.nan)
            ndvi = middle.get("ndvi", (nir - red) / max(nir + red, 1e-4))
            chips.append(Chip(month, colours_of(bands, eight_bit=False), None if np.isnan(ndvi) else round(ndvi, 3)))
        return chips
