"""The files of a vintage."""

from pathlib import Path

import pandas as pd
import pyogrio

from eo_stats.core.csv_output import to_csv
from eo_stats.core.vectors import GEOPACKAGE
from eo_stats.estimation.table import KEYS
from eo_stats.publication.edition import Edition
from eo_stats.publication.masking import SUPPRESSION
from eo_stats.publication.report import render_report
from eo_stats.publication.sdmx import write_sdmx
from eo_stats.publication.vintages import PICTURE, REASONS, REPORT, TABLE, ZONES
from eo_stats.publication.workbook import write_workbook


def write_files(edition: Edition, folder: Path) -> None:
    """Write every format of a public edition into a folder."""
    if edition.confidential or edition.layers:
        raise ValueError("a confidential edition was about to be published")
    edition.table.to_parquet(folder / TABLE, index=False)
    _write_documents(edition, folder)
    _write_geopackage(edition, folder / ZONES)
    write_sdmx(edition, folder / "sdmx-data.csv", folder / "sdmx-structure.xml")


def write_confidential_files(edition: Edition, folder: Path) -> None:
    """Write the complete table, the features and the internal report into a folder."""
    edition.table.drop(columns=SUPPRESSION).to_parquet(folder / TABLE, index=False)
    write_reasons(edition.table, folder)
    _write_documents(edition, folder)
    if edition.picture:
        (folder / PICTURE).write_bytes(edition.picture)
    for name, features in edition.layers.items():
        marked = features.assign(data=edition.table["data"].iloc[0])
        marked.to_file(
            folder / f"{edition.product}.gpkg",
            layer=name,
            geometry_type="MultiPolygon",
            promote_to_multi=True,
            **GEOPACKAGE,
        )


def write_reasons(table: pd.DataFrame, folder: Path) -> None:
    """Write which rows of a complete table are hidden, and why."""
    table.loc[table[SUPPRESSION] != "", [*KEYS, SUPPRESSION]].to_parquet(folder / REASONS, index=False)


def _write_documents(edition: Edition, folder: Path) -> None:
    (folder / "indicators.csv").write_bytes(to_csv(edition.table))
    if edition.revisions is not None:
        (folder / "revisions.csv").write_bytes(to_csv(edition.revisions))
    write_workbook(edition, folder / "indicators.xlsx")
    (folder / REPORT).write_text(render_report(edition), encoding="utf-8")


def _write_geopackage(edition: Edition, path: Path) -> None:
    """Write a layer of zones for each level, with the main indicator in columns, and the whole table."""
    for level, zones in edition.zones.groupby("level", sort=False):
        rows = edition.rows(edition.main, level=str(level))
        wide = pd.concat(
            [
                rows.pivot(index="territory", columns="category", values=column).add_prefix(f"{prefix}_")
                for column, prefix in (("value", edition.main), ("se", "se"), ("quality", "quality"))
            ],
            axis=1,
        )
        layer = zones.drop(columns="level").join(wide, on="code")
        layer = layer.assign(period=str(edition.period), data=rows["data"].iloc[0])
        layer.to_file(path, layer=level, promote_to_multi=True, **GEOPACKAGE)
    pyogrio.write_dataframe(edition.table, path, layer="indicator_table", use_arrow=True, **GEOPACKAGE)
