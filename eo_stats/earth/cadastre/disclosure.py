"""What each parcel contributes to the cadastre check's figures."""

from collections.abc import Mapping

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.earth.cadastre.matching import CONSISTENT, NO_IMAGERY
from eo_stats.earth.disclosure.contributions import Contributions, Zonings
from eo_stats.earth.disclosure.protection import Protection
from eo_stats.estimation.table import TOTAL
from eo_stats.publication.cells import UNIT
from eo_stats.publication.disclosure import Topic
from eo_stats.publication.sensitivity import group_disclosure

BUILT_AREAS = Topic(
    {"built_area": ("finding", None, "area"), "new_built_area": ("finding", "new", "area")},
    ["area"],
    structural_zeros=True,
)
PARCELS = Topic({"parcels": ("", "", None)}, ["findings"], group_disclosure)


class CadastreProtection(Protection):
    """Protects parcels."""

    @property
    def unit(self) -> str:
        """What a figure must not single out."""
        return "parcel"

    def contributions(self, table: pd.DataFrame, zonings: Zonings) -> Contributions:
        """Return those to the built areas and to the counts of parcels."""
        return of_cadastre(self.layers, zonings)


def of_cadastre(layers: Mapping[str, gpd.GeoDataFrame], zonings: Zonings) -> Contributions:
    """Return the contributions of parcels. A building outside them is a unit of its own."""
    parcels = layers["parcels"]
    kinds = [layers["checks"], layers["buildings"].assign(finding=TOTAL)]
    kinds += [layers["new_buildings"].assign(finding="new")] if "new_buildings" in layers else []
    built = pd.concat([kind[["finding", "geometry"]] for kind in kinds], ignore_index=True)
    unit = np.array([f"building {number}" for number in built.index], object)
    building, parcel = parcels.sindex.query(built.representative_point(), "intersects")
    unit[building] = parcels["parcel"].to_numpy()[parcel]
    built = built.assign(**{UNIT: unit}, area=built.geometry.area / 1e4)
    counted = parcels[["geometry"]].assign(
        **{UNIT: parcels["parcel"]},
        parcels=parcels["status"] != NO_IMAGERY,
        findings=~parcels["status"].isin([CONSISTENT, NO_IMAGERY]),
    )
    return [(BUILT_AREAS, zonings.locate(built)), (PARCELS, zonings.locate(counted))]
