"""What the comparisons of maps and of detectors share."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import outline_of, part
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.placed_sampling import unit_shapes
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import inputs_of, open_imagery
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.pipeline.scoring import Candidate, Scoring, Speed

_TIMED_PIXELS = 1024


class MapScoring(Scoring):
    """Compares models of imagery."""

    def outside_training(self, candidates: Sequence[Candidate], names: pd.Index) -> np.ndarray:
        """Return which of some units lie in the training region of no candidate."""
        shapes = unit_shapes(candidates[0].sample.units.loc[names])
        crs = plan_of(candidates[0]).grid.crs
        regions = [model_of(own).card.training_region(crs).buffer(-0.01) for own in candidates]
        return ~np.any([shapely.intersects(region, shapes) for region in regions], 0)

    def speed(self, candidate: Candidate) -> Speed:
        """Time the model on the middle of the largest tile, reading included."""
        model = model_of(candidate)
        if "layer" in model.metadata:
            return Speed()
        from eo_stats.earth.models.sliding_window import predict_windows

        plan = plan_of(candidate)
        card = model.card
        runner = model.runner
        images = inputs_of(
            plan.store.record(plan.store.output(candidate.merged_key, MergedTiles).metadata["imagery"], Imagery), card
        )
        tile = max(
            plan.tiles.values(), key=lambda tile: outline_of(plan.grid.box(tile)).intersection(plan.outline).area
        )
        width = min(tile.width, _TIMED_PIXELS)
        height = min(tile.height, _TIMED_PIXELS)
        box = part(plan.grid.box(tile), (tile.width - width) // 2, (tile.height - height) // 2, width, height)
        with open_imagery(plan, {tile.name: images[tile.name]}) as image:
            seen = image.suited_to(card, model.metadata["label"])
            for _ in range(2):  # the first pass warms the device up
                start = time.perf_counter()
                windows = predict_windows(runner, seen.read, seen.at(card.resolution, box))
                area = sum(outline_of(window.core).area for window, _ in windows)
        return Speed((time.perf_counter() - start) / area * 1e6 if area else None, runner.device.type)


def plan_of(candidate: Candidate) -> Plan:
    """Return a candidate's run."""
    assert isinstance(candidate.plan, Plan)
    return candidate.plan


def model_of(candidate: Candidate) -> ImageModel:
    """Return a candidate's model."""
    return ImageModel(candidate.model.store, candidate.model.key)
