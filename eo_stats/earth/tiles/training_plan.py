"""The area that a product of imagery trains on, and its imagery."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import shapely

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import blocks, outline_of, polygonal
from eo_stats.earth.geo.vectors import require_polygons
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.settings import ImagerySettings, imagery_settings
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles import territory
from eo_stats.earth.tiles.compositing import by_month, gather
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import as_series, model_inputs, open_imagery
from eo_stats.earth.tiles.records import TileImage
from eo_stats.earth.tiles.territory import Territory
from eo_stats.earth.tiles.training_areas import random_squares

_LARGEST_REGION = 4096
AreaChooser = Callable[[Layers, ImagerySettings, Territory], shapely.Geometry]


def training_area(workspace: Workspace, product: str, year: int, choose: AreaChooser | None = None) -> shapely.Geometry:
    """Return the area to train on, in the territory's CRS: that of the settings, else one chosen, else a random one."""
    settings = imagery_settings(workspace, product)
    training = settings.training
    assert training is not None
    region = territory.prepare(workspace, product, year)
    layers = Layers(workspace, year)
    near = outline_in(region.outline, region.crs, LONLAT)
    if training.area is not None:
        features = layers.read(training.area, near, region.crs)
        require_polygons(features, layers.name(training.area))
        return polygonal(features.union_all())
    if choose:
        return choose(layers, settings, region)
    return random_squares(region.outline, settings.resolution, training.seed)


def training_regions(plan: Plan, batches: Sequence[str], *, series: bool = False) -> tuple[Image, list[TrainingRegion]]:
    """Return a training's imagery, for its bands and its resolution, and its pixels under each labelled part.

    With `series`, the plan's months are stacked, for a network that takes them all at once.
    """
    tiles = gather(plan, batches, TileImage)
    if series and (stacked := as_series(by_month(tiles))):
        with open_imagery(plan, stacked) as image:
            return image, _regions(plan, image, _labelled(plan))
    return _with_months(plan, tiles, _labelled(plan))


def unlabelled_regions(plan: Plan, batches: Sequence[str]) -> list[TrainingRegion]:
    """Return the pixels that serve for self-training alone, where several months show them."""
    if "labelled" not in plan.record:
        return []
    rest = polygonal(plan.outline.difference(_labelled(plan)))
    regions = _with_months(plan, gather(plan, batches, TileImage), rest)[1]
    return [region for region in regions if len(region.months) > 1]


def _labelled(plan: Plan) -> shapely.Geometry:
    return shapely.from_wkb(plan.record["labelled"]) if "labelled" in plan.record else plan.outline


def _with_months(plan: Plan, tiles: dict[str, TileImage], area: shapely.Geometry) -> tuple[Image, list[TrainingRegion]]:
    with open_imagery(plan, model_inputs(tiles)) as image:
        regions = _regions(plan, image, area)
    months: list[dict[int, np.ndarray]] = [{} for _ in regions]
    for month, keys in sorted(by_month(tiles).items()):
        with open_imagery(plan, keys) as monthly:
            for region, own in zip(regions, months, strict=True):
                values = TrainingRegion.load(monthly, region.box).values
                if not np.isnan(values[0]).all():
                    own[Month.parse(month).month] = values
    return image, [replace(region, months=own) for region, own in zip(regions, months, strict=True)]


def _regions(plan: Plan, image: Image, area: shapely.Geometry) -> list[TrainingRegion]:
    """Return the imagery under each separate part of an area."""
    regions = []
    for piece in shapely.get_parts(area):
        for box in blocks(plan.grid.box(plan.grid.cover(piece.bounds)), _LARGEST_REGION):
            outline = polygonal(piece.intersection(outline_of(box)))
            if outline.area > plan.grid.resolution**2:
                regions.append(TrainingRegion.load(image, box, outline))
    return regions
