"""Laying a register, such as the farmers' declared parcels, over the map."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from eo_stats.core.records import Metadata
from eo_stats.earth.geo.grid import Tile
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.land_use.label_layers import layer_inputs, open_labels
from eo_stats.earth.preprocessing.training_labels import layered
from eo_stats.earth.settings import TrainingLabels
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.class_maps import CLASSES, CONFIDENCE, PROBABILITIES
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan

#: The confidence of a declared pixel, in percent. The model's own stops just short of it.
DECLARED = 100


def with_register(
    plan: Plan, model: ImageModel, register: TrainingLabels, reader: Reader, draw: Callable[[Tile], str]
) -> Callable[[Tile], str]:
    """Return what stores a tile's map with the declared class wherever there is one that the model knows."""
    from eo_stats.earth.models.segmentation.inference_maps import Piece, write_map

    store = plan.store
    nomenclature = nomenclature_of(plan)
    labels = cache(
        lambda: open_labels(Layers(plan.workspace, plan.period.year), register, plan.near, reader, nomenclature)
    )
    inputs = {"register": layer_inputs(plan, register), "margin": register.margin}

    def overlaid(tile: Tile) -> str:
        key = draw(tile)

        def build(folder: Path) -> Metadata:
            box = plan.grid.box(tile)
            files = (CLASSES, CONFIDENCE, PROBABILITIES)
            classes, confidence, percent = (
                reader.use(store.href(f"{key}/{name}"), lambda dataset: dataset.read()) for name in files
            )
            values = layered([(labels(), register.margin)], box)
            own = values == np.array(model.card.classes, int)[:, None, None]
            declared = own.any(0)
            confidence[confidence == DECLARED] = DECLARED - 1
            confidence[0, declared] = DECLARED
            classes[0, declared] = values[declared]
            percent[:, declared] = DECLARED * own[:, declared]
            piece = Piece(box, classes[0], confidence[0], percent)
            write_map(iter([piece]), box, model.card, nomenclature, *(folder / name for name in files))
            return store.output(key, Metadata).metadata

        return store.step(f"maps/{tile.name}", {"map": key, "tile": asdict(tile), **inputs}, build, revision=1).key

    return overlaid
