"""The cadastre product's evaluation: from the detected buildings to the parcels to check."""

from datetime import UTC, datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.crs import hectares
from eo_stats.core.errors import InputError
from eo_stats.core.frames import read_features
from eo_stats.core.settings import CURRENT_ONLY, Layer
from eo_stats.core.store import Facts
from eo_stats.estimation.table import MAP_COUNT, TOTAL, counted, figures
from eo_stats.products.buildings import OUTLINES, ROOFS, cadastre_settings, merge_buildings, outline_batch
from eo_stats.products.champion import Model
from eo_stats.products.coverage import seen_ground, zone_coverage
from eo_stats.products.flights import earlier_flight
from eo_stats.products.plan import Plan
from eo_stats.products.results import label_table, store_results
from eo_stats.sources.layers import Layers
from eo_stats.structures.buildings import (
    CONSISTENT,
    NO_IMAGERY,
    NOT_SEEN,
    OUTSIDE,
    UNRECORDED,
    Rules,
    Survey,
    check_cadastre,
)
from eo_stats.structures.parcels import identifiers

#: The layers of the GeoPackage.
LAYERS = ("parcels", "checks", "buildings", "new_buildings")


def _middles(features: gpd.GeoDataFrame) -> np.ndarray:
    return shapely.get_coordinates(features.representative_point().to_numpy())


def _inside(plan: Plan, features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    return features[shapely.intersects_xy(plan.outline, _middles(features))].reset_index(drop=True)


def _survey(plan: Plan, key: str) -> Survey:
    seen = seen_ground(plan, plan.store.output(key).facts["imagery"])
    buildings, roofs = (read_features(plan.store, f"{key}/{name}") for name in (OUTLINES, ROOFS))
    return Survey(buildings, seen, roofs.geometry.to_numpy())


def _warn_of_todays_register(plan: Plan) -> None:
    settings = cadastre_settings(plan)
    todays = any(layer.ign in CURRENT_ONLY for layer in (settings.parcels, settings.buildings))
    if todays and plan.period.year < datetime.now(UTC).year - 1:
        progress.done(
            f"IGN serves only today's cadastre, not that of {plan.period.year}: what was built since counts as not "
            'seen. Give each year its own file, as in "buildings-{year}.gpkg".'
        )


def compare(plan: Plan, buildings_key: str) -> str:
    """Set the detected buildings against the cadastre and the flight before, and return the key of the result."""
    settings, layers, crs = cadastre_settings(plan), Layers(plan.workspace, plan.period.year), plan.grid.crs
    _warn_of_todays_register(plan)
    earlier = earlier_flight(plan, buildings_key, outline_batch, merge_buildings)

    def register(layer: Layer, kind: str) -> gpd.GeoDataFrame:
        features = layers.cadastre(layer, kind, plan.near, crs)
        # Those just outside explain the buildings that stand astride the boundary.
        near = features.iloc[np.sort(features.sindex.query(plan.outline, "dwithin", distance=50))]
        if _inside(plan, near).empty:
            raise InputError(f"{layers.name(layer)} has nothing in the territory. Check the file and its CRS.")
        return near

    def build(folder: Path) -> Facts:
        listed, now = register(settings.parcels, "PARCELLE"), _survey(plan, buildings_key)
        parcels = gpd.GeoDataFrame({"parcel": identifiers(listed, "")}, geometry=listed.geometry)
        learnt = Model(plan.store, plan.store.output(buildings_key).facts["model"]).card.ground(crs)
        parcels["training_ground"] = shapely.intersects_xy(learnt, _middles(parcels))
        recorded = register(settings.buildings, "BATIMENT").geometry.to_numpy()
        rules = Rules(settings.max_shift, settings.min_area)
        before = _survey(*earlier) if earlier else None
        found = check_cadastre(now, parcels.reset_index(drop=True), recorded, rules, before)
        for name, features in zip(LAYERS, (found.parcels, found.checks, now.buildings, found.new), strict=True):
            kept = _inside(plan, features)
            if "rank" in kept:
                kept["rank"] = kept["rank"].rank().astype("Int64")
            kept.to_parquet(folder / f"{name}.parquet")
        return {"sample": None, "since": earlier and str(earlier[0].period)}

    inputs = {
        "buildings": [buildings_key, earlier and [str(earlier[0].period), earlier[1]]],
        "register": [layers.identity(layer, plan.near) for layer in (settings.parcels, settings.buildings)],
        "rules": [settings.max_shift, settings.min_area],
        "territory": plan.territory.shape,
    }
    return plan.store.step("cadastre", inputs, build, revision=2).key


def _by_zone(plan: Plan, level: str, features: gpd.GeoDataFrame, by_area: bool) -> np.ndarray:
    """Return the hectares, or else the number, of the features whose middle lies in each zone."""
    sizes = hectares(features.geometry.to_numpy(), plan.grid.crs) if by_area else np.ones(len(features))
    zone = plan.territory.zone_numbers(level, *_middles(features).T)
    return np.bincount(zone, sizes, len(plan.territory.levels[level]))


def count(plan: Plan, buildings_key: str, compared_key: str) -> str:
    """Compute the indicator table, and return its key."""
    facts, keys = plan.store.output(compared_key).facts, {name: f"{compared_key}/{name}.parquet" for name in LAYERS}
    parcels, checks, buildings, new = (read_features(plan.store, key) for key in keys.values())
    if facts["since"] is None:
        del keys["new_buildings"]
    # For each indicator, the features of each category.
    kinds = {
        "parcels": {
            kind: parcels[parcels["status"] == kind] for kind in (CONSISTENT, UNRECORDED, NOT_SEEN, NO_IMAGERY)
        },
        "built_area": {TOTAL: buildings}
        | {kind: checks[checks["finding"] == kind] for kind in (UNRECORDED, OUTSIDE, NOT_SEEN)},
        **({"new_built_area": {TOTAL: new}} if facts["since"] else {}),
    }
    parts = []
    for level, zones in plan.territory.levels.items():
        coverage = zone_coverage(plan, plan.store.output(buildings_key).facts["imagery"], level)[:, None]
        for indicator, groups in kinds.items():
            by_area = indicator != "parcels"
            values = np.column_stack([_by_zone(plan, level, features, by_area) for features in groups.values()])
            values = np.where((coverage > 0) | (not by_area), values, np.nan)
            columns: Facts = {"indicator": indicator, "unit": "ha" if by_area else "parcels", "level": level}
            columns |= {"method": "map count", "quality": MAP_COUNT, "map_count": values, "coverage": coverage}
            columns |= {"since": facts["since"] if indicator == "new_built_area" else ""}
            parts.append(figures(pd.Index(zones["code"]), list(groups), counted(values), **columns))
    return store_results(plan, buildings_key, facts, label_table(plan, parts, None), None, layers=keys)
