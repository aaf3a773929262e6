"""The chart of an indicator month after month, with a panel for each category."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Month, Year
from eo_stats.estimation.table import TERRITORY, UNMAPPED
from eo_stats.publication.captions import Captions
from eo_stats.publication.presentation import Presentation, zones_in
from eo_stats.publication.press_charts.marks import GREY, NAMES, SIGNS, UNKNOWN, draw_marks, legend_of, quotable
from eo_stats.publication.press_charts.page import WIDTH, page, wrapped
from eo_stats.publication.press_charts.request import ChartRequest, require_checked
from eo_stats.publication.press_charts.scales import number_axis, unit_name
from eo_stats.publication.selection import zone_named
from eo_stats.publication.vintages import Vintage, Vintages, joined

_MOST_PANELS = 24
_BREAK: dict = {"color": "#b3541e", "linestyle": (0, (4, 3)), "linewidth": 1}
_SIGN: dict = {"color": GREY, "ha": "center", "va": "center", "size": 8, "style": "italic"}
_BREAK_NAME = ("Break: other method, model, sensor or outline", "Rupture : autre méthode, modèle, capteur ou contour")
_SCALES = (
    "Each panel has its own scale, which may not start at zero.",
    "Chaque graphique a sa propre échelle, qui peut ne pas partir de zéro.",
)
_SCALE = ("The scale may not start at zero.", "L'échelle peut ne pas partir de zéro.")
_SINCE = ("Each figure runs from an earlier month: {spans}.", "Chaque chiffre part d'un mois antérieur : {spans}.")
# A zone whose area moves by less than this share has only been drawn more finely.
_SAME_AREA = 0.005


def _months(vintages: Vintages, request: ChartRequest) -> list[Vintage]:
    """Return the vintages of a series. It is one of years if a year is asked for."""
    annual = isinstance(request.first or request.period, Year)
    every = [vintages.get(year) for year in vintages.years()] if annual else vintages.each_month()
    # Periods of one kind sort as their texts do.
    first = str(request.first or "")
    last = str(request.period or "9")
    months = [vintage for vintage in every if first <= str(vintage.covers) <= last]
    if not months:
        asked = f" from {request.first}" * bool(request.first) + f" to {request.period}" * bool(request.period)
        published = listing((vintage.covers for vintage in every), 24)
        kind = "years" if annual else "months"
        raise InputError(f"Nothing is published{asked}. The published {kind} are {published}.")
    for vintage in months:
        require_checked(vintage)
    return months


def _redrawn(presentation: Presentation, months: Sequence[Vintage], zone: pd.Series) -> list[str]:
    """Return the months in which a zone has another outline than before, as when communes merge under one's code."""
    redrawn = []
    before = None
    for vintage, earlier in zip(months, [None, *months], strict=False):
        outlines = vintage.record.get("territory")
        if earlier and outlines and outlines == earlier.record.get("territory"):
            continue
        zones = presentation.zones_of(vintage)
        own = zones[(zones["level"] == zone["level"]) & (zones["code"] == zone["code"])]
        if len(own) and "area_ha" in own:
            area = own["area_ha"].iloc[0]
            if before and not math.isclose(area, before, rel_tol=_SAME_AREA):
                redrawn.append(str(vintage.period))
            before = area
    return redrawn


def draw_series(vintages: Vintages, presentation: Presentation, request: ChartRequest) -> Figure:
    """Return the chart of a zone's series, from each month's current vintage."""
    say = request.say
    months = _months(vintages, request)
    zone = zone_named(zones_in(months[-1].table()), request.zone, request.level)
    wanted = {"level": zone["level"]} | ({} if zone["level"] == TERRITORY else {"territory": zone["code"]})
    # A year is drawn at its reference month.
    table = joined([(own.table(**wanted).assign(period=str(own.period)), own.number, own.lineage) for own in months])
    rows = request.chosen(table, next(iter(presentation.subject.indicators)))
    unmapped = rows["category"] == UNMAPPED
    if not request.categories and (rows["value"][unmapped] == 0).all():
        rows = rows[~unmapped]
    panels = dict(list(quotable(rows).groupby("category", sort=False)))
    if len(panels) > _MOST_PANELS:
        raise InputError(f"{len(panels)} categories are too many. Choose up to {_MOST_PANELS}, with --category.")
    shown = pd.concat(panels.values())
    periods = sorted(map(Month.parse, shown["period"].unique()))
    # Published months in which a category has no row are unknown, not skipped.
    periods = [month for month in map(Month.parse, table["period"].unique()) if periods[0] <= month <= periods[-1]]
    changes = {*table.loc[table["break"], "period"], *_redrawn(presentation, months, zone)}
    breaks = [month for month in periods[1:] if str(month) in changes]
    used = [vintage for vintage in months if vintage.period in periods]
    panels = {code: _every_month(own, periods, say) for code, own in panels.items()}
    columns = 1 if len(panels) == 1 else 2 if len(panels) in (2, 4) else 3
    lines = math.ceil(len(panels) / columns)
    key = legend_of(shown, say)
    if breaks:
        key.append(Line2D([], [], label=say(_BREAK_NAME), **_BREAK))
    figure = page(
        request.heading(presentation.subject, shown),
        f"{say.zone(zone['name'])}, {say.span(periods[0], periods[-1])}, {unit_name(shown['unit'].iloc[0], say)}",
        say.simulated(used),
        key,
        [_notes(pd.concat(panels.values()), len(panels), say), say.source(used)],
        lines * (3.6, 2.7, 2.1)[columns - 1] + (0.6 if columns == 3 and lines == 1 else 0),
    )
    for index, own in enumerate(panels.values(), 1):
        axes = figure.add_subplot(lines, columns, index)
        _draw_panel(axes, own, periods, breaks, columns, say)
        if columns > 1:
            axes.set_title(wrapped(own["name"].iloc[0], WIDTH / columns - 0.8, 9.5, "bold", 2), size=9.5, weight="bold")
    return figure


def _every_month(rows: pd.DataFrame, periods: Sequence[Month], say: Captions) -> pd.DataFrame:
    whole = rows.set_index("period").reindex(list(map(str, periods)))
    return whole.assign(mark=whole["mark"].fillna(UNKNOWN), unit=rows["unit"].iloc[0], name=say.label(rows.iloc[-1]))


def _notes(rows: pd.DataFrame, panels: int, say: Captions) -> str:
    notes = [say(_SCALES if panels > 1 else _SCALE)]
    for mark, sign in SIGNS.items():
        if (rows["mark"] == mark).any():
            notes.append(say(("{sign}: {name}.", "{sign} : {name}."), sign=say(sign), name=say(NAMES[mark]).lower()))
    measured = rows["since"].dropna()
    if pairs := sorted({(since, period) for period, since in measured.items() if "-" in since}):
        spans = ", ".join(say.span(*map(Month.parse, pair)) for pair in pairs)
        notes.append(say(_SINCE, spans=spans))
    return " ".join(notes)


def _draw_panel(
    axes: Axes, rows: pd.DataFrame, periods: Sequence[Month], breaks: Sequence[Month], columns: int, say: Captions
) -> None:
    first = periods[0]
    span = first.through(periods[-1])
    places = np.array([month.since(first) for month in periods])
    draw_marks(axes, places, rows, upright=True, size=float(np.clip(300 / columns / len(span), 1.5, 8 - columns)))
    for month in breaks:
        axes.axvline(month.since(first) - 0.5, **_BREAK, gid="break")
    # No line joins the figures: it would give a value to the months that have none.
    axes.margins(y=0.15)
    low, high = axes.get_ylim()
    least = rows[["value", "ci_low"]].min(axis=None)
    if least >= 0 and rows["ci_low"].isna().all():
        # Without an interval to judge it by, a close view would make the map's noise look like a trend.
        axes.set_ylim(0, 1.15 * rows["value"].max() or 1)
    else:
        axes.set_ylim(max(low, 0) if least >= 0 else low, high)
    signed = rows["mark"].isin(list(SIGNS)).to_numpy()
    for place, mark in zip(places[signed], rows["mark"][signed], strict=True):
        # At mid-height, where it cannot be taken for a zero.
        axes.text(place, 0.5, say(SIGNS[mark]), transform=axes.get_xaxis_transform(), **_SIGN)
    number_axis(axes.yaxis, rows["unit"].iloc[0], say)
    if signed.all():
        axes.set_yticks([])
    axes.grid(axis="y")
    axes.set_xlim(-0.8, len(span) - 0.2)
    ticks = _ticks(periods, span, (13, 7, 5)[columns - 1])
    axes.set_xticks([month.since(first) for month in ticks], [f"{say.short_month(own)}\n{own.year}" for own in ticks])
    axes.tick_params(labelsize=8)


def _ticks(periods: Sequence[Month], span: Sequence[Month], most: int) -> list[Month]:
    """Return at most `most` evenly spaced months, and only published ones if they keep to one rhythm."""
    rhythm = math.gcd(*(month.since(periods[0]) for month in periods)) or 1
    steps = (step for step in count(rhythm, rhythm) if 12 % step == 0 or step % 12 == 0 or step == rhythm)
    return list(span[:: next(step for step in steps if len(span[::step]) <= most)])
