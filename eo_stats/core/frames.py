"""Tables and features in the store, as Parquet."""

import io

import geopandas as gpd
import pandas as pd

from eo_stats.core.store import Store


def read_frame(store: Store, key: str, columns: list[str] | None = None) -> pd.DataFrame:
    """Return a stored table, or some of its columns."""
    return pd.read_parquet(io.BytesIO(store.read_bytes(key)), columns=columns)


def read_features(store: Store, key: str) -> gpd.GeoDataFrame:
    """Return stored features."""
    return gpd.read_parquet(io.BytesIO(store.read_bytes(key)))
