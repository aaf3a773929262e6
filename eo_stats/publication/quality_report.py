"""The quality report, under the headings of the Single Integrated Metadata Structure (SIMS 2.0)."""

from typing import Any

import pandas as pd

from eo_stats.estimation.table import MODELLED, NOWCAST, SUPPRESSED, SYNTHETIC, TERRITORY
from eo_stats.publication.draft import Draft
from eo_stats.publication.html import as_records, plain_records
from eo_stats.publication.quoting import FIGURE, INDICATIVE, INTERVAL, NOTHING, QUOTE
from eo_stats.publication.report import shown_rows


def quality_values(draft: Draft) -> dict[str, Any]:
    """Return what its template needs beyond the report's values.

    Args:
        draft: A public one, whose table has the column `QUOTE`.
    """
    if draft.confidential:
        raise ValueError("a quality report was about to be made from confidential figures")
    table = draft.table
    key_rows = shown_rows(draft.rows(draft.main, *draft.subject.headline))
    flags = table["quality"].value_counts()
    return {
        "indicators": [draft.subject.indicators[name] for name in table["indicator"].unique()],
        "measures": list(table["unit"].unique()),
        "key_rows": as_records(key_rows),
        "response": _response(key_rows),
        "map_accuracy": next(iter(as_records(draft.rows("overall_accuracy"))), None),
        "by_level": _by_level(draft),
        "model_based": {flag: int(flags[flag]) for flag in (MODELLED, NOWCAST, SYNTHETIC) if flag in flags},
        "periods": _periods(draft.series),
        "moves": None if draft.revisions is None else _moves(draft.revisions),
    }


def _response(rows: pd.DataFrame) -> dict[str, Any] | None:
    """Return the lowest response rate of some figures, and those that have non-response bounds."""
    if rows["response_rate"].isna().all():
        return None
    return {"rate": rows["response_rate"].min(), "bounded": as_records(rows.dropna(subset="bound_low"))}


def _by_level(draft: Draft) -> list[dict[str, Any]]:
    """Return, for each level, how much of the main indicator may be quoted, and how precise and well seen it is."""
    columns = ["level", "territory", "quality", "cv", "coverage", "response_rate", QUOTE]
    main = draft.table.loc[draft.table["indicator"] == draft.main, columns]
    levels = []
    for level, rows in main.groupby("level", sort=False):
        quotes = rows[QUOTE].value_counts().reindex([FIGURE, INDICATIVE, INTERVAL, NOTHING], fill_value=0)
        hidden = int((rows["quality"] == SUPPRESSED).sum())
        cv = rows["cv"].dropna()
        levels.append(
            {
                "name": level,
                "zones": rows["territory"].nunique(),
                "figures": len(rows),
                "counts": [*quotes.drop(NOTHING), hidden, quotes[NOTHING] - hidden],
                "median_cv": cv.median(),
                # That of a class which a zone all but lacks has no bound.
                "largest_cv": cv[rows[QUOTE] == FIGURE].max(),
                "least_coverage": rows["coverage"].min() if level != TERRITORY else None,
            }
        )
    return levels


def _periods(series: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each period of a series with its model, its sensors and its main method, and whether it is a break."""
    if series.empty:
        return []
    return plain_records(series.drop_duplicates("period")[["period", "model", "sensor", "method", "break"]])


def _moves(changes: pd.DataFrame) -> dict[str, Any]:
    size = changes["revision_in_se"].abs().dropna()
    return {"measured": len(size), "beyond_one_se": int((size > 1).sum()), "mean": size.mean(), "largest": size.max()}
