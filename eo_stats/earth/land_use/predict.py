"""The land-use product's analysis: each tile's map, and its hectares by zone and class."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError
from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.crs import hectares
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.geo.rasters import Reader, values_at
from eo_stats.earth.land_use.class_codes import model_codes
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of
from eo_stats.earth.land_use.estimators import PROBABILITY_PREFIX
from eo_stats.earth.land_use.label_layers import layer_inputs, open_labels
from eo_stats.earth.land_use.register import with_register
from eo_stats.earth.preprocessing.training_labels import UNLABELLED
from eo_stats.earth.settings import TrainingLabels
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.class_maps import CLASSES, CONFIDENCE, PROBABILITIES, Mapper
from eo_stats.earth.tiles.compositing import gather
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.estimation.table import UNMAPPED

CELLS = "cells.parquet"


@dataclass(frozen=True)
class TileMap:
    """The pixels of one tile's map that lie in the territory, as flat arrays."""

    plan: Plan
    tile: Tile
    key: str
    model: ImageModel

    @cached_property
    def box(self) -> GeoBox:
        """The tile's pixels."""
        return self.plan.grid.box(self.tile)

    @cached_property
    def inside(self) -> np.ndarray:
        """Which of them are in the territory."""
        return self.plan.territory.inside(self.box)

    @property
    def pixel_hectares(self) -> float:
        """The true area of a pixel."""
        return float(hectares(outline_of(self.box), self.plan.grid.crs)) / (self.box.width * self.box.height)

    def read(self, name: str) -> np.ndarray:
        """Return a file of the map, as bands by pixels."""
        with Reader(self.plan.store.access) as reader:
            values = reader.use(self.plan.store.href(f"{self.key}/{name}"), lambda dataset: dataset.read())
        return values.reshape(len(values), -1).compress(self.inside.ravel(), axis=1)

    @cached_property
    def classes(self) -> np.ndarray:
        """The number of each pixel's class among the model's; one more than the last where it is unmapped."""
        return class_numbers(self.read(CLASSES)[0], self.model)

    def zones(self, level: str) -> np.ndarray:
        """Return the number of each pixel's zone."""
        return self.plan.territory.zone_raster(level, self.box, self.inside)[self.inside]

    def tally(self, group: np.ndarray, count: int) -> np.ndarray:
        """Return, for each group of pixels, their number and then the sum of each class's probability.

        Args:
            group: The group's number of each pixel in the territory.
            count: How many groups there are.

        Returns:
            An array of (groups, 1 + classes), in pixels.
        """
        percent = self.read(PROBABILITIES)
        mapped = self.classes < len(self.model.card.classes)
        # Rounded percents do not quite add up to 100.
        share = mapped / percent.sum(0, dtype=np.float32).clip(1)
        return np.column_stack(
            [np.bincount(group, minlength=count), *(np.bincount(group, band * share, count) for band in percent)]
        )


@dataclass(frozen=True)
class LandMap:
    """A whole territory's map, as `merge_maps` stored it, read in the classes of a run's nomenclature."""

    plan: Plan
    key: str

    @cached_property
    def metadata(self) -> MergedTiles:
        """The keys of its tiles, its model and its imagery."""
        return self.plan.store.output(self.key, MergedTiles).metadata

    @cached_property
    def model(self) -> ImageModel:
        """The model that made it."""
        return ImageModel(self.plan.store, self.metadata["model"])

    @cached_property
    def codes(self) -> list[str]:
        """The classes that it knows."""
        return model_codes(self.model, nomenclature_of(self.plan))

    def tile(self, name: str) -> TileMap:
        """Return the map of one tile."""
        return TileMap(self.plan, self.plan.tiles[name], self.metadata["tiles"][name], self.model)


def class_numbers(values: np.ndarray, model: ImageModel) -> np.ndarray:
    """Turn a class map's values into numbers among the model's classes. See `TileMap.classes`."""
    numbers = np.full(2**16, len(model.card.classes), np.int32)
    numbers[[int(value) for value in model.card.classes]] = np.arange(len(model.card.classes))
    return numbers[values]


def segment_batch(plan: Plan, imagery_key: str, model_key: str, batch: int) -> str:
    """Map a batch of tiles and count their hectares, and return the key of their list."""
    settings = land_settings(plan)
    model = ImageModel(plan.store, model_key)
    nomenclature = nomenclature_of(plan)
    codes = model_codes(model, nomenclature)
    made = {}
    mapper = Mapper(plan, imagery_key, model, nomenclature, settings.smoothing, settings.parcels)
    with Reader(plan.store.access) as reader:
        draw = _outside_map(plan, model, reader) if "layer" in model.metadata else mapper.map
        if settings.declared and "layer" not in model.metadata:
            draw = with_register(plan, model, settings.declared, reader, draw)
        for tile in plan.batch(batch, "Mapping"):
            tile_map = TileMap(plan, tile, draw(tile), model)
            made[tile.name] = {"map": tile_map.key, "cells": _cells(tile_map, codes)}
    return plan.keep({"tiles": made})


def recount(plan: Plan, map_key: str) -> str:
    """Count a finished map's hectares in a plan's zones, and return the key of the result. No model runs."""
    land_map = LandMap(plan, map_key)
    tiles = land_map.metadata["tiles"]
    made = {name: {"map": key, "cells": _cells(land_map.tile(name), land_map.codes)} for name, key in tiles.items()}
    return merge_maps(plan, land_map.metadata["imagery"], land_map.model.key, [plan.keep({"tiles": made})])


def _outside_map(plan: Plan, model: ImageModel, reader: Reader) -> Callable[[Tile], str]:
    """Return what stores a tile of someone else's map as if a model that is always sure had made it."""
    from eo_stats.earth.models.segmentation.inference_maps import NO_PERCENT, Piece, class_layout, write_map

    nomenclature = nomenclature_of(plan)
    layer = TrainingLabels.model_validate(model.metadata["layer"])
    layers = Layers(plan.workspace, plan.period.year)
    labels = cache(lambda: open_labels(layers, layer, plan.near, reader, nomenclature))
    layout = class_layout(model.card)

    def draw(tile: Tile) -> str:
        def build(folder: Path) -> None:
            box = plan.grid.box(tile)
            values = labels().on(box)
            if layer_inputs(plan, layer) != model.metadata.get("inputs"):
                raise InputError(f"{layers.name(layer)} or its crosswalk has changed since this run began. Run again.")
            absent = values == UNLABELLED
            own = values == np.array(model.card.classes, int)[:, None, None]
            sure, each = (np.where(absent, NO_PERCENT, np.uint8(100) * part) for part in (True, own))
            piece = Piece(box, np.where(absent, layout.nodata or 0, values).astype(layout.dtype), sure, each)
            write_map(
                iter([piece]),
                box,
                model.card,
                nomenclature,
                folder / CLASSES,
                folder / CONFIDENCE,
                folder / PROBABILITIES,
            )

        inputs = {"model": model.key, "pixels": [asdict(plan.grid), asdict(tile)]}
        return plan.store.step(f"maps/{tile.name}", inputs, build, revision=3).key

    return draw


def _cells(tile_map: TileMap, codes: list[str]) -> str:
    territory = tile_map.plan.territory

    def build(folder: Path) -> None:
        # Number each combination of zones and class that occurs, one level at a time.
        group = tile_map.classes.astype(np.int64)
        columns = {"map_class": np.array([*codes, UNMAPPED], object)}
        for level, zones in territory.levels.items():
            zone = tile_map.zones(level) if len(zones) > 1 else 0
            group, pairs = pd.factorize(group * len(zones) + zone)
            columns = {name: values[pairs // len(zones)] for name, values in columns.items()}
            columns[level] = zones["code"].to_numpy()[pairs % len(zones)]
        sums = tile_map.tally(group, len(pairs)) * tile_map.pixel_hectares
        names = ["area_ha", *(f"{PROBABILITY_PREFIX}{code}" for code in codes)]
        pd.DataFrame(columns | dict(zip(names, sums.T, strict=True))).to_parquet(folder / CELLS)

    inputs = {"map": tile_map.key, "territory": territory.key, "codes": codes}
    return tile_map.plan.store.step(f"{tile_map.key}/cells", inputs, build, revision=2).file(CELLS)


def merge_maps(plan: Plan, imagery_key: str, model_key: str, batch_keys: Sequence[str]) -> str:
    """Add up the tiles' hectares, and return the key of the whole map."""
    tiles = gather(plan, batch_keys, dict[str, str])
    levels = plan.territory.levels

    def build(folder: Path) -> MergedTiles:
        cells = pd.concat([read_frame(plan.store, tile["cells"]) for tile in tiles.values()])
        cells = cells.groupby([*levels, "map_class"], as_index=False).sum()
        # Pixel centres only approach an outline: give each of the finest zones its polygon's area.
        finest = max(levels, key=lambda level: len(levels[level]))
        true = levels[finest].set_index("code")["area_ha"]
        scale = cells[finest].map(true) / cells.groupby(finest)["area_ha"].transform("sum")
        numbers = cells.columns.difference([*levels, "map_class"])
        cells[numbers] = cells[numbers].mul(scale * true.sum() / (cells["area_ha"] @ scale), axis=0)
        cells.to_parquet(folder / CELLS)
        return {
            "tiles": {name: tile["map"] for name, tile in tiles.items()},
            "model": model_key,
            "imagery": imagery_key,
        }

    inputs = {"cells": [tile["cells"] for tile in tiles.values()], "imagery": imagery_key}
    return plan.store.step(f"runs/{plan.product}/{plan.period}/map", inputs, build, revision=2).key


def map_at(plan: Plan, map_key: str, places: np.ndarray) -> pd.DataFrame:
    """Return the map's class and probabilities at some places, given as rows of x and y.

    Returns:
        A row for each place: `map_class`, and a probability from 0 to 1 for each class.
    """
    land_map = LandMap(plan, map_key)
    codes = land_map.codes
    numbers = np.full(len(places), len(codes))
    percent = np.zeros((len(places), len(codes)))
    for name, key in land_map.metadata["tiles"].items():
        box = plan.grid.box(plan.tiles[name])
        with Reader(plan.store.access) as reader:
            for file in (CLASSES, PROBABILITIES):
                href = plan.store.href(f"{key}/{file}")
                inside, values = values_at(
                    reader, href, box, places, lambda dataset, window: dataset.read(window=window)
                )
                if len(inside) and file == CLASSES:
                    numbers[inside] = class_numbers(values[:, 0], land_map.model)
                elif len(inside):
                    percent[inside] = values
    probabilities = percent / percent.sum(1, keepdims=True).clip(1) * (numbers < len(codes))[:, None]
    table = pd.DataFrame(probabilities, columns=[f"{PROBABILITY_PREFIX}{code}" for code in codes])
    return table.assign(map_class=np.array([*codes, UNMAPPED], object)[numbers])
