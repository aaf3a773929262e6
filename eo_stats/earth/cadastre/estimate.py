"""The cadastre product's evaluation: from the detected buildings to the parcels to check."""

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.core.records import Metadata
from eo_stats.earth.cadastre.matching import (
    CONSISTENT,
    NO_IMAGERY,
    NOT_SEEN,
    OUTSIDE,
    UNRECORDED,
)
from eo_stats.earth.cadastre.names import with_finding_names
from eo_stats.earth.cadastre.observe import LAYERS, inner_points
from eo_stats.earth.geo.crs import hectares
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.tiles.coverage import zone_coverage
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.earth.tiles.tables_by_zone import label_table, store_results
from eo_stats.estimation.table import MAP_COUNT, TOTAL, counted, figures
from eo_stats.pipeline.records import Observations


def _by_zone(plan: Plan, level: str, features: gpd.GeoDataFrame, by_area: bool) -> np.ndarray:
    """Return the hectares, or else the number, of the features whose middle lies in each zone."""
    sizes = hectares(features.geometry.to_numpy(), plan.grid.crs) if by_area else np.ones(len(features))
    zone = plan.territory.zone_numbers(level, *inner_points(features).T)
    return np.bincount(zone, sizes, len(plan.territory.levels[level]))


def estimate(plan: Plan, buildings_key: str, compared_key: str) -> str:
    """Compute the indicator table, and return its key."""
    metadata = plan.store.output(compared_key, Observations).metadata
    keys = {name: f"{compared_key}/{name}.parquet" for name in LAYERS}
    parcels, checks, buildings, new = (read_features(plan.store, key) for key in keys.values())
    if metadata["since"] is None:
        del keys["new_buildings"]
    # For each indicator, the features of each category.
    kinds = {
        "parcels": {
            kind: parcels[parcels["status"] == kind] for kind in (CONSISTENT, UNRECORDED, NOT_SEEN, NO_IMAGERY)
        },
        "built_area": {TOTAL: buildings}
        | {kind: checks[checks["finding"] == kind] for kind in (UNRECORDED, OUTSIDE, NOT_SEEN)},
        **({"new_built_area": {TOTAL: new}} if metadata["since"] else {}),
    }
    parts = []
    for level, zones in plan.territory.levels.items():
        coverage = zone_coverage(plan, plan.store.output(buildings_key, MergedTiles).metadata["imagery"], level)[
            :, None
        ]
        for indicator, groups in kinds.items():
            by_area = indicator != "parcels"
            values = np.column_stack([_by_zone(plan, level, features, by_area) for features in groups.values()])
            values = np.where((coverage > 0) | (not by_area), values, np.nan)
            columns: Metadata = {"indicator": indicator, "unit": "ha" if by_area else "parcels", "level": level}
            columns |= {"method": "map count", "quality": MAP_COUNT, "map_count": values, "coverage": coverage}
            columns |= {"since": metadata["since"] if indicator == "new_built_area" else ""}
            parts.append(figures(pd.Index(zones["code"]), list(groups), counted(values), **columns))
    return store_results(plan, buildings_key, metadata, label_table(plan, parts, with_finding_names), layers=keys)
