"""The files of a vintage."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from eo_stats.core.csv_output import to_csv, to_french_csv
from eo_stats.core.languages import file_in
from eo_stats.estimation.table import KEYS
from eo_stats.publication.draft import Draft
from eo_stats.publication.french_table import french_table
from eo_stats.publication.html import write_pages
from eo_stats.publication.masking import SUPPRESSION
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.quality_report import quality_values
from eo_stats.publication.quoting import with_quote
from eo_stats.publication.report import report_values
from eo_stats.publication.revisions import quoted_revisions
from eo_stats.publication.sdmx import write_sdmx
from eo_stats.publication.vintages import PICTURE, REASONS, REPORT, TABLE
from eo_stats.publication.workbook import write_workbook

QUALITY_REPORT = "quality.html"
_CSV = "indicators.csv"


def write_files(draft: Draft, presentation: Presentation, folder: Path) -> None:
    """Write every format of a public draft into a folder."""
    if draft.confidential or draft.layers:
        raise ValueError("a confidential draft was about to be published")
    draft = replace(draft, table=with_quote(draft.table))
    draft.table.to_parquet(folder / TABLE, index=False)
    _write_tables(draft, folder)
    values = report_values(draft, presentation)
    write_pages(presentation.template, values, folder / REPORT)
    values |= quality_values(draft) | {"report_template": presentation.template}
    write_pages(presentation.quality_template, values, folder / QUALITY_REPORT)
    presentation.write_public(draft, folder)
    write_sdmx(draft, folder / "sdmx-data.csv", folder / "sdmx-structure.xml")


def write_confidential_files(draft: Draft, presentation: Presentation, folder: Path) -> None:
    """Write the complete table, the features and the internal report into a folder."""
    draft = replace(draft, table=with_quote(draft.table))
    draft.table.drop(columns=SUPPRESSION).to_parquet(folder / TABLE, index=False)
    write_reasons(draft.table, folder)
    _write_tables(draft, folder)
    write_pages(presentation.template, report_values(draft, presentation), folder / REPORT)
    if draft.picture:
        (folder / PICTURE).write_bytes(draft.picture)
    presentation.write_confidential(draft, folder)


def write_reasons(table: pd.DataFrame, folder: Path) -> None:
    """Write which rows of a complete table are hidden, and why."""
    table.loc[table[SUPPRESSION] != "", [*KEYS, SUPPRESSION]].to_parquet(folder / REASONS, index=False)


def _write_tables(draft: Draft, folder: Path) -> None:
    (folder / _CSV).write_bytes(to_csv(draft.table))
    (folder / file_in(_CSV, "fr")).write_bytes(to_french_csv(french_table(draft)))
    if draft.revisions is not None:
        (folder / "revisions.csv").write_bytes(to_csv(quoted_revisions(draft.revisions)))
    write_workbook(draft, folder / "indicators.xlsx")
