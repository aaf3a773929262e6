"""What some runs would download, store and take: the dry run of `run` and of `backfill`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.core.access import is_remote
from eo_stats.core.errors import CoverageError
from eo_stats.core.overlay import without_storing
from eo_stats.core.periods import Month
from eo_stats.core.records import fingerprint
from eo_stats.core.traffic import Traffic, meter
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.settings import ImageryTraining
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.scenes import Scene
from eo_stats.earth.tiles import needs
from eo_stats.earth.tiles.compositing import image_folder, is_stored, stored_bands
from eo_stats.earth.tiles.downloads import imagery_traffic, layer_traffic
from eo_stats.earth.tiles.needs import LayerNeed, ModelNeed
from eo_stats.earth.tiles.plan import Plan, add_versions, draft_plan
from eo_stats.earth.tiles.rates import Rates
from eo_stats.earth.tiles.training_areas import squares_anywhere
from eo_stats.earth.tiles.training_plan import training_area
from eo_stats.pipeline.costs import Cost, RunCost, added
from eo_stats.pipeline.product import Product
from eo_stats.publication.vintages import Vintages

# Measured on two cores with the default networks: see docs/performance.md.
_MONTH_SECONDS = 15
_SECONDS_A_GB = 9
_TRAINING_SECONDS = 600
_DEEPFOREST_SECONDS_A_MEGAPIXEL = 8
_TEN_METRES = ("blue", "green", "red", "nir")


def estimate_costs(
    workspace: Workspace, product: Product, rates: Rates, months: Sequence[Month], model: str | None = None
) -> Iterator[RunCost]:
    """Plan each month as its run would, and estimate the rest from samples of its downloads. Nothing is stored.

    Args:
        workspace: Where the settings and the store are.
        product: The one to run.
        rates: Its own.
        months: In the order in which they would run.
        model: The version asked for on the command line, if any.
    """
    with without_storing(workspace) as unstored:
        estimator = _Estimator(workspace, unstored, product, rates, model)
        yield from map(estimator.month, months)


class _Estimator:
    """Remembers what the months so far would have left in the store."""

    def __init__(
        self, workspace: Workspace, unstored: Workspace, product: Product, rates: Rates, asked: str | None
    ) -> None:
        self._workspace = workspace
        self._unstored = unstored
        self._product = product
        self._rates = rates
        self._asked = asked
        self._vintages = Vintages(workspace.store, product.key)
        self._new_model: ModelNeed | None = None
        self._images: set[str] = set()
        self._maps: set[str] = set()
        self._downloads: set[str] = set()

    def month(self, month: Month) -> RunCost:
        try:
            plan, planning = self._planned(month)
            model = self._model(month)
            costs = [planning, *self._imagery(plan)]
            if model.weights and not model.weights.cached:
                costs.append(Cost(f"Weights of {model.weights.repository}", Traffic(2, model.weights.size())))
            if model.training:
                costs += self._training(plan, model, model.training)
        except CoverageError as error:
            return RunCost(month, refusal=str(error))
        if not self._vintages.current(month) or self._asked:
            self._new_model = replace(model, training=None, weights=None)
        for need in needs.product_layers(self._workspace, self._product.key, month):
            costs += self._layer(need, [plan.near])
        costs.append(self._mapping(plan, model))
        scenes = plan.record["months"][0]["scenes"]
        sensors = sorted({scene["sensor"] for scene in scenes})
        return RunCost(month, sensors, len(scenes), costs, trains=model.training is not None)

    def _model(self, month: Month) -> ModelNeed:
        """Return a month's model. Only the first month that needs a new one fetches or trains it."""
        if self._new_model and (self._asked or not self._vintages.current(month)):
            return self._new_model
        return needs.model_need(self._workspace, self._product, month, self._asked)

    def _planned(self, month: Month, area: shapely.Geometry | None = None) -> tuple[Plan, Cost]:
        """Return a plan, and the cost of making it, which is measured since the run makes the same requests."""
        before = meter.total
        plan = draft_plan(self._unstored, self._product.key, month, area)
        searches = meter.total - before
        months = plan.record["months"]
        files = [file for own in months for scene in own["scenes"] for file in Scene.from_record(scene).files]
        remote = {file.href for file in files if is_remote(file.href) and not file.version and not plan.aerial}
        # Files' versions serve only to recognise stored images.
        if any(self._workspace.store.sizes(image_folder(plan, back)) for back in range(len(months))):
            add_versions(plan)
        return plan, Cost("Zones and searches", searches + Traffic(len(remote)))

    def _imagery(self, plan: Plan) -> Iterator[Cost]:
        """Yield the cost of the period's images, then that of the earlier months'."""
        every = list(plan.tiles.values())
        new = self._new_images(plan, every, 0)
        yield self._composites(plan, new, 0, f"Imagery: {len(new):,} of {len(every):,} tiles")
        all_needed = plan.settings.takes_series or plan.averages_months
        # A tile whose own month is stored has had its gaps filled.
        earlier = [
            self._composites(plan, self._new_images(plan, every if all_needed else new, back), back, "")
            for back in range(1, len(plan.record["months"]))
        ]
        if any(cost.disk for cost in earlier):
            yield added("Earlier months" if all_needed else "Earlier months, if clouds leave gaps", earlier)

    def _new_images(self, plan: Plan, tiles: Sequence[Tile], back: int) -> list[Tile]:
        """Return the tiles whose image is neither in the store nor counted already."""
        shown = plan.record["months"][back]["by_tile"]
        begun = self._workspace.store.sizes(image_folder(plan, back))
        new = []
        for tile in tiles:
            key = _tile_key(plan, tile, back)
            done = key in self._images or (tile.name in begun and is_stored(plan, tile, back))
            if tile.name in shown and not done:
                new.append(tile)
            self._images.add(key)
        return new

    def _composites(self, plan: Plan, tiles: Sequence[Tile], back: int, what: str) -> Cost:
        progress.doing(f"Sizing the imagery of {plan.month(back)}")
        decoded = sum(_decoded_bytes(plan, tile, back) for tile in tiles)
        # Lossless compression saves about what the overviews add.
        disk = _pixels(tiles) * len(stored_bands(plan).bands) * (1 if plan.aerial else 2)
        return Cost(what, imagery_traffic(plan, tiles, back), disk, _SECONDS_A_GB * decoded / 1e9)

    def _layer(self, need: LayerNeed, areas: Sequence[shapely.Geometry]) -> Iterator[Cost]:
        """Yield the cost of a layer over some areas in degrees, if any of it must be downloaded."""
        if not need.layer.ign:
            return
        layers = Layers(self._unstored, need.year)
        by_key = {layers.download_key(need.layer, area): area for area in areas}
        new = [area for key, area in by_key.items() if key not in self._downloads]
        self._downloads.update(by_key)
        if new := [area for area in new if not layers.is_stored(need.layer, area)]:
            traffic = layer_traffic(layers, need.layer, new)
            # As GeoParquet, features take under half of their GeoJSON.
            yield Cost(f"Layer {need.setting}", traffic, traffic.size / 2)

    def _training(self, run: Plan, model: ModelNeed, training: ImageryTraining) -> Iterator[Cost]:
        month = needs.training_period(training, run.period)
        areas = []
        if self._rates.area_from_labels and training.area is None:
            # The run fetches all of the territory's labels to choose its training region: too much for a dry run.
            area = squares_anywhere(run.outline, run.grid.resolution, training.seed)
            areas.append(run.near)
        else:
            area = training_area(self._unstored, self._product.key, month.year)
        plan, planning = self._planned(month, area)
        yield added("Training: imagery", [planning, *self._imagery(plan)])
        parts = shapely.get_parts(area) if self._rates.labels_by_part else [area]
        areas += [outline_in(part, plan.grid.crs, LONLAT) for part in parts]
        labels = [
            cost for need in needs.label_layers(self._product.key, training, month) for cost in self._layer(need, areas)
        ]
        if labels:
            yield added("Training: labels", labels)
        usual = self._product.task.architecture(model.architecture)[1].steps
        share = training.steps / usual if training.steps and usual > 1 else 1
        yield Cost(f"Training: {model.architecture}", computing=_TRAINING_SECONDS * share)

    def _mapping(self, plan: Plan, model: ModelNeed) -> Cost:
        """Return the cost of the model's work, on the tiles that no vintage has from the same scenes."""
        published = [month for month in self._vintages.periods() if month <= plan.period]
        vintage = self._vintages.current(max(published)) if published else None
        if vintage and not self._asked:
            earlier = Plan.load(self._workspace, vintage.lineage["plan"])
            self._maps.update(_images_mapped(earlier, model))
        keys = _images_mapped(plan, model)
        new = [tile for key, tile in keys.items() if key not in self._maps]
        self._maps.update(keys)
        rate = self._rates.seconds_per_megapixel
        if model.architecture == "deepforest":
            # It works on pixels of the size that it was trained on.
            rate = (
                _DEEPFOREST_SECONDS_A_MEGAPIXEL
                * (plan.grid.resolution / (model.resolution or plan.grid.resolution)) ** 2
            )
        what = f"Model ({model.architecture}) on {len(new):,} of {len(keys):,} tiles, and tables"
        disk = _pixels(new) * self._rates.bytes_per_pixel
        return Cost(what, disk=disk, computing=_MONTH_SECONDS + rate * _pixels(new) / 1e6)


def _images_mapped(plan: Plan, model: ModelNeed) -> dict[str, Tile]:
    """Return the tile of each image that the model reads, by its `_tile_key`."""
    months = plan.record["months"] if plan.averages_months and model.averages_months else plan.record["months"][:1]
    return {
        _tile_key(plan, tile, back): tile
        for back, month in enumerate(months)
        for tile in plan.tiles.values()
        if not back or tile.name in month["by_tile"]
    }


def _pixels(tiles: Sequence[Tile]) -> int:
    return sum(tile.width * tile.height for tile in tiles)


def _tile_key(plan: Plan, tile: Tile, back: int) -> str:
    """Return a text that two plans share if they make a tile from the same scenes."""
    month = plan.record["months"][back]
    scenes = [month["scenes"][index]["id"] for index in month["by_tile"].get(tile.name, [])]
    return fingerprint([plan.record["grid"], tile.col, tile.row, tile.width, tile.height, scenes])


def _decoded_bytes(plan: Plan, tile: Tile, back: int) -> float:
    if plan.aerial:  # a mosaic reads each pixel once
        return tile.width * tile.height * len(plan.settings.bands)
    tile_outline = outline_in(outline_of(plan.grid.box(tile)), plan.grid.crs, LONLAT)
    scenes = plan.scenes(tile, back)
    shares = shapely.area(shapely.intersection([scene.footprint for scene in scenes], tile_outline)) / tile_outline.area
    return tile.width * tile.height * float(np.dot(shares, [_bytes_a_pixel(plan, scene) for scene in scenes]))


def _bytes_a_pixel(plan: Plan, scene: Scene) -> float:
    """Return what a scene holds under one pixel of the product."""
    if scene.sensor == "sentinel-2":
        return plan.grid.resolution**2 * (
            sum(2 / (100 if band in _TEN_METRES else 400) for band in scene.assets) + 1 / 400
        )
    if scene.sensor == "landsat":
        return plan.grid.resolution**2 * 2 * (len(scene.assets) + 1) / 900
    return len(scene.assets) * 2
