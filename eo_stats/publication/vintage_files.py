"""The files of a vintage."""

from pathlib import Path

import pandas as pd

from eo_stats.core.csv_output import to_csv
from eo_stats.estimation.table import KEYS
from eo_stats.publication.draft import Draft
from eo_stats.publication.masking import SUPPRESSION
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.report import render_report
from eo_stats.publication.sdmx import write_sdmx
from eo_stats.publication.vintages import PICTURE, REASONS, REPORT, TABLE
from eo_stats.publication.workbook import write_workbook


def write_files(draft: Draft, presentation: Presentation, folder: Path) -> None:
    """Write every format of a public draft into a folder."""
    if draft.confidential or draft.layers:
        raise ValueError("a confidential draft was about to be published")
    draft.table.to_parquet(folder / TABLE, index=False)
    _write_documents(draft, presentation, folder)
    presentation.write_public(draft, folder)
    write_sdmx(draft, folder / "sdmx-data.csv", folder / "sdmx-structure.xml")


def write_confidential_files(draft: Draft, presentation: Presentation, folder: Path) -> None:
    """Write the complete table, the features and the internal report into a folder."""
    draft.table.drop(columns=SUPPRESSION).to_parquet(folder / TABLE, index=False)
    write_reasons(draft.table, folder)
    _write_documents(draft, presentation, folder)
    if draft.picture:
        (folder / PICTURE).write_bytes(draft.picture)
    presentation.write_confidential(draft, folder)


def write_reasons(table: pd.DataFrame, folder: Path) -> None:
    """Write which rows of a complete table are hidden, and why."""
    table.loc[table[SUPPRESSION] != "", [*KEYS, SUPPRESSION]].to_parquet(folder / REASONS, index=False)


def _write_documents(draft: Draft, presentation: Presentation, folder: Path) -> None:
    (folder / "indicators.csv").write_bytes(to_csv(draft.table))
    if draft.revisions is not None:
        (folder / "revisions.csv").write_bytes(to_csv(draft.revisions))
    write_workbook(draft, folder / "indicators.xlsx")
    (folder / REPORT).write_text(render_report(draft, presentation), encoding="utf-8")
