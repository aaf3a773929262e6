"""The small map that a report shows."""

import geopandas as gpd
import numpy as np
import shapely

from eo_stats.core.grid import Grid
from eo_stats.core.resampling import resample
from eo_stats.core.store import Facts
from eo_stats.products.imagery import glance
from eo_stats.products.maps import CLASSES
from eo_stats.products.plan import Plan
from eo_stats.publication.drawing import MARKS, draw_map

_SIDE = 1400
_UNSEEN = (225, 225, 225, 255)


def picture_of(plan: Plan, lineage: Facts, layers: dict[str, gpd.GeoDataFrame]) -> bytes:
    """Return a PNG of the map, or of the orchards or the findings over the imagery, with the zones."""
    territory, facts = plan.territory, plan.store.output(lineage["map"]).facts
    west, south, east, north = territory.outline.bounds
    grid = Grid(plan.grid.crs, max(max(east - west, north - south) / _SIDE, plan.grid.resolution), _SIDE)
    box = grid.box(grid.cover(territory.outline.bounds))
    land_use = plan.product == "land_use"
    tiles = (
        {name: f"{key}/{CLASSES}" for name, key in facts["tiles"].items()}
        if land_use
        else plan.store.read(facts["imagery"])["tiles"]
    )
    palette = np.tile(np.array(_UNSEEN, np.uint8), (2**16, 1))
    for category in lineage["classes"]:
        palette[category["value"], :3] = list(bytes.fromhex(category["colour"][1:]))
    pixels = np.zeros((4, *box.shape), np.uint8)
    for name, key in tiles.items():
        small, values = glance(plan, name, key, grid.resolution / plan.grid.resolution)
        if land_use:
            colours = palette[values[0]].transpose(2, 0, 1)
        else:
            shown = values[np.arange(3) % len(values)] if plan.aerial else (values[[0] * 3] // 16).clip(0, 255)
            colours = np.concatenate([shown, 255 * (values[:1] > 0)]).astype(np.uint8)
        placed = resample(colours.clip(1) * (colours[3] > 0), small, box, "nearest")
        np.copyto(pixels, placed, where=placed[3] > 0)
    inside = territory.inside(box)
    pixels[:, inside & (pixels[3] == 0)] = np.array(_UNSEEN)[:, None]
    pixels[3] *= inside
    marks = [
        (layers[name].geometry[layers[name][column] == value].to_numpy(), colour)
        for (name, column, value), (colour, _) in MARKS.items()
        if name in layers
    ]
    finest = max(territory.levels.values(), key=len)
    return draw_map(
        pixels, box, finest.assign(geometry=shapely.simplify(finest.geometry.to_numpy(), grid.resolution)), marks
    )
