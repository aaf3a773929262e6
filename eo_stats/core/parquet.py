"""Tables in the store, as Parquet."""

import io
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from eo_stats.core.store import Store


def read_stored(read: Callable[..., Any], store: Store, key: str, **options: Any) -> Any:
    """Return what a reader of Parquet makes of a file of the store."""
    content = io.BytesIO(store.read_bytes(key))
    try:
        return read(content, **options)
    except ValueError, OSError, LookupError, TypeError, pa.ArrowException:  # format 1 had no checksums
        raise store.damaged(key) from None


def read_frame(store: Store, key: str, columns: list[str] | None = None, filters: list | None = None) -> pd.DataFrame:
    """Return a stored table, or some of its columns and rows."""
    return read_stored(pd.read_parquet, store, key, columns=columns, filters=filters)
