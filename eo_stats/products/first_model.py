"""Training a product's first model from its `training` settings."""

from functools import partial

import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT, outline_in, to_crs
from eo_stats.core.grid import blocks, outline_of, polygonal
from eo_stats.core.periods import Month
from eo_stats.core.rasters import Reader
from eo_stats.core.settings import Training, TrainingLabels
from eo_stats.core.vectors import require_polygons
from eo_stats.models.annotations import Annotations, of_features
from eo_stats.models.detections import centres
from eo_stats.models.grounds import Ground
from eo_stats.models.images import Image
from eo_stats.models.land_cover_training import LandCoverData
from eo_stats.models.registry import Registry, Version
from eo_stats.models.training import Choices, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.preprocessing.labels import Labels, layered
from eo_stats.products.imagery import composite_batch, gather, open_imagery
from eo_stats.products.land_cover import nomenclature_of, open_labels
from eo_stats.products.plan import Plan, make_plan
from eo_stats.products.samples import Samples
from eo_stats.sources.layers import Layers

_LARGEST_GROUND = 4096
# Without a training area, this many squares of this many pixels are drawn, in and around the territory.
_SQUARES, _SQUARE_PIXELS, _AROUND_PIXELS = 60, 128, 500
# The map is no help to the estimate on its own training ground, so little of that may lie in the territory.
_MOST_INSIDE = 0.05


def train_first(run: Plan, registry: Registry, name: str) -> Version:
    """Composite the training area as the product's own imagery is, and train on it."""
    training, crs = run.settings.training, run.grid.crs
    assert training is not None
    period = Month.parse(training.period) if training.period else run.period
    layers = Layers(run.workspace, period.year)
    if training.area is None:
        area = random_squares(run.territory.outline, run.grid.resolution, training.seed)
    else:
        features = layers.read(training.area, outline_in(run.territory.outline, crs, LONLAT), crs)
        require_polygons(features, layers.name(training.area))
        area = polygonal(features.union_all())
    progress.done(f"There is no model '{name}' yet: training one on {area.area / 1e4:,.0f} ha of {period}.")
    plan = make_plan(run.workspace, run.product, period, area)
    tiles = gather(plan, [composite_batch(plan, batch, area) for batch in plan.batches()])
    choices = Choices(training.architecture, training.encoder, training.steps, training.seed)
    with open_imagery(plan, {tile: facts["key"] for tile, facts in tiles.items()}) as image:
        grounds = _grounds(plan, image, area)
    if run.product == "land_use":
        data = _land_cover_data(run, training, layers, grounds)
        return train_land_cover(registry, name, data, image, choices, nomenclature_of(run).name)
    (layer,) = training.labels
    trees = of_features(layers.read(layer, outline_in(area, crs, LONLAT), crs), layers.name(layer), layer.column)
    parcels = [_parcel(ground, trees) for ground in grounds]
    return train_trees(
        registry, name, tree_data(parcels, trees.labels, training.seed), image, choices, plan.grid.resolution
    )


def random_squares(outline: shapely.Geometry, resolution: float, seed: int) -> shapely.Geometry:
    """Return training ground drawn at random in and around a territory."""
    side, reach = _SQUARE_PIXELS * resolution, outline.simplify(10 * resolution).buffer(_AROUND_PIXELS * resolution)
    west, south, east, north = (int(bound // side) for bound in reach.bounds)
    cols, rows = (axis.ravel() for axis in np.meshgrid(np.arange(west, east + 1), np.arange(south, north + 1)))
    near = np.flatnonzero(shapely.contains_xy(reach, (cols + 0.5) * side, (rows + 0.5) * side))
    drawn = np.random.default_rng(seed).permutation(near)[: 20 * _SQUARES]
    squares = shapely.box(cols[drawn] * side, rows[drawn] * side, (cols[drawn] + 1) * side, (rows[drawn] + 1) * side)
    shapely.prepare(outline)
    # A square astride the boundary would leave a sliver inside, too small to sample.
    inside, outside = shapely.contains(outline, squares), ~shapely.intersects(outline, squares)
    allowed = outside | (inside & (np.cumsum(inside) * side**2 <= _MOST_INSIDE * outline.area))
    return shapely.union_all(squares[allowed][:_SQUARES])


def _land_cover_data(run: Plan, training: Training, layers: Layers, grounds: list[Ground]) -> LandCoverData:
    nomenclature = nomenclature_of(run)
    with Reader(layers.access) as reader:

        def opened(layer: TrainingLabels, ground: Ground) -> Labels:
            return open_labels(layers, layer, outline_in(ground.outline, run.grid.crs, LONLAT), reader, nomenclature)

        # A file is read once. IGN is asked for each ground alone, rather than for all that lies between them.
        files = {layer: opened(layer, grounds[0]) for layer in training.labels if layer.file}
        labels = []
        for number, ground in enumerate(grounds, 1):
            progress.doing(f"Reading labels: area {number} of {len(grounds)}")
            stack = [(files.get(layer) or opened(layer, ground), layer.margin) for layer in training.labels]
            labels.append(partial(layered, stack))
        return LandCoverData(grounds, labels, training.seed, _sampled_places(run))


def _parcel(ground: Ground, trees: Annotations) -> Parcel:
    # Outside the area nothing is annotated, so trees there must not be learnt as empty land.
    ground.values[:, ~ground.inside()] = np.nan
    boxes = trees.on("", ground.box)
    return Parcel(ground, boxes[shapely.intersects_xy(ground.outline, *(ground.box.affine @ tuple(centres(boxes).T)))])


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
