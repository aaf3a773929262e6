"""The report: one HTML file in each language, which needs no network."""

from typing import Any

import pandas as pd

from eo_stats.core.languages import both
from eo_stats.estimation.table import MAP_COUNT, SUPPRESSED, TERRITORY, TOTAL
from eo_stats.publication.charts import interval_chart, series_chart
from eo_stats.publication.draft import SIMULATED, Draft
from eo_stats.publication.facts import Facts
from eo_stats.publication.html import as_records, plain_records
from eo_stats.publication.indicator_names import QUALITIES, SENSORS, SUPPRESSIONS
from eo_stats.publication.masking import hidden_count, masked
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.revisions import causes_in, quoted_revisions

MOST_ROWS = 12


def report_values(draft: Draft, presentation: Presentation) -> dict[str, Any]:
    """Return what a product's template is filled with, which is the same in both languages."""
    main = shown_rows(draft.rows(draft.main))
    headline = presentation.headline(draft)
    flags = set(draft.table["quality"].unique())
    facts = Facts.of(draft)
    values = {
        "draft": draft,
        "lineage": draft.lineage,
        "facts": facts,
        "sampled": facts.caveat != MAP_COUNT,
        "simulated": SIMULATED if draft.lineage["simulated"] else None,
        "heading": draft.subject.indicators[draft.main],
        "count_heading": both("Model's count", "Comptage du modèle"),
        "units": both("units", "unités"),
        "by_class": False,
        "scale": None,
        "headline": as_records(headline),
        "main": as_records(main),
        "chart": interval_chart(main),
        "whole": main["value"].sum(),
        "largest": main["value"].max(),
        "colours": {category["code"]: category["colour"] for category in draft.lineage["classes"]},
        "series": _series(draft, headline),
        "hidden": hidden_count(masked(draft.table)),
        "sensors": SENSORS,
        "suppressions": SUPPRESSIONS,
        "revisions": None if draft.revisions is None else _revisions(draft, draft.revisions),
        "methods": {name: presentation.method_named(name) for name in draft.table["method"].unique()},
        "qualities": {flag: meaning for flag, meaning in QUALITIES.items() if flag in flags},
    }
    return values | presentation.report_values(draft)


def shown_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the classes that neither the map nor the sample shows; the files keep them."""
    shown = rows[["value", "map_count"]].fillna(0).abs().sum(axis=1) > 1e-9
    return rows[shown | (rows["category"] == TOTAL) | (rows["quality"] == SUPPRESSED)]


def _series(draft: Draft, headline: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a chart for each headline figure, if several periods have some."""
    if draft.series.empty:
        return []
    keys = ["indicator", "category"]
    series = headline[keys].merge(draft.series)
    if series.dropna(subset="value")["period"].nunique() < 2:
        return []
    return [chart for _, rows in series.groupby(keys, sort=False) if (chart := series_chart(rows))]


def _revisions(draft: Draft, changes: pd.DataFrame) -> dict[str, Any]:
    listed = changes["indicator"].isin([draft.main, *draft.subject.headline])
    main = quoted_revisions(changes[(changes["level"] == TERRITORY) & listed])
    main = main.sort_values("revision", key=abs, ascending=False).head(2 * MOST_ROWS)
    return {"count": len(changes), "rows": plain_records(main), "causes": causes_in(main)}
