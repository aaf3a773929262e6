"""The holdings that farm the orchards: hiding the figures that would reveal one."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import ConfigError
from eo_stats.core.vectors import require_polygons, text_column
from eo_stats.estimation.table import TERRITORY, TOTAL
from eo_stats.products.orchard_map import BREAKDOWNS, OrchardMap, orchard_settings
from eo_stats.products.plan import Plan
from eo_stats.publication.disclosure import suppress
from eo_stats.sources.layers import Layers
from eo_stats.structures.orchards import CROWNS
from eo_stats.structures.places import Places

# Orchards whose trees cannot be counted weigh as if they had one every this many metres.
_SPACING = 5


def holdings_of(plan: Plan) -> gpd.GeoDataFrame:
    """Return the parcels of `orchards.holdings`, each with its `holding`."""
    layer, layers = orchard_settings(plan).holdings, Layers(plan.workspace, plan.period.year)
    if layer is None:
        raise ConfigError("No layer says where each holding is. Name one in orchards.holdings.")
    parcels = layers.read(layer, outline_in(plan.outline, plan.grid.crs, LONLAT), plan.grid.crs)
    require_polygons(parcels, layers.name(layer))
    return gpd.GeoDataFrame(
        {"holding": text_column(parcels, layer.column, layers.name(layer))}, geometry=parcels.geometry
    )


def _units(found: OrchardMap) -> pd.DataFrame:
    """Return each tree's `orchard`, zones and categories, and its `holding` where it stands on a known one."""
    places, owners = [found.places], [found.owner]
    for number, shape in found.orchards.geometry[found.orchards["canopy"] != CROWNS].items():
        west, south, east, north = shape.bounds
        grid = np.mgrid[west:east:_SPACING, south:north:_SPACING].reshape(2, -1).T
        places.append(np.vstack([grid[shapely.contains_xy(shape, grid)], shape.representative_point().coords]))
        owners.append(np.full(len(places[-1]), number))
    every, orchard, parcels = np.concatenate(places), np.concatenate(owners), holdings_of(found.plan)
    return pd.DataFrame(
        {
            "holding": np.append(parcels["holding"].to_numpy(), "")[Places(every).owners(parcels.geometry.to_numpy())],
            "in orchard": orchard >= 0,
            **found.plan.territory.zone_codes(*every.T),
            **{f"by {name}": found.column(name, orchard, outside) for name, outside in BREAKDOWNS.items()},
        }
    )


def protect(table: pd.DataFrame, found: OrchardMap) -> pd.DataFrame:
    """Return the figures that can be checked, with those hidden that reveal a holding.

    Zones are not broken down, and small areas such as plantings are left out: most would be one holding's.
    """
    units, nesting = _units(found), found.plan.territory.nesting
    totals, planted = table[table["indicator"].isin(["trees", "area", "density"])], units[units["in orchard"]]
    parts = [suppress(suppress(totals, units, nesting), planted, nesting)]
    for name in BREAKDOWNS:
        broken_down = table["indicator"].str.endswith(f"_by_{name.removesuffix('_class')}")
        rows = table[(table["level"] == TERRITORY) & broken_down]
        # A category hides like a zone of the territory.
        level, categories = f"by {name}", rows["category"].unique()
        within = pd.DataFrame({TERRITORY: found.plan.territory.code, level: categories})
        hidden = rows.assign(level=level, territory=rows["category"], category=TOTAL)
        for counted in (units, planted) if len(rows) else ():
            hidden = suppress(hidden, counted[counted[level].isin(categories)], within)
        parts.append(hidden.assign(**rows[["level", "territory", "category"]]))
    return pd.concat(parts).sort_index(ignore_index=True)
