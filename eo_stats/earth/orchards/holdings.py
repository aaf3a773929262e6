"""The holdings that farm the orchards."""

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.core.errors import ConfigError
from eo_stats.core.periods import Month
from eo_stats.core.text import code_key
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in, recognise
from eo_stats.earth.geo.vectors import require_polygons, text_column
from eo_stats.earth.orchards.settings import OrchardSettings
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan


def holdings_in(workspace: Workspace, period: Month, zones: gpd.GeoDataFrame) -> gpd.GeoDataFrame | None:
    """Return the parcels of `orchards.holdings` around some zones, if it is set. A `holding` may be empty."""
    settings = workspace.settings.products.get("orchards")
    layer = settings.holdings if isinstance(settings, OrchardSettings) else None
    if layer is None:
        return None
    layers = Layers(workspace, period.year)
    crs = recognise(zones.crs, "The zones")
    parcels = layers.read(layer, outline_in(zones.geometry.iloc[0], crs, LONLAT), crs)
    require_polygons(parcels, layers.name(layer))
    holding = text_column(parcels, layer.column, layers.name(layer))
    return gpd.GeoDataFrame({"holding": holding}, geometry=parcels.geometry)


def holdings_of(plan: Plan) -> gpd.GeoDataFrame:
    """Return those of a run, which must have some."""
    holdings = holdings_in(plan.workspace, plan.period, plan.territory.zones)
    if holdings is None:
        raise ConfigError("No layer says where each holding is. Name one in orchards.holdings.")
    return holdings


def holding_units(holdings: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """Return the parcels that have a holding, indexed by it. Two spellings of an id must not count as two holdings."""
    parcels = holdings.geometry.set_axis(pd.Index(holdings["holding"].map(code_key)))
    return parcels[parcels.index != ""]


def orchard_units(orchards: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """Return the orchards, indexed by what stands for their holding: their declared parcel, or else themselves."""
    own = [f"orchard {number}" for number in range(len(orchards))]
    return orchards.geometry.set_axis(np.where(orchards["parcel"] != "", orchards["parcel"], own))
