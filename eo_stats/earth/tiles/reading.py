"""Reading the stored imagery of a run."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core.periods import Month
from eo_stats.earth.geo.grid import Tile
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_series import MONTHS, Series
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import Imagery, TileImage, TileKeys


def model_inputs(tiles: dict[str, TileImage]) -> TileKeys:
    """Return what a model reads of each tile that `gather` gives."""
    return {name: tile.get("series", tile["key"]) for name, tile in tiles.items()}


@contextmanager
def open_imagery(plan: Plan, tiles: TileKeys) -> Iterator[Image]:
    """Open tiles as one image. Each is given by its name, with a key or with what `as_series` gives."""
    name = f"the imagery of {plan.period}"
    boxes = [plan.grid.box(plan.tiles[tile]) for tile in tiles]
    with Reader(plan.store.access) as reader:

        def joined(keys: Iterable[str]) -> Image | None:
            files = {plan.store.href(key): box for key, box in zip(keys, boxes, strict=True) if key}
            return Image.of_tiles(name, files, reader) if files else None

        dates = [[keys] if isinstance(keys, str) else keys for keys in tiles.values()]
        images = [joined(keys) for keys in zip(*dates, strict=True)]
        yield images[0] if len(images) == 1 and images[0] else Series.of(name, images)


def read_overview(
    plan: Plan, tile: str, key: str, step: float, bands: list[int] | None = None
) -> tuple[GeoBox, np.ndarray]:
    """Return a tile's raster with about one pixel in `step` each way, read from its overviews, and where those lie."""
    box = plan.grid.box(plan.tiles[tile])
    shape = (max(round(box.height / step), 1), max(round(box.width / step), 1))
    with Reader(plan.store.access) as reader:
        values = reader.use(
            plan.store.href(key), lambda dataset: dataset.read(bands or dataset.indexes, out_shape=shape)
        )
    return GeoBox(shape, box.affine @ Affine.scale(box.width / shape[1], box.height / shape[0]), box.crs), values


def with_neighbours(tiles: TileKeys, tile: Tile) -> TileKeys:
    """Return a tile's image, then those around it, which give a network its context."""
    return {name: tiles[name] for name in neighbourhood(tile) if name in tiles}


def neighbourhood(tile: Tile) -> list[str]:
    """Return a tile's name, then those of the eight around it."""
    east, north = (int(number) for number in tile.name[1:].split("N"))
    return [f"E{east + across}N{north + up}" for across in (0, -1, 1) for up in (0, -1, 1)]


def inputs_of(imagery: Imagery, card: ImageCard) -> TileKeys:
    """Return the key of each tile's image or, for a model of several dates, the keys of its months."""
    if card.dates == 1:
        return imagery["tiles"]
    return imagery.get("series") or as_series(imagery.get("months", {})) or imagery["tiles"]


def as_series(months: Mapping[str, Mapping[str, str]]) -> TileKeys:
    """Turn each month's tiles into each tile's twelve keys, January first. A month that lacks it has an empty key."""
    series: dict[str, list[str]] = {}
    for month, tiles in months.items():
        for name, key in tiles.items():
            series.setdefault(name, [""] * MONTHS)[Month.parse(month).month - 1] = key
    return series


def colours_of(bands: dict[str, np.ndarray], *, eight_bit: bool) -> np.ndarray:
    """Return RGBA bands from named ones that have NaN for no data. Without red, green and blue, the first is grey.

    Args:
        bands: Arrays of (rows, columns), by name.
        eight_bit: Whether they run from 0 to 255, rather than being reflectance.

    Returns:
        An 8-bit array of (4, rows, columns).
    """
    names = ["red", "green", "blue"] if {"red", "green", "blue"} <= bands.keys() else [next(iter(bands))] * 3
    values = np.nan_to_num([bands[name] for name in names])
    # One stretch for every month, so that they can be compared by eye.
    shown = values if eight_bit else 255 * (values / 0.3).clip(0, 1) ** 0.65
    return np.concatenate([shown.clip(0, 255), [255 * ~np.isnan(bands[names[0]])]]).astype(np.uint8)
