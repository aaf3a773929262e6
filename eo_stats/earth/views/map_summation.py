"""Adding up territories that have outlines."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core.errors import InputError
from eo_stats.core.local_files import scratch
from eo_stats.earth.geo.crs import LONLAT
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.summation import Summation
from eo_stats.publication.vintages import ZONES, Vintage
from eo_stats.publication.wording import PART

# Two sources never draw a border alike. Under this share of the smaller territory, an overlap is only that.
_SLIVER = 0.001


class MapSummation(Summation):
    """The territories must not overlap, and a zone that lies across a border is made whole."""

    def zones(self, vintage: Vintage, levels: Sequence[str]) -> gpd.GeoDataFrame:
        """Also give their areas and outlines."""
        with scratch() as local:
            (local / ZONES).write_bytes(vintage.store.read_bytes(f"{vintage.key}/{ZONES}"))
            layers = [
                gpd.read_file(local / ZONES, layer=level, columns=["code", "name", "area_ha"]).assign(level=level)
                for level in (TERRITORY, *levels)
            ]
        return pd.concat(layers, ignore_index=True)

    def stacked(self, zones: Sequence[pd.DataFrame], names: Sequence[str]) -> gpd.GeoDataFrame:
        """Put them in degrees if their CRSs differ, as those overseas do."""
        if any(own.crs != zones[0].crs for own in zones):
            zones = [own.to_crs(LONLAT) for own in zones]
        stacked = pd.concat(zones, ignore_index=True)
        wholes = stacked[stacked["level"] == TERRITORY]
        shapes = shapely.make_valid(wholes.geometry.to_numpy())
        pairs = shapely.STRtree(shapes).query(shapes, "intersects")
        first, second = pairs[:, pairs[0] < pairs[1]]
        shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
        shares = shared / np.minimum(shapely.area(shapes[first]), shapely.area(shapes[second]))
        if len(shares) and shares.max() > _SLIVER:
            worst = shares.argmax()
            hectares = shares[worst] * wholes["area_ha"].iloc[[first[worst], second[worst]]].min()
            raise InputError(
                f"The territories of {names[first[worst]]} and {names[second[worst]]} overlap on {hectares:,.0f} ha, "
                "which would be counted twice. Leave one out, or correct its outline and run it again."
            )
        return stacked

    def is_piece(self, zones: pd.DataFrame) -> pd.Series:
        """Tell from their names."""
        return zones["name"].str.endswith(PART)

    def joined(self, zones: pd.DataFrame) -> gpd.GeoDataFrame:
        """Add up their areas, and join their outlines."""
        several = zones.duplicated(["level", "code"], keep=False)
        pieces = zones[several].set_geometry(zones.geometry[several].make_valid())
        whole = pieces.dissolve(["level", "code"], {"name": "first", "area_ha": "sum"}, as_index=False, sort=False)
        order = pd.MultiIndex.from_frame(zones[["level", "code"]].drop_duplicates())
        return pd.concat([whole, zones[~several]]).set_index(["level", "code"]).loc[order].reset_index()
