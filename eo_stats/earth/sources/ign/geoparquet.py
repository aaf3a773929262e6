"""Writing features that come in batches to one GeoParquet file."""

import json
from collections.abc import Iterable
from pathlib import Path

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj

from eo_stats.core.local_files import scratch


def write_batches(batches: Iterable[gpd.GeoDataFrame], path: Path, crs: str) -> int:
    """Write one or more batches of features to a file, with one in memory at a time, and return their count."""
    with scratch() as folder:
        # A column's type is known only after the last batch: it may be empty, or whole numbers, in the first.
        parts = []
        for number, batch in enumerate(batches):
            parts.append(folder / f"{number}.parquet")
            batch.to_wkb().to_parquet(parts[-1], index=False)
        schema = pa.unify_schemas([pq.read_schema(part) for part in parts], promote_options="permissive")
        schema = schema.set(schema.get_field_index("geometry"), pa.field("geometry", pa.binary()))
        geometry = {"encoding": "WKB", "geometry_types": [], "crs": pyproj.CRS(crs).to_json_dict()}
        geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": geometry}}
        schema = schema.with_metadata({"geo": json.dumps(geo)})
        with pq.ParquetWriter(path, schema) as writer:
            for part in parts:
                writer.write_table(pq.read_table(part, schema=schema))
    return pq.read_metadata(path).num_rows
