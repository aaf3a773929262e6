"""The identifiers of cadastral and agricultural parcels."""

import geopandas as gpd
import pandas as pd

from eo_stats.earth.geo.vectors import find_column, text_column


def identifiers(features: gpd.GeoDataFrame, owner: str) -> pd.Series:
    """Return each parcel's identifier as text: that of the RPG, the cadastre or the user, else its rank from 1."""
    column = next((name for name in ("id_parcel", "idu", "parcel", "id") if find_column(features, name)), None)
    return text_column(features, column, owner) if column else pd.Series(features.index + 1, features.index).astype(str)
