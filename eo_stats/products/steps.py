"""The steps of each product, under the names that its DAG calls them by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eo_stats.products import buildings, cadastre, detection, land_cover, land_use, orchards, plot_labels
from eo_stats.products.plan import Plan


@dataclass(frozen=True)
class Steps:
    """What differs between products. Each takes and returns keys of the store."""

    predict: Callable[[Plan, str, str, int], str]
    merge: Callable[[Plan, str, str, Sequence[str]], str]
    observe: Callable[[Plan, str], str]
    estimate: Callable[[Plan, str, str], str]


STEPS = {
    "land_use": Steps(land_cover.segment_batch, land_cover.merge_maps, land_use.observe_sample, land_use.estimate),
    "orchards": Steps(detection.detect_batch, detection.merge_trees, plot_labels.observe_sample, orchards.estimate),
    "cadastre": Steps(buildings.outline_batch, buildings.merge_buildings, cadastre.compare, cadastre.count),
}
