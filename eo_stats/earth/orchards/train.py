"""Training the tree detector from the settings."""

from collections.abc import Sequence

import numpy as np
import shapely

from eo_stats.earth.models.preparation import base_card
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.models.trees.annotations import Annotations, of_features
from eo_stats.earth.models.trees.dataset import AnnotatedImage, tree_data
from eo_stats.earth.models.trees.training import train_trees
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.training_plan import training_regions
from eo_stats.ml.card import Version
from eo_stats.ml.detection.boxes import centres
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry


def train(
    plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
) -> Version:
    """Train on the area in which every tree is annotated."""
    training = plan.settings.training
    assert training is not None
    layers = Layers(plan.workspace, plan.period.year)
    image, regions = training_regions(plan, batches)
    (layer,) = training.labels
    trees = of_features(layers.read(layer, plan.near, plan.grid.crs), layers.name(layer), layer.column)
    parcels = [_parcel(region, trees) for region in regions]
    outside = {"trees outside the training area": trees.count - sum(len(parcel.trees) for parcel in parcels)}
    data = tree_data(parcels, trees.labels, hyperparameters.seed, base_card(hyperparameters), left_out=outside)
    return train_trees(registry, name, data, image, hyperparameters, {"resolution": plan.grid.resolution})


def _parcel(region: TrainingRegion, trees: Annotations) -> AnnotatedImage:
    # Outside the area nothing is annotated, so trees there must not be learnt as empty land.
    region.values[:, ~region.inside()] = np.nan
    boxes = trees.on("", region.box)
    return AnnotatedImage(
        region, boxes[shapely.intersects_xy(region.outline, *(region.box.affine @ tuple(centres(boxes).T)))]
    )
