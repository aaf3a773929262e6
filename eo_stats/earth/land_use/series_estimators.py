"""Estimates that join a labelled month to earlier ones: chained levels, and three-year averages."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eo_stats.earth.land_use.change_estimators import net_changes
from eo_stats.earth.land_use.estimators import MapTotals, Survey
from eo_stats.earth.land_use.unlabelled_months import Anchor, known_zones
from eo_stats.estimation.design import Estimates
from eo_stats.estimation.intervals import Interval, Z
from eo_stats.estimation.table import figures


def chained_areas(frame: MapTotals, survey: Survey, earlier: Anchor) -> dict[str, tuple[Estimates, Interval]]:
    """Return the areas of the planned levels as those published earlier, plus the panel's net change.

        area = E + T(y2 - y1)        variance = V(E) + V(y2 - y1)

    Levels and flows then add up, and a new map moves neither. The covariance, which is left out, is near 0.
    A level whose zones have changed is left out.
    """
    chained = {}
    for level in survey.planned:
        mapped = frame.mapped(level)
        before = earlier.columns(frame, level, mapped.index)
        if known_zones(frame, before, mapped.to_numpy().sum(1)).all():
            change = net_changes(frame, survey, level)
            value = before["value"] + change.value
            below = np.hypot(before["value"] - before["ci_low"], Z * change.se)
            above = np.hypot(before["ci_high"] - before["value"], Z * change.se)
            chained[level] = Estimates(value, before["se"] ** 2 + change.variance), (value - below, value + above)
    return chained


def three_year_averages(frame: MapTotals, levels: Sequence[str], years: Sequence[Anchor]) -> list[pd.DataFrame]:
    """Return the mean of the areas of three years whose waves share no point. It describes the middle year.

        area = (E1 + E2 + E3) / 3        variance = (V1 + V2 + V3) / 9

    Each side of the interval is likewise the root of the sum of the three squares, over 3.
    """
    parts = []
    for level in levels:
        mapped = frame.mapped(level)
        each = [year.columns(frame, level, mapped.index) for year in years]
        if not all(known_zones(frame, own, mapped.to_numpy().sum(1)).all() for own in each):
            continue
        stacked = {name: np.array([own[name] for own in each]) for name in each[0]}
        value = stacked["value"].mean(0)
        below, above = (np.sqrt(((stacked[end] - stacked["value"]) ** 2).sum(0)) / 3 for end in ("ci_low", "ci_high"))
        rows = figures(
            mapped.index,
            [code for _, code, _ in frame.categories],
            Estimates(value, (stacked["se"] ** 2).sum(0) / 9),
            (value - below, value + above),
            level=level,
            indicator=np.array([f"average_{indicator}" for indicator, _, _ in frame.categories], object),
            unit="ha",
            method="three-year average",
            interval_name="guarded",
            since=str(years[0].period),
            n=stacked["n"].sum(0),
            n_category=stacked["n_category"].sum(0),
            response_rate=stacked["response_rate"].mean(0),
        )
        parts.append(rows)
    return parts
