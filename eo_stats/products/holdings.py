"""The holdings that farm the orchards."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import ConfigError
from eo_stats.core.names import code_key
from eo_stats.core.settings import Holdings
from eo_stats.core.vectors import require_polygons, text_column
from eo_stats.products.orchard_map import orchard_settings
from eo_stats.products.plan import Plan
from eo_stats.sources.layers import Layers


def read_holdings(layers: Layers, layer: Holdings, outline: shapely.Geometry, crs: str) -> gpd.GeoDataFrame:
    """Return the parcels of a layer around a territory, each with its `holding`, which is empty if it has none."""
    parcels = layers.read(layer, outline_in(outline, crs, LONLAT), crs)
    require_polygons(parcels, layers.name(layer))
    return gpd.GeoDataFrame(
        {"holding": text_column(parcels, layer.column, layers.name(layer))}, geometry=parcels.geometry
    )


def holdings_of(plan: Plan) -> gpd.GeoDataFrame:
    """Return the parcels of `orchards.holdings`, which must be set."""
    layer = orchard_settings(plan).holdings
    if layer is None:
        raise ConfigError("No layer says where each holding is. Name one in orchards.holdings.")
    return read_holdings(Layers(plan.workspace, plan.period.year), layer, plan.outline, plan.grid.crs)


def optional_holdings(plan: Plan) -> gpd.GeoDataFrame | None:
    """Return those parcels, or None for a run that has no such layer."""
    return holdings_of(plan) if getattr(plan.settings, "holdings", None) else None


def features_digest(features: gpd.GeoDataFrame) -> str:
    """Return what changes when some features do."""
    return str(pd.util.hash_pandas_object(features.to_wkb()).sum())


def holding_units(holdings: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """Return the parcels that have a holding, indexed by it. Two spellings of an id must not count as two holdings."""
    parcels = holdings.geometry.set_axis(pd.Index(holdings["holding"].map(code_key)))
    return parcels[parcels.index != ""]


def orchard_units(orchards: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """Return the orchards, indexed by what stands for their holding: their declared parcel, or else themselves."""
    own = [f"orchard {number}" for number in range(len(orchards))]
    return orchards.geometry.set_axis(np.where(orchards["parcel"] != "", orchards["parcel"], own))
