"""Where the marks of a page's charts go, from 0 to 100. The templates draw them as SVG, in their own language."""

import math
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.estimation.table import BACKCAST, NOWCAST
from eo_stats.publication.html import plain_records
from eo_stats.publication.quoting import quoted


def _months(period: str) -> int:
    """Return a period's place in time. A year is placed in its middle."""
    return Month.parse(f"{period}-06" if period.isdecimal() else period).since(Month(2000, 1))


def series_chart(rows: pd.DataFrame) -> dict[str, Any] | None:
    """Return one figure's `points` over time, the `low` and `high` of their axis, and the width of a month."""
    rows = quoted(rows).dropna(subset=["value", "ci_low"], how="all")
    if rows.empty:
        return None
    months = rows["period"].map(_months)
    months -= months.min()
    ends = rows[["value", "ci_low", "ci_high"]]
    low = ends.min(axis=None)
    high = ends.max(axis=None)
    heights = 100 - 100 * (ends - low) / (high - low) if high > low else ends * 0 + 50
    step = 100 / (months.max() + 1)
    placed = rows.assign(
        x=(step * (months + 0.5)).round(2),
        carried=rows["method"].isin([NOWCAST, BACKCAST]),
        **heights.round(1).add_prefix("y_"),
    )
    return {"points": plain_records(placed), "low": low, "high": high, "step": step}


def interval_chart(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the `marks` of each row's interval and map count as gaps from its estimate, and the axis's `ticks`.

    Classes differ a hundredfold in size, and intervals in relative width, so no linear axis shows them all.
    This one is relative, linear within the narrowest interval, and logarithmic from there to 100 %.
    """
    rows = quoted(rows)
    # A figure that may not be quoted must not be read off the chart either.
    centre = rows["value"].where(rows["value"] > 0, (rows["ci_low"] + rows["ci_high"]) / 2)
    gaps = rows[["value", "ci_low", "ci_high", "map_count"]].div(centre.where(centre > 0), axis=0) - 1
    half_widths = (gaps["ci_high"] - gaps["ci_low"]) / 2
    linear = float(np.clip(np.nanmin([*half_widths[half_widths > 1e-9], 0.2]), 1e-4, None))

    def place(gap: Any) -> Any:
        return np.round(50 + 50 * np.arcsinh(np.clip(gap, -1, 1) / linear) / math.asinh(1 / linear), 1)

    # The middle tick is the round gap that lies nearest to half way.
    inner = min((0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3), key=lambda gap: abs(place(gap) - 70))
    ticks = [{"gap": gap, "x": place(gap)} for gap in (-1, -inner, 0, inner, 1)]
    return {"marks": plain_records(place(gaps)), "ticks": ticks}
