"""Tables and features in the store, as Parquet."""

import io
from collections.abc import Callable
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa

from eo_stats.core.store import Store


def _read(read: Callable[..., Any], store: Store, key: str, **options: Any) -> Any:
    content = io.BytesIO(store.read_bytes(key))
    try:
        return read(content, **options)
    except (ValueError, OSError, LookupError, TypeError, pa.ArrowException):  # format 1 had no checksums
        raise store.damaged(key) from None


def read_frame(store: Store, key: str, columns: list[str] | None = None, filters: list | None = None) -> pd.DataFrame:
    """Return a stored table, or some of its columns and rows."""
    return _read(pd.read_parquet, store, key, columns=columns, filters=filters)


def read_features(store: Store, key: str) -> gpd.GeoDataFrame:
    """Return stored features."""
    return _read(gpd.read_parquet, store, key)
