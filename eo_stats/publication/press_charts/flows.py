"""The chart of the largest flows between classes.

It ranks intervals. The ribbons of a Sankey diagram would be as wide as values, most of which are too uncertain to show.
"""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.publication.presentation import zones_in
from eo_stats.publication.press_charts.marks import legend_of, quotable
from eo_stats.publication.press_charts.page import page, wrapped
from eo_stats.publication.press_charts.ranking import draw_ranking, ranked
from eo_stats.publication.press_charts.request import ChartRequest, require_checked, rows_of_zone
from eo_stats.publication.press_charts.scales import unit_name
from eo_stats.publication.selection import zone_named
from eo_stats.publication.vintages import Vintage, Vintages

_FLOW = "flow"
_MOST = 12
_OTHERS = (
    "Flows that the sample found, but that are smaller and not drawn: {count}.",
    "Flux observés dans l'échantillon, mais plus petits et non représentés : {count}.",
)
_UNSEEN = (
    "A flow that the sample did not find is not drawn, and need not be nil.",
    "Un flux absent de l'échantillon n'est pas représenté ; il n'est pas forcément nul.",
)


def _with_flows(vintages: Vintages, request: ChartRequest) -> Vintage:
    """Return the vintage asked for; by default, the latest that measures change."""
    if request.period:
        return vintages.get(request.period, request.vintage)
    latest = next((own for own in reversed(vintages.each_month()) if own.lineage.get("since")), None)
    return vintages.get(latest.period if latest else None, request.vintage)


def _classes_asked(table: pd.DataFrame, request: ChartRequest) -> pd.DataFrame:
    return replace(request, indicator=None).chosen(table, "area")


def _between_classes(table: pd.DataFrame, rows: pd.DataFrame, request: ChartRequest) -> pd.DataFrame:
    """Return the flows from one class to another, and only those into or out of the categories asked for."""
    codes = table.loc[table["indicator"] == "area", "category"].unique()
    rows = rows[~rows["category"].isin([f"{code}>{code}" for code in codes])]
    if not request.categories:
        return rows
    wanted = _classes_asked(table, request)["category"]
    pairs = [pair for one in wanted for other in codes for pair in (f"{one}>{other}", f"{other}>{one}")]
    return rows[rows["category"].isin(pairs)]


def draw_flows(vintages: Vintages, request: ChartRequest) -> Figure:
    """Return the chart of a zone's flows."""
    say = request.say
    vintage = _with_flows(vintages, request)
    require_checked(vintage)
    table = vintage.table()
    zone = zone_named(zones_in(table), request.zone, request.level)
    table = rows_of_zone(table, zone)
    rows = _between_classes(table, table[table["indicator"] == _FLOW], request)
    if rows["value"].isna().all():
        raise InputError(
            f"{vintage.period} has no published flows for {zone['name']}. Land use has them once the same points are "
            "labelled twice and their changes confirmed, for the zones that are made of whole strata."
        )
    found = quotable(rows[rows["value"] > 0])
    if found.empty:
        raise InputError(
            f"The sample found no such flow in {zone['name']} up to {vintage.period}. Choose another zone or category."
        )
    shown = ranked(found).head(_MOST)
    months = say.span(Month.parse(shown["since"].iloc[0]), vintage.period)
    notes = [say(_OTHERS, count=len(found) - len(shown)) * (len(found) > len(shown)), say(_UNSEEN)]
    title = say(("Main flows between classes", "Principaux flux entre classes"))
    if request.categories:
        title += " \u2013 " + ", ".join(say.label(row) for _, row in _classes_asked(table, request).iterrows())
    figure = page(
        request.title or title,
        f"{say.zone(zone['name'])}, {months}, {unit_name(shown['unit'].iloc[0], say)}",
        say.simulated([vintage]),
        legend_of(shown, say),
        [" ".join(filter(None, notes)), say.source([vintage])],
        0.5 + 0.42 * len(shown),
    )
    # The earlier class on one line, and the later on the next.
    halves = (say.label(row).replace(" → ", "\n→ ", 1).split("\n") for _, row in shown.iterrows())
    names = ["\n".join(wrapped(half, 3.3, 9, most=1) for half in pair) for pair in halves]
    draw_ranking(figure.add_subplot(), shown, names, say)
    return figure
