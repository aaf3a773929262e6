"""From a published figure back to its scenes, model, sample, settings and code."""

import json
from typing import Any

import pandas as pd

from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.languages import file_in
from eo_stats.core.text import code_key
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.masking import SUPPRESSION, hidden_count
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.quoting import INTERVAL, quoted
from eo_stats.publication.vintages import REPORT, Vintage

_MOST_FIGURES = 40


def select(table: pd.DataFrame, zone: str | None, indicator: str | None, category: str | None) -> pd.DataFrame:
    """Return the rows of a zone and a category, each given by its code or its name. By default, the main ones."""
    rows = table if zone else table[table["level"] == TERRITORY]
    filters = (
        (zone, "zone", ["territory", "territory_name"]),
        (indicator or table["indicator"].iloc[0], "indicator", ["indicator"]),
        (category, "category", ["category", "label_en", "label_fr"]),
    )
    for wanted, what, columns in filters:
        if wanted is not None:
            known = pd.unique(rows[columns].to_numpy().ravel())
            spellings = [value for value in known if code_key(value) == code_key(wanted)]
            rows = rows[rows[columns].isin(spellings).any(axis=1)]
            if rows.empty:
                raise InputError(f"There is no {what} '{wanted}' among those figures. {suggest(wanted, known)}")
    return rows


def _figure(row: Any) -> str:
    value = "no value" if pd.isna(row.value) else f"{row.value:.6g} {row.unit}"
    if row.quote == INTERVAL:
        value = f"too uncertain to quote, give its interval in {row.unit} alone"
    error = "no standard error"
    if pd.notna(row.se):
        error = f"se {row.se:.4g}, 95 % {row.ci_low:.6g} to {row.ci_high:.6g}, n {row.n}"
    subject = f"{row.territory_name}, {row.indicator}, {row.category} {row.label_en}"
    return f"  {subject}: {value} ({error}; {row.method}; {row.quality})" + (
        ", CONFIDENTIAL" if getattr(row, SUPPRESSION, "") else ""
    )


def whereabouts(vintage: Vintage) -> str:
    """Return, as text, where a vintage's report is, how much of it is hidden, and where its confidential files are."""
    lines = [f"Report: {vintage.store.href(vintage.key)}/{REPORT}"]
    if (french := file_in(REPORT, "fr")) in vintage.record["files"]:
        lines.insert(0, f"In French: {vintage.store.href(vintage.key)}/{french}")
    if REPORT in vintage.confidential_files:
        table = vintage.table()
        lines.append(f"It hides {hidden_count(table):,} of {len(table):,} figures, for confidentiality.")
        lines.append(
            f"Confidential, with every figure and {vintage.product}.gpkg: "
            f"{vintage.store.href(str(vintage.confidential_key))}"
        )
    return "\n".join(lines)


def explain(vintage: Vintage, rows: pd.DataFrame, presentation: Presentation) -> str:
    """Return, as text, some figures of a vintage and all that they were made from."""
    lineage = vintage.full_lineage()
    record = vintage.record
    href = vintage.store.href
    model = lineage["model"]
    sample = lineage["sample"]
    title = f"{lineage['name']}, {record['product']}, {record['period']}" + " (simulated)" * lineage["simulated"]
    lines = [title, "", "Figures", *map(_figure, quoted(rows.head(_MOST_FIGURES)).itertuples())]
    if len(rows) > _MOST_FIGURES:
        lines.append(f"  and {len(rows) - _MOST_FIGURES} more")
    lines += [
        "",
        f"Vintage {vintage.number}, published {record['published']} by eo-stats {lineage['eo_stats']}",
        *([f"  Reason: {reason}"] if (reason := record.get("reason")) else []),
        f"  {href(vintage.key)}",
        *([f"  {href(vintage.confidential_key)} (confidential)"] if vintage.confidential_key else []),
        "",
        f"Model {model['label']} ({model['architecture']}), MLflow run {model['run_id']}",
        f"  {href(model['key'])}",
        "",
    ]
    if sample is None:
        lines.append("No sample was labelled for this month.")
        if anchor := lineage.get("anchor"):
            lines.append(
                f"Its areas are those of {anchor['period']} (vintage {anchor['vintage']}, sample {anchor['sample']}), "
                f"plus {anchor['slope'] or 0:.0%} of the mapped change."
            )
    else:
        design = json.dumps(sample.get("design", "an imported survey"))
        lines += [f"Sample {sample['number']}, made {sample['drawn']}: {design}", f"  {href(sample['key'])}"]
    lines += presentation.describe_inputs(lineage)
    lines += [
        "",
        "Settings",
        *(f"  {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in lineage["settings"].items()),
    ]
    return "\n".join([*lines, "", f"Model's results: {href(lineage['map'])}", f"Files: {listing(record['files'], 20)}"])
