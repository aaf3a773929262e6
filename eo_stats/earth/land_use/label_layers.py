"""Layers of classes: training labels, references, registers, and other people's maps."""

import shapely

from eo_stats.core.crosswalks import load_crosswalk
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.records import fingerprint
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.class_codes import require_steady_values
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.preprocessing.training_labels import Labels, RasterLabels, VectorLabels
from eo_stats.earth.settings import LabelLayer, TrainingLabels
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan


def open_labels(
    layers: Layers, layer: LabelLayer, near: shapely.Geometry, reader: Reader, nomenclature: Nomenclature
) -> Labels:
    """Return the labels that a layer of the settings gives."""
    converted = isinstance(layer, TrainingLabels) and layer.crosswalk
    crosswalk = load_crosswalk(layers.workspace.table(converted), nomenclature) if converted else None
    if layers.is_raster(layer):
        if not crosswalk:
            require_steady_values(layers.store, nomenclature, layers.name(layer))
        return RasterLabels(list(layers.files(layer)), reader, nomenclature, layer.crs, crosswalk)
    features = layers.read(layer, near)
    column = layer.column
    if layer.ign and (features.empty or "column" not in layer.model_fields_set):
        column = "code"
    return VectorLabels(features, column, layers.name(layer), nomenclature, crosswalk)


def layer_inputs(plan: Plan, layer: TrainingLabels) -> str:
    """Return a fingerprint of what decides the classes of a layer."""
    crosswalk = layer.crosswalk and load_crosswalk(plan.workspace.table(layer.crosswalk), nomenclature_of(plan)).values
    return fingerprint([Layers(plan.workspace, plan.period.year).content(layer, plan.near), crosswalk])
