"""The report: one HTML file that needs no network."""

import calendar
import math
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.estimation.table import SUPPRESSED, TERRITORY, TOTAL
from eo_stats.publication.draft import SIMULATED, Draft
from eo_stats.publication.drawing import draw_series
from eo_stats.publication.html import render
from eo_stats.publication.indicator_names import QUALITIES
from eo_stats.publication.masking import hidden_count, masked
from eo_stats.publication.presentation import Presentation

MOST_ROWS = 12
METHODS = {
    "stratified": "Each sampled point stands for an equal part of its stratum (Stehman, 2014).",
    "cluster": "Points are weighted by their design, and the variance is taken between clusters.",
    "regression": "The map's probabilities are added up over the territory, and corrected by their errors at the "
    "sampled points.",
    "map-assisted": "A zone's map is corrected by what each map class proved to be, then by the zone's own points.",
    "fay-herriot": "A zone's own points are combined with what the map predicts for it. The error is the model's, "
    "and holds on average over zones.",
    "battese-harter-fuller": "A zone's own segments are combined with what the map predicts for it. The error is "
    "the model's, and holds on average over zones.",
    "panel, stratified": "Change is measured on points labelled at both dates, never between two maps.",
    "panel, cluster": "Change is measured on points labelled at both dates, never between two maps.",
    **dict.fromkeys(
        ["panel, stratified, unconfirmed", "panel, cluster, unconfirmed"],
        "Some apparent changes have been read only once. A wrong label at either date adds to gross change.",
    ),
    "combined-ratio": "What the imagery shows is multiplied by the ratio of what was observed to what it shows on "
    "the sampled plots.",
    "ratio-assisted": "A zone's detections are multiplied by the territory's ratio, then corrected by the zone's "
    "own plots.",
    "ratio-synthetic": "What was observed on a zone's own plots is added to what the imagery predicts for the rest of "
    "it, at the territory's ratio. The error is the model's, and holds on average over zones.",
    "difference": "The detections are corrected by their errors on the sampled plots.",
    "ratio of estimates": "The estimate of the trees is divided by that of the area.",
    "expansion": "Each counted plot stands for an equal part of its stratum.",
    "chained": "The areas published at the last labelling, plus the net change measured since on the same points.",
    "two-phase": "The interpreted classes are corrected by what they proved to be at the points visited in the field.",
    "three-year average": "The mean of three years' estimates, each from its own third of the sample.",
    "alerts": "Each point drawn among the alerts stands for an equal part of those of its month.",
    "nowcast": "The estimate of the last labelled month, plus the part of the mapped change that samples have shown "
    "to be real. The error grows with the time since.",
    "backcast": "The estimate of the first labelled month, carried backwards by the part of the mapped change that "
    "samples have shown to be real. The error grows with the time until then.",
    "map count": "What the model's output adds up to. It is biased by the model's errors, by an unknown amount.",
}


def render_report(draft: Draft, presentation: Presentation) -> str:
    """Return the page."""
    main = shown_rows(draft.rows(draft.main))
    headline = presentation.headline(draft)
    series = draft.series.merge(headline[["indicator", "category"]]) if len(draft.series) else draft.series
    several_months = len(series) and series.dropna(subset="value")["period"].nunique() > 1
    values = {
        "draft": draft,
        "lineage": draft.lineage,
        "month": f"{calendar.month_name[draft.period.month]} {draft.period.year}",
        "simulated": SIMULATED if draft.lineage["simulated"] else None,
        "heading": draft.subject.indicators[draft.main][0],
        "count_heading": "Model's count",
        "units": "units",
        "by_class": False,
        "scale": None,
        "headline": as_records(headline),
        "main": as_records(main),
        "whole": main["value"].sum(),
        "widest": np.nanmax([main[["value", "ci_high", "map_count"]].max(axis=None), 1e-9]),
        "colours": {category["code"]: category["colour"] for category in draft.lineage["classes"]},
        "series": draw_series(series) if several_months else None,
        "hidden": hidden_count(masked(draft.table)),
        "revisions": None if draft.revisions is None else _revisions(draft, draft.revisions),
        "methods": {name: (METHODS | presentation.methods)[name] for name in draft.table["method"].unique()},
        "qualities": {flag: QUALITIES[flag][0] for flag in QUALITIES if flag in set(draft.table["quality"])},
    }
    return render(presentation.template, **(values | presentation.report_values(draft)))


def as_records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows for a template, with NaN for what is missing."""
    return [
        {key: math.nan if value is pd.NA else value for key, value in row.items()}
        for row in rows.astype(object).to_dict("records")
    ]


def shown_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the classes that neither the map nor the sample shows; the files keep them."""
    shown = rows[["value", "map_count"]].fillna(0).abs().sum(axis=1) > 1e-9
    return rows[shown | (rows["category"] == TOTAL) | (rows["quality"] == SUPPRESSED)]


def _revisions(draft: Draft, changes: pd.DataFrame) -> dict[str, Any]:
    main = changes[(changes["level"] == TERRITORY) & (changes["indicator"] == draft.main)]
    return {
        "count": len(changes),
        "rows": as_records(main.sort_values("revision", key=abs, ascending=False).head(MOST_ROWS)),
    }
