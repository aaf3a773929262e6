"""Training the building model from the settings."""

from collections.abc import Sequence

import numpy as np
import shapely

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.earth.cadastre.predict import BUILDINGS, footprint_labels
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.models.preparation import base_card
from eo_stats.earth.models.segmentation.dataset import LandCoverData
from eo_stats.earth.models.segmentation.training import train_land_cover
from eo_stats.earth.settings import ImagerySettings, ImageryTraining
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.territory import Territory
from eo_stats.earth.tiles.training_areas import squares_around
from eo_stats.earth.tiles.training_plan import training_regions
from eo_stats.ml.card import Version
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry


def train(
    plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
) -> Version:
    """Train on the recorded footprints."""
    training = plan.settings.training
    assert training is not None
    layers = Layers(plan.workspace, plan.period.year)
    image, regions = training_regions(plan, batches)
    margins = [layer.margin for layer in training.labels]
    labels = footprint_labels(_footprints(layers, training, plan.near, plan.grid.crs), margins)
    data = LandCoverData(regions, [labels] * len(regions), hyperparameters.seed, base=base_card(hyperparameters))
    return train_land_cover(registry, name, data, image, hyperparameters, Nomenclature(BUILDINGS, ()))


def around_footprints(layers: Layers, settings: ImagerySettings, region: Territory) -> shapely.Geometry:
    """Return a training area that holds buildings, which random squares of the countryside would not."""
    assert settings.training is not None
    near = outline_in(region.outline, region.crs, LONLAT)
    footprints = np.concatenate(_footprints(layers, settings.training, near, region.crs))
    return squares_around(footprints, region.outline, settings.resolution, settings.training.seed)


def _footprints(layers: Layers, training: ImageryTraining, near: shapely.Geometry, crs: str) -> list[np.ndarray]:
    return [layers.cadastre(layer, "BATIMENT", near, crs).geometry.to_numpy() for layer in training.labels]
