"""What a backfill would read, and how long it would take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import CoverageError
from eo_stats.core.grid import outline_of
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.products.plan import Plan, draft_plan
from eo_stats.publication.vintages import Vintages
from eo_stats.sources.scenes import Scene

# Measured on two cores with the default networks: see docs/performance.md. Downloading is not in them.
_MONTH_SECONDS, _SECONDS_A_GB = 15, 9
_SECONDS_A_MEGAPIXEL = {"land_use": 1.6, "orchards": 0.4, "cadastre": 1.3}
_TEN_METRES = ("blue", "green", "red", "nir")


@dataclass(frozen=True)
class Forecast:
    """One month of a backfill.

    Attributes:
        month: Which.
        sensors: Those of its scenes.
        scenes: Their number.
        size: The bytes of pixels to read, before compression, apart from those of earlier months and vintages.
        seconds: The time to expect.
    """

    month: Month
    sensors: list[str]
    scenes: int = 0
    size: float = 0
    seconds: float = 0


def forecast(workspace: Workspace, product: str, months: Sequence[Month]) -> Iterator[Forecast]:
    """Search each month's imagery. No pixel is read, and nothing but the zones is stored."""
    vintages, stored = Vintages(workspace.store, product), set()
    for month in months:
        try:
            plan = draft_plan(workspace, product, month, earlier=False)
        except CoverageError:
            yield Forecast(month, [])
            continue
        if vintage := vintages.current(month):
            stored |= set(_inputs(Plan.load(workspace, vintage.lineage["plan"])))
        inputs = _inputs(plan)
        new = [plan.tiles[name] for name, ids in inputs if (name, ids) not in stored]
        stored |= set(inputs)
        size = 0.0
        for tile in new:
            ground, scenes = outline_in(outline_of(plan.grid.box(tile)), plan.grid.crs, LONLAT), plan.scenes(tile)
            shares = shapely.area(shapely.intersection([scene.footprint for scene in scenes], ground)) / ground.area
            size += tile.width * tile.height * float(np.dot(shares, [_bytes_a_pixel(plan, scene) for scene in scenes]))
        megapixels, found = sum(tile.width * tile.height for tile in new) / 1e6, plan.record["months"][0]["scenes"]
        seconds = _MONTH_SECONDS + _SECONDS_A_GB * size / 1e9 + _SECONDS_A_MEGAPIXEL[product] * megapixels
        yield Forecast(month, sorted({scene["sensor"] for scene in found}), len(found), size, seconds)


def _inputs(plan: Plan) -> list[tuple[str, tuple[str, ...]]]:
    month = plan.record["months"][0]
    return [(name, tuple(month["scenes"][index]["id"] for index in own)) for name, own in month["by_tile"].items()]


def _bytes_a_pixel(plan: Plan, scene: Scene) -> float:
    """Return what a scene holds under one pixel of the product."""
    if scene.sensor == "sentinel-2":
        return plan.grid.resolution**2 * (
            sum(2 / (100 if band in _TEN_METRES else 400) for band in scene.assets) + 1 / 400
        )
    if scene.sensor == "landsat":
        return plan.grid.resolution**2 * 2 * (len(scene.assets) + 1) / 900
    return len(scene.assets) * (1 if plan.aerial else 2)
