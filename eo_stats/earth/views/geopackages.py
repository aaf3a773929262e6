"""The GeoPackages of a vintage."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from eo_stats.core.local_files import scratch
from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.vectors import GEOPACKAGE
from eo_stats.publication.draft import Draft
from eo_stats.publication.quoting import quoted
from eo_stats.publication.vintages import TABLE, ZONES, Vintage

# With more, the intervals would take a layer beyond SQLite's 2,000 columns. The table still has them.
_MOST_CATEGORIES = 390


def write_zones(draft: Draft, path: Path) -> None:
    """Write a layer of zones for each level, with what may be quoted of the main indicator, and the whole table."""
    for level, zones in draft.zones.groupby("level", sort=False):
        rows = quoted(draft.rows(draft.main, level=str(level)))
        prefixes = {"value": draft.main, "se": "se", "quality": "quality"}
        if rows["ci_low"].notna().any() and rows["category"].nunique() <= _MOST_CATEGORIES:
            prefixes |= {"ci_low": "ci_low", "ci_high": "ci_high"}
        wide = pd.concat(
            [
                rows.pivot(index="territory", columns="category", values=column).add_prefix(f"{prefix}_")
                for column, prefix in prefixes.items()
            ],
            axis=1,
        )
        layer = zones.drop(columns="level").join(wide, on="code")
        layer = layer.assign(period=str(draft.covers), data=rows["data"].iloc[0])
        layer.to_file(path, layer=level, promote_to_multi=True, **GEOPACKAGE)
    pyogrio.write_dataframe(draft.table, path, layer="indicator_table", use_arrow=True, **GEOPACKAGE)


def write_layers(draft: Draft, folder: Path) -> None:
    """Write the confidential features, a layer each."""
    for name, features in draft.layers.items():
        marked = features.assign(data=draft.table["data"].iloc[0])
        marked.to_file(
            folder / f"{draft.product}.gpkg",
            layer=name,
            geometry_type="MultiPolygon",
            promote_to_multi=True,
            **GEOPACKAGE,
        )


def published_zones(vintage: Vintage) -> gpd.GeoDataFrame:
    """Return the zones as they were published, the territory first."""
    content = vintage.store.read_bytes(f"{vintage.key}/{ZONES}")
    levels = read_frame(vintage.store, f"{vintage.key}/{TABLE}", ["level"])["level"].unique()
    with scratch() as local:
        (local / ZONES).write_bytes(content)
        layers = [
            gpd.read_file(local / ZONES, layer=level, columns=["code", "name", "area_ha"]).assign(level=level)
            for level in levels
        ]
    return pd.concat(layers, ignore_index=True)
