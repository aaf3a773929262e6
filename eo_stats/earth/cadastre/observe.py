"""The detected buildings, set against the cadastre and the flight before."""

from datetime import UTC, datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.earth.cadastre.matching import DetectedBuildings, Rules, check_cadastre
from eo_stats.earth.cadastre.predict import OUTLINES, ROOFS, cadastre_settings, merge_buildings, outline_batch
from eo_stats.earth.geo.parcel_ids import identifiers
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.settings import CURRENT_ONLY, Layer
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.coverage import imaged_area
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.previous_flight import earlier_flight
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.pipeline.records import Observations

#: The layers of the GeoPackage.
LAYERS = ("parcels", "checks", "buildings", "new_buildings")


def inner_points(features: gpd.GeoDataFrame) -> np.ndarray:
    """Return a representative point of each feature, as rows of x and y."""
    return shapely.get_coordinates(features.representative_point().to_numpy())


def _inside(plan: Plan, features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    return features[shapely.intersects_xy(plan.outline, inner_points(features))].reset_index(drop=True)


def _survey(plan: Plan, key: str) -> DetectedBuildings:
    seen = imaged_area(plan, plan.store.output(key, MergedTiles).metadata["imagery"])
    buildings, roofs = (read_features(plan.store, f"{key}/{name}") for name in (OUTLINES, ROOFS))
    return DetectedBuildings(buildings, seen, roofs.geometry.to_numpy())


def _warn_of_todays_register(plan: Plan) -> None:
    settings = cadastre_settings(plan)
    todays = any(layer.ign in CURRENT_ONLY for layer in (settings.parcels, settings.buildings))
    if todays and plan.period.year < datetime.now(UTC).year - 1:
        progress.done(
            f"IGN serves only today's cadastre, not that of {plan.period.year}: what was built since counts as not "
            'seen. Give each year its own file, as in "buildings-{year}.gpkg".'
        )


def observe(plan: Plan, buildings_key: str) -> str:
    """Set the detected buildings against the cadastre and the flight before, and return the key of the result."""
    settings = cadastre_settings(plan)
    layers = Layers(plan.workspace, plan.period.year)
    crs = plan.grid.crs
    _warn_of_todays_register(plan)
    earlier = earlier_flight(plan, buildings_key, outline_batch, merge_buildings)

    def register(layer: Layer, kind: str) -> gpd.GeoDataFrame:
        features = layers.cadastre(layer, kind, plan.near, crs)
        # Those just outside explain the buildings that stand astride the boundary.
        near = features.iloc[np.sort(features.sindex.query(plan.outline, "dwithin", distance=50))]
        if _inside(plan, near).empty:
            raise InputError(f"{layers.name(layer)} has nothing in the territory. Check the file and its CRS.")
        return near

    def build(folder: Path) -> Observations:
        listed = register(settings.parcels, "PARCELLE")
        now = _survey(plan, buildings_key)
        parcels = gpd.GeoDataFrame({"parcel": identifiers(listed, "")}, geometry=listed.geometry)
        training_region = ImageModel(
            plan.store, plan.store.output(buildings_key, MergedTiles).metadata["model"]
        ).card.training_region(crs)
        parcels["training_ground"] = shapely.intersects_xy(training_region, inner_points(parcels))
        recorded = register(settings.buildings, "BATIMENT").geometry.to_numpy()
        rules = Rules(settings.max_shift, settings.min_area)
        before = _survey(*earlier) if earlier else None
        found = check_cadastre(now, parcels.reset_index(drop=True), recorded, rules, before)
        for name, features in zip(LAYERS, (found.parcels, found.checks, now.buildings, found.new), strict=True):
            kept = _inside(plan, features)
            if "rank" in kept:
                kept["rank"] = kept["rank"].rank().astype("Int64")
            kept.to_parquet(folder / f"{name}.parquet")
        return {"sample": None, "since": str(earlier[0].period) if earlier else None}

    inputs = {
        "buildings": [buildings_key, earlier and [str(earlier[0].period), earlier[1]]],
        "register": [layers.identity(layer, plan.near) for layer in (settings.parcels, settings.buildings)],
        "rules": [settings.max_shift, settings.min_area],
        "territory": plan.territory.shape,
    }
    return plan.store.step("cadastre", inputs, build, revision=2).key
