"""The orchards and vineyards among declared parcels: the RPG's, or a layer of the user's own."""

import geopandas as gpd
import pandas as pd

from eo_stats.earth.geo.crs import LONLAT
from eo_stats.earth.geo.parcel_ids import identifiers
from eo_stats.earth.geo.vectors import find_column, require_polygons, text_column

#: The species that marks a parcel of vines, which is no orchard whatever it looks like.
VINES = "vines"
#: The species of an orchard that no parcel declares, and of one whose parcel names none.
UNDECLARED = "undeclared"
UNSPECIFIED = "unspecified"
#: The RPG's groups of orchards, nuts and olives, and of vines.
_ORCHARD_GROUPS = (20, 22, 23)
_VINE_GROUP = 21
#: The RPG's crop codes, in English and French. From 2023, four of them cover all varieties of their species.
SPECIES = {
    "VRG": ("Other orchards", "Autres vergers"),
    "AGR": ("Citrus", "Agrumes"),
    "CBT": ("Cherry", "Cerisiers"),
    "PVT": ("Peach", "Pêchers"),
    "PWT": ("Pear", "Poiriers"),
    "PRU": ("Plum", "Pruniers"),
    "NOX": ("Walnut", "Noyers"),
    "CTG": ("Chestnut", "Châtaigniers"),
    "NOS": ("Hazelnut", "Noisetiers"),
    "PIS": ("Pistachio", "Pistachiers"),
    "CAB": ("Carob", "Caroubiers"),
    "OLI": ("Olive", "Oliviers"),
    UNDECLARED: ("Not declared", "Non déclaré"),
    UNSPECIFIED: ("Declared without a species", "Déclaré sans espèce"),
}


def declared_parcels(
    features: gpd.GeoDataFrame | None, source_name: str, column: str | None = None
) -> gpd.GeoDataFrame:
    """Return the declared orchards and vineyards, with their `parcel` identifier and `species`.

    Args:
        features: The layer of parcels, if there is one. With the RPG's `code_group`, other crops are left out; without
            it, every polygon is an orchard.
        source_name: The layer's name, for error messages.
        column: The column of species; by default `code_cultu`, `species` or `espece`.
    """
    if features is None or features.empty:
        return gpd.GeoDataFrame({"parcel": [], "species": []}, geometry=[], crs=LONLAT)
    require_polygons(features, source_name)
    column = column or next((name for name in ("code_cultu", "species", "espece") if find_column(features, name)), None)
    species = text_column(features, column, source_name) if column else pd.Series("", features.index)
    species = species.where(~species.str.upper().isin(SPECIES), species.str.upper()).replace("", UNSPECIFIED)
    parcels = gpd.GeoDataFrame(
        {"parcel": identifiers(features, source_name), "species": species}, geometry=features.geometry
    )
    if not find_column(features, "code_group"):
        return parcels
    group = pd.to_numeric(text_column(features, "code_group", source_name), errors="coerce")
    parcels.loc[group == _VINE_GROUP, "species"] = VINES
    return parcels[group.isin([*_ORCHARD_GROUPS, _VINE_GROUP])].reset_index(drop=True)
