"""Which part of the territory the imagery shows."""

from pathlib import Path

import numpy as np
import shapely
from rasterio.features import shapes

from eo_stats.earth.geo.grid import polygonal
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import read_overview
from eo_stats.earth.tiles.records import Imagery
from eo_stats.estimation.table import TERRITORY


def imaged_area(plan: Plan, imagery_key: str) -> shapely.Geometry:
    """Return the part of the territory that the imagery shows, to within a few pixels."""
    imagery = plan.store.record(imagery_key, Imagery)
    gaps = []
    for name, key in imagery["tiles"].items() if imagery["coverage"] < 1 else ():
        box, (values,) = read_overview(plan, name, key, 8, [1])
        found = shapes(np.zeros_like(values), values == 0, transform=box.affine)
        gaps += [shapely.geometry.shape(shape) for shape, _ in found]
    return polygonal(plan.territory.outline.difference(shapely.union_all(shapely.make_valid(gaps))))


def zone_coverage(plan: Plan, imagery_key: str, level: str) -> np.ndarray:
    """Return the share of each zone that the imagery shows, from each tile's overviews."""
    zones = plan.territory.levels[level]
    imagery = plan.store.record(imagery_key, Imagery)
    if imagery["coverage"] == 1 or level == TERRITORY:
        return np.full(len(zones), imagery["coverage"])

    def build(_: Path) -> dict[str, list[float]]:
        seen = np.zeros(len(zones))
        wanted = np.zeros(len(zones))
        for name, key in imagery["tiles"].items():
            box, values = read_overview(plan, name, key, 8, [1])
            inside = plan.territory.inside(box)
            zone = plan.territory.zone_raster(level, box, inside)[inside]
            seen += np.bincount(zone, values[0][inside] != 0, len(zones))
            wanted += np.bincount(zone, minlength=len(zones))
        return {"coverage": np.where(wanted > 0, seen / wanted.clip(1), imagery["coverage"]).round(4).tolist()}

    inputs = {"tiles": imagery["tiles"], "territory": plan.territory.key, "level": level}
    return np.array(plan.store.step("coverage", inputs, build, revision=1).metadata["coverage"])
