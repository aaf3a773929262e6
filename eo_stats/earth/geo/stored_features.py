"""Features in the store, as GeoParquet."""

import geopandas as gpd
import pandas as pd

from eo_stats.core.parquet import read_stored
from eo_stats.core.store import Store


def read_features(store: Store, key: str) -> gpd.GeoDataFrame:
    """Read a GeoParquet file from the store."""
    return read_stored(gpd.read_parquet, store, key)


def features_digest(features: gpd.GeoDataFrame) -> str:
    """Return a hash of some features' attributes and geometries."""
    return str(pd.util.hash_pandas_object(features.to_wkb()).sum())
