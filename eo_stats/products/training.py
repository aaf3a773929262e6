"""Training a product's model from its `training` settings."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT, outline_in, to_crs
from eo_stats.core.errors import ConfigError
from eo_stats.core.grid import blocks, outline_of, polygonal
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.rasters import Reader
from eo_stats.core.settings import Training, TrainingLabels
from eo_stats.core.store import Facts
from eo_stats.core.vectors import require_polygons
from eo_stats.core.workspace import Workspace
from eo_stats.models.annotations import Annotations, of_features
from eo_stats.models.card import Version
from eo_stats.models.detections import centres
from eo_stats.models.grounds import Ground
from eo_stats.models.images import Image
from eo_stats.models.land_cover_data import LandCoverData
from eo_stats.models.registry import CHAMPION, Registry, name_in
from eo_stats.models.training import Choices, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.preprocessing.labels import Labels, layered
from eo_stats.products import territory
from eo_stats.products.buildings import BUILDINGS, footprint_labels
from eo_stats.products.champion import TASKS
from eo_stats.products.class_codes import recover_base_codes
from eo_stats.products.imagery import composite_batch, gather, model_inputs, open_imagery
from eo_stats.products.land_cover import nomenclature_of, open_labels
from eo_stats.products.plan import Plan, make_plan
from eo_stats.products.samples import Samples
from eo_stats.products.training_areas import random_squares, squares_around
from eo_stats.sources.layers import Layers

_LARGEST_GROUND = 4096


def plan_training(workspace: Workspace, product: str, asked: Month | None, default: Month | None = None) -> Plan:
    """Return the plan of a training's imagery: of the month asked for, else of `training.period`, else of `default`."""
    settings = workspace.product(product)
    training = settings.training
    if training is None:
        raise ConfigError(f"There is no [{product}.training] table. Add one that names the labels to learn from.")
    period = asked or (Month.parse(training.period) if training.period else default)
    if period is None:
        raise ConfigError(f"This training has no month. Give a period, or set {product}.training.period.")
    return make_plan(workspace, product, period, training_area(workspace, product, period.year))


def training_area(workspace: Workspace, product: str, year: int) -> shapely.Geometry:
    """Return the ground that a product's training learns from, in the territory's CRS."""
    settings = workspace.product(product)
    training = settings.training
    assert training is not None
    ground = territory.prepare(workspace, product, year)
    layers = Layers(workspace, year)
    near = outline_in(ground.outline, ground.crs, LONLAT)
    if training.area is not None:
        features = layers.read(training.area, near, ground.crs)
        require_polygons(features, layers.name(training.area))
        return polygonal(features.union_all())
    if product == "cadastre":
        footprints = np.concatenate(_footprints(layers, training, near, ground.crs))
        return squares_around(footprints, ground.outline, settings.resolution, training.seed)
    return random_squares(ground.outline, settings.resolution, training.seed)


def train_first(run: Plan, registry: Registry) -> Version:
    """Composite the training area as the product's own imagery is, and train on it."""
    plan = plan_training(run.workspace, run.product, None, run.period)
    progress.done(
        f"There is no model '{run.settings.model}' yet: training one on {plan.outline.area / 1e4:,.0f} ha of "
        f"{plan.period}."
    )
    return train_product(plan, registry, [composite_batch(plan, batch) for batch in plan.batches()], {})


def train_product(plan: Plan, registry: Registry, batch_keys: Sequence[str], asked: Facts) -> Version:
    """Train on a plan's imagery. `asked` may give a `name`, a `base`, and other choices than the settings'."""
    training, asked = plan.settings.training, {key: value for key, value in asked.items() if value is not None}
    assert training is not None
    name = asked.pop("name", None) or name_in(plan.settings.model)
    # A fine-tuning has its base's network, and its own length.
    usual = {"seed"} if "base" in asked else {"seed", "encoder", "architecture", "steps"}
    choices = Choices.checked(registry, name, TASKS[plan.product], **(training.model_dump(include=usual) | asked))
    _keep_champion(registry, name)
    layers, crs = Layers(plan.workspace, plan.period.year), plan.grid.crs
    with open_imagery(plan, model_inputs(gather(plan, batch_keys))) as image:
        grounds = _grounds(plan, image)
    near = outline_in(plan.outline, crs, LONLAT)
    if plan.product == "land_use":
        recover_base_codes(plan.store, choices.base, nomenclature_of(plan))
        data = _land_cover_data(plan, training, layers, grounds, choices)
        return train_land_cover(registry, name, data, image, choices, nomenclature_of(plan))
    if plan.product == "cadastre":
        margins = [layer.margin for layer in training.labels]
        labels = footprint_labels(_footprints(layers, training, near, crs), margins)
        data = LandCoverData(grounds, [labels] * len(grounds), choices.seed, base=choices.base_card)
        return train_land_cover(registry, name, data, image, choices, Nomenclature(BUILDINGS, ()))
    (layer,) = training.labels
    trees = of_features(layers.read(layer, near, crs), layers.name(layer), layer.column)
    parcels = [_parcel(ground, trees) for ground in grounds]
    outside = {"trees outside the training area": trees.count - sum(len(parcel.trees) for parcel in parcels)}
    learnt = tree_data(parcels, trees.labels, choices.seed, choices.base_card, left_out=outside)
    return train_trees(registry, name, learnt, image, choices, {"resolution": plan.grid.resolution})


def _keep_champion(registry: Registry, name: str) -> None:
    """A name without a champion means its newest version, which the one being trained must not replace."""
    if current := registry.find(name):
        registry.set_alias(current, CHAMPION)


def _footprints(layers: Layers, training: Training, near: shapely.Geometry, crs: str) -> list[np.ndarray]:
    return [layers.cadastre(layer, "BATIMENT", near, crs).geometry.to_numpy() for layer in training.labels]


def _land_cover_data(
    run: Plan, training: Training, layers: Layers, grounds: list[Ground], choices: Choices
) -> LandCoverData:
    nomenclature = nomenclature_of(run)
    with Reader(layers.access) as reader:

        def opened(layer: TrainingLabels, ground: Ground) -> Labels:
            return open_labels(layers, layer, outline_in(ground.outline, run.grid.crs, LONLAT), reader, nomenclature)

        # A file is read once. IGN is asked for each ground alone, rather than for all that lies between them.
        files = {layer: opened(layer, grounds[0]) for layer in training.labels if layer.file}
        labels = []
        read: list[Labels] = []
        for number, ground in enumerate(grounds, 1):
            progress.doing(f"Reading labels: area {number} of {len(grounds)}")
            stack = [(files.get(layer) or opened(layer, ground), layer.margin) for layer in training.labels]
            labels.append(partial(layered, stack))
            read += [layer for layer, _ in stack]
        avoid = _sampled_places(run)
        return LandCoverData(
            grounds, labels, choices.seed, avoid, choices.base_card, layers=read, nomenclature=nomenclature
        )


def _parcel(ground: Ground, trees: Annotations) -> Parcel:
    # Outside the area nothing is annotated, so trees there must not be learnt as empty land.
    ground.values[:, ~ground.inside()] = np.nan
    boxes = trees.on("", ground.box)
    return Parcel(ground, boxes[shapely.intersects_xy(ground.outline, *(ground.box.affine @ tuple(centres(boxes).T)))])


def _grounds(plan: Plan, image: Image) -> list[Ground]:
    """Return the imagery under each separate part of the area."""
    grounds = []
    for piece in shapely.get_parts(plan.outline):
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
