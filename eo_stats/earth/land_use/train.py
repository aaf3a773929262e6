"""Training the land-use model from the settings."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.earth.geo.crs import LONLAT, outline_in, to_crs
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.class_codes import recover_base_codes
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.land_use.label_layers import open_labels
from eo_stats.earth.models.preparation import base_card
from eo_stats.earth.models.segmentation.dataset import LandCoverData
from eo_stats.earth.models.segmentation.training import train_land_cover
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.preprocessing.training_labels import Labels, layered
from eo_stats.earth.settings import ImageryTraining, TrainingLabels
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.training_plan import training_regions, unlabelled_regions
from eo_stats.ml.card import Version
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.samples.versions import Samples


def train(
    plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
) -> Version:
    """Train on the labelled area's imagery, without the labels around the sample's points."""
    training = plan.settings.training
    assert training is not None
    layers = Layers(plan.workspace, plan.period.year)
    base = base_card(hyperparameters)
    series = base.dates > 1 if base else (hyperparameters.architecture or "").lower() == "temporal"
    image, regions = training_regions(plan, batches, series=series)
    recover_base_codes(plan.store, hyperparameters.base, nomenclature_of(plan))
    data = _land_cover_data(plan, training, layers, regions, hyperparameters)
    data.unlabelled = [] if series else unlabelled_regions(plan, batches)
    return train_land_cover(registry, name, data, image, hyperparameters, nomenclature_of(plan))


def _land_cover_data(
    run: Plan,
    training: ImageryTraining,
    layers: Layers,
    regions: list[TrainingRegion],
    hyperparameters: Hyperparameters,
) -> LandCoverData:
    nomenclature = nomenclature_of(run)
    with Reader(layers.access) as reader:

        def opened(layer: TrainingLabels, region: TrainingRegion) -> Labels:
            return open_labels(layers, layer, outline_in(region.outline, run.grid.crs, LONLAT), reader, nomenclature)

        # A file is read once. IGN is asked for each region alone, rather than for all that lies between them.
        files = {layer: opened(layer, regions[0]) for layer in training.labels if layer.file}
        labels = []
        read: list[Labels] = []
        for number, region in enumerate(regions, 1):
            progress.doing(f"Reading labels: area {number} of {len(regions)}")
            stack = [(files.get(layer) or opened(layer, region), layer.margin) for layer in training.labels]
            labels.append(partial(layered, stack))
            read += [layer for layer, _ in stack]
        avoid = _sampled_places(run)
        return LandCoverData(
            regions,
            labels,
            hyperparameters.seed,
            avoid,
            base_card(hyperparameters),
            layers=read,
            nomenclature=nomenclature,
        )


def _sampled_places(run: Plan) -> np.ndarray | None:
    """Return the current sample's points in degrees, if there is one."""
    sample = Samples(run.store, run.product).latest()
    if sample is None:
        return None
    return shapely.get_coordinates(to_crs(shapely.points(sample.units[["x", "y"]].to_numpy()), sample.crs, LONLAT))
