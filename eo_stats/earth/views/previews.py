"""A run's imagery and results as pictures, for reports and pages."""

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.earth.geo.bands import REFLECTANCE_OFFSET, REFLECTANCE_SCALE
from eo_stats.earth.geo.grid import Grid, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.resampling import resample
from eo_stats.earth.models.image import Image
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import colours_of, read_overview
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.earth.views.map_figure import draw_map

_SIDE = 1400
_UNSEEN = (225, 225, 225, 255)
_MORE = (214, 40, 57, 255)
_FEWER = (31, 95, 139, 255)


def pixels_for(plan: Plan, bounds: tuple[float, float, float, float], side: int = _SIDE) -> GeoBox:
    """Return about `side` pixels over an area, or the run's own if those are fewer."""
    west, south, east, north = bounds
    grid = Grid(plan.grid.crs, max(max(east - west, north - south) / side, plan.grid.resolution), side)
    return grid.box(grid.cover(bounds))


def tiles_under(plan: Plan, box: GeoBox) -> list[str]:
    """Return the names of the tiles that a box shows."""
    tiles = plan.tiles.values()
    step = plan.grid.resolution
    col, row, width, height = step * np.array([[tile.col, tile.row, tile.width, tile.height] for tile in tiles]).T
    shown = shapely.intersects(shapely.box(col, -row - height, col + width, -row), outline_of(box))
    return [tile.name for tile, own in zip(tiles, shown, strict=True) if own]


def imagery_colours(plan: Plan, merged_key: str, box: GeoBox) -> np.ndarray:
    """Return the RGBA bands of the imagery behind some results."""
    tiles = plan.store.record(plan.store.output(merged_key, MergedTiles).metadata["imagery"], Imagery)["tiles"]
    pixels = np.zeros((4, *box.shape), np.uint8)
    step = abs(box.affine.a) / plan.grid.resolution
    with Reader(plan.store.access) as reader:
        for name in tiles_under(plan, box):
            href = plan.store.href(tiles[name])
            own = box
            image = Image.of_tiles(name, {href: plan.grid.box(plan.tiles[name])}, reader)
            if step > 2:
                own, raw = read_overview(plan, name, tiles[name], step, list(image.bands.values()))
                values = np.where(
                    raw[0] > 0, raw if plan.aerial else raw * REFLECTANCE_SCALE + REFLECTANCE_OFFSET, np.nan
                )
            else:
                values = image.read(box)
            colours = colours_of(dict(zip(image.bands, values, strict=True)), eight_bit=plan.aerial)
            placed = resample(colours.clip(1) * (colours[3] > 0), own, box, "nearest")
            np.copyto(pixels, placed, where=placed[3] > 0)
    return pixels


def framed(plan: Plan, pixels: np.ndarray, box: GeoBox, marks: list[tuple[np.ndarray, str]]) -> bytes:
    """Return a PNG of RGBA bands within the territory, with its zones and some shapes outlined in each colour."""
    inside = plan.territory.inside(box)
    finest = max(plan.territory.levels.values(), key=len)
    pixels[:, inside & (pixels[3] == 0)] = np.array(_UNSEEN)[:, None]
    pixels[3] *= inside
    zones = finest.assign(geometry=shapely.simplify(finest.geometry.to_numpy(), abs(box.affine.a)))
    return draw_map(pixels, box, zones, marks)


def disagreement_picture(plan: Plan, first_key: str, box: GeoBox, apart: np.ndarray) -> bytes:
    """Return a PNG of the imagery of some results: red where `apart` is positive, and blue where it is negative."""
    pixels = imagery_colours(plan, first_key, box)
    pixels[:3] = 160 + pixels[:3].mean(0) * 0.35
    pixels[:, apart > 0] = np.array(_MORE)[:, None]
    pixels[:, apart < 0] = np.array(_FEWER)[:, None]
    return framed(plan, pixels, box, [])
