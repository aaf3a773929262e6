"""A run's imagery and results as pictures, for reports and pages."""

import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.bands import REFLECTANCE_OFFSET, REFLECTANCE_SCALE
from eo_stats.core.grid import Grid, outline_of
from eo_stats.core.rasters import Reader
from eo_stats.core.resampling import resample
from eo_stats.core.store import Facts
from eo_stats.models.images import Image
from eo_stats.products.champion import Model
from eo_stats.products.imagery import colours_of, glance
from eo_stats.products.land_cover import class_numbers
from eo_stats.products.maps import CLASSES
from eo_stats.products.orchard_map import OrchardMap
from eo_stats.products.plan import Plan
from eo_stats.publication.drawing import MARKS, draw_map

_SIDE = 1400
_UNSEEN, _MORE, _FEWER = (225, 225, 225, 255), (214, 40, 57, 255), (31, 95, 139, 255)
# Two detectors disagree on a square of this many metres from this many trees.
_SQUARE, _TREES_APART = 20, 2


def pixels_for(plan: Plan, bounds: tuple[float, float, float, float], side: int = _SIDE) -> GeoBox:
    """Return about `side` pixels over some ground, or the run's own if those are fewer."""
    west, south, east, north = bounds
    grid = Grid(plan.grid.crs, max(max(east - west, north - south) / side, plan.grid.resolution), side)
    return grid.box(grid.cover(bounds))


def tiles_under(plan: Plan, box: GeoBox) -> list[str]:
    """Return the names of the tiles that a box shows."""
    tiles, step = plan.tiles.values(), plan.grid.resolution
    col, row, width, height = step * np.array([[tile.col, tile.row, tile.width, tile.height] for tile in tiles]).T
    shown = shapely.intersects(shapely.box(col, -row - height, col + width, -row), outline_of(box))
    return [tile.name for tile, own in zip(tiles, shown, strict=True) if own]


def _classes(plan: Plan, map_key: str, box: GeoBox) -> np.ndarray:
    """Return the class value of each pixel, or -1."""
    facts, values = plan.store.output(map_key).facts, np.zeros((1, *box.shape), np.int32)
    model = Model(plan.store, facts["model"])
    known = np.array([*map(int, model.card.classes), -1], np.int32)
    for name in tiles_under(plan, box):
        small, own = glance(plan, name, f"{facts['tiles'][name]}/{CLASSES}", abs(box.affine.a) / plan.grid.resolution)
        values = np.maximum(values, resample(known[class_numbers(own, model)] + 1, small, box, "nearest"))
    return values[0] - 1


def class_colours(plan: Plan, lineage: Facts, box: GeoBox) -> np.ndarray:
    """Return the RGBA bands of a vintage's map."""
    palette = np.zeros((2**16 + 1, 4), np.uint8)
    for category in lineage["classes"]:
        palette[category["value"]] = [*bytes.fromhex(category["colour"][1:]), 255]
    return palette[_classes(plan, lineage["map"], box)].transpose(2, 0, 1)


def imagery_colours(plan: Plan, merged_key: str, box: GeoBox) -> np.ndarray:
    """Return the RGBA bands of the imagery behind some results."""
    tiles, pixels = (
        plan.store.read(plan.store.output(merged_key).facts["imagery"])["tiles"],
        np.zeros((4, *box.shape), np.uint8),
    )
    step = abs(box.affine.a) / plan.grid.resolution
    with Reader(plan.store.access) as reader:
        for name in tiles_under(plan, box):
            href, own = plan.store.href(tiles[name]), box
            image = Image.of_tiles(name, {href: plan.grid.box(plan.tiles[name])}, reader)
            if step > 2:
                own, raw = glance(plan, name, tiles[name], step, list(image.bands.values()))
                values = np.where(
                    raw[0] > 0, raw if plan.aerial else raw * REFLECTANCE_SCALE + REFLECTANCE_OFFSET, np.nan
                )
            else:
                values = image.read(box)
            colours = colours_of(dict(zip(image.bands, values, strict=True)), eight_bit=plan.aerial)
            placed = resample(colours.clip(1) * (colours[3] > 0), own, box, "nearest")
            np.copyto(pixels, placed, where=placed[3] > 0)
    return pixels


def _framed(plan: Plan, pixels: np.ndarray, box: GeoBox, marks: list[tuple[np.ndarray, str]]) -> bytes:
    inside, finest = plan.territory.inside(box), max(plan.territory.levels.values(), key=len)
    pixels[:, inside & (pixels[3] == 0)] = np.array(_UNSEEN)[:, None]
    pixels[3] *= inside
    zones = finest.assign(geometry=shapely.simplify(finest.geometry.to_numpy(), abs(box.affine.a)))
    return draw_map(pixels, box, zones, marks)


def pictures_of(plan: Plan, lineage: Facts, layers: dict[str, gpd.GeoDataFrame]) -> tuple[bytes, bytes | None]:
    """Return a PNG of the map or the imagery with the zones, and a confidential one with the orchards or findings."""
    box = pixels_for(plan, plan.outline.bounds)
    pixels = class_colours(plan, lineage, box) if lineage["classes"] else imagery_colours(plan, lineage["map"], box)
    marks = [
        (layers[name].geometry[layers[name][column] == value].to_numpy(), colour)
        for (name, column, value), (colour, _) in MARKS.items()
        if name in layers
    ]
    return _framed(plan, pixels, box, []), _framed(plan, pixels, box, marks) if marks else None


def disagreement_picture(plan: Plan, first_key: str, second_key: str) -> bytes:
    """Return a PNG in which red is another class, or more trees, than the first model's; blue is fewer trees."""
    box = pixels_for(plan, plan.outline.bounds)
    if plan.product == "land_use":
        apart = (_classes(plan, first_key, box) != _classes(plan, second_key, box)).astype(int)
    else:
        side, counts = max(round(_SQUARE / abs(box.affine.a)), 1), []
        for found in (OrchardMap(plan, key) for key in (first_key, second_key)):
            cols, rows = ~box.affine @ tuple(found.places[found.owner >= 0].T)
            counts.append(np.histogram2d(rows, cols, [np.arange(0, size + side, side) for size in box.shape])[0])
        more = counts[1] - counts[0]
        apart = (
            (np.sign(more) * (np.abs(more) >= _TREES_APART)).repeat(side, 0).repeat(side, 1)[: box.height, : box.width]
        )
    pixels = imagery_colours(plan, first_key, box)
    pixels[:3] = 160 + pixels[:3].mean(0) * 0.35
    pixels[:, apart > 0], pixels[:, apart < 0] = np.array(_MORE)[:, None], np.array(_FEWER)[:, None]
    return _framed(plan, pixels, box, [])
