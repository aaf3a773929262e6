"""Training a product's first model from its `training` settings."""

import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT, outline_in, to_crs
from eo_stats.core.grid import blocks, outline_of, polygonal
from eo_stats.core.periods import Month
from eo_stats.core.rasters import Reader
from eo_stats.core.vectors import require_polygons
from eo_stats.models.annotations import of_features
from eo_stats.models.grounds import Ground
from eo_stats.models.images import Image
from eo_stats.models.land_cover_training import LandCoverData
from eo_stats.models.registry import Registry, Version
from eo_stats.models.training import Choices, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.products.imagery import composite_batch, gather, open_imagery
from eo_stats.products.land_cover import nomenclature_of, open_labels
from eo_stats.products.plan import Plan, make_plan
from eo_stats.products.samples import Samples
from eo_stats.sources.layers import Layers

_LARGEST_GROUND = 4096


def train_first(run: Plan, registry: Registry, name: str) -> Version:
    """Composite the training area as the product's own imagery is, and train on it."""
    training, crs = run.settings.training, run.grid.crs
    assert training is not None
    period = Month.parse(training.period)
    layers = Layers(run.workspace, period.year)
    features = layers.read(training.area, outline_in(run.territory.outline, crs, LONLAT), crs)
    require_polygons(features, layers.name(training.area))
    area = polygonal(features.union_all())
    progress.done(f"There is no model '{name}' yet: training one on {area.area / 1e4:,.0f} ha of {period}.")
    plan = make_plan(run.workspace, run.product, period, area)
    tiles = gather(plan, [composite_batch(plan, batch, area) for batch in plan.batches()])
    choices = Choices(training.architecture, training.encoder, training.steps, training.seed)
    near = outline_in(area, crs, LONLAT)
    with (
        open_imagery(plan, {tile: facts["key"] for tile, facts in tiles.items()}) as image,
        Reader(layers.access) as reader,
    ):
        grounds = _grounds(plan, image, area)
        if run.product == "land_use":
            nomenclature = nomenclature_of(run)
            labels = open_labels(layers, training.labels, near, reader, nomenclature)
            data = LandCoverData(grounds, [labels.on] * len(grounds), training.seed, _sampled_places(run))
            return train_land_cover(registry, name, data, image, choices, nomenclature.name)
    trees = of_features(layers.read(training.labels, near, crs), layers.name(training.labels), training.labels.column)
    parcels = []
    for ground in grounds:
        # Outside the area nothing is annotated, so trees there must not be learnt as empty land.
        ground.values[:, ~ground.inside()] = np.nan
        boxes = trees.on("", ground.box)
        centres = ground.box.affine @ tuple((boxes[:, :2] + boxes[:, 2:4]).T / 2)
        parcels.append(Parcel(ground, boxes[shapely.intersects_xy(ground.outline, *centres)]))
    return train_trees(
        registry, name, tree_data(parcels, trees.labels, training.seed), image, choices, plan.grid.resolution
    )


def _grounds(plan: Plan, image: Image, area: shapely.Geometry) -> list[Ground]:
    """Return the imagery under each separate part of the area."""
    grounds = []
    for piece in shapely.get_parts(area):
        for box in blocks(plan.grid.box(plan.grid.cover(piece.bounds)), _LARGEST_GROUND):
            outline = polygonal(piece.intersection(outline_of(box)))
            if outline.area > plan.grid.resolution**2:
                grounds.append(Ground.load(image, box, outline))
    return grounds


def _sampled_places(run: Plan) -> np.ndarray | None:
    """Return the current sample's points in degrees, if there is one."""
    sample = Samples(run.store, run.product).latest()
    if sample is None:
        return None
    return shapely.get_coordinates(to_crs(shapely.points(sample.units[["x", "y"]].to_numpy()), sample.crs, LONLAT))
