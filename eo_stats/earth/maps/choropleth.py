"""The chart of one figure by zone: a choropleth map, beside every zone's interval."""

import math
from itertools import pairwise

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Month
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.publication.captions import Captions
from eo_stats.publication.drawing import INK
from eo_stats.publication.numbers import number
from eo_stats.publication.press_charts.marks import INTERVAL_ONLY, NAMES, SECRET, UNKNOWN, legend_of, quotable
from eo_stats.publication.press_charts.page import page, wrapped
from eo_stats.publication.press_charts.ranking import draw_ranking, ranked
from eo_stats.publication.press_charts.request import ChartRequest, require_checked
from eo_stats.publication.press_charts.scales import round_number, unit_name
from eo_stats.publication.selection import zones_of_level
from eo_stats.publication.vintages import Vintage
from eo_stats.publication.wording import level_name

_MOST_NAMED = 20
_CLASSES = 5
# The share of the zones by which a limit may move, to be a round number.
_SLACK = 0.04
_EDGE = "#7d878f"
#: The face and the hatching of a zone whose value is not shown. None of them is a colour of the scale.
_UNCOLOURED = {INTERVAL_ONLY: ("#fbeed9", "////"), SECRET: ("#d9d9d9", "xxxx"), UNKNOWN: ("#ffffff", "....")}
_RANKED = ("Zones, from the highest to the lowest", "Zones, par ordre décroissant")


def _figures(vintage: Vintage, zones: gpd.GeoDataFrame, main: str, request: ChartRequest) -> gpd.GeoDataFrame:
    """Return each zone with its `quotable` figure. A zone that has no row is unknown."""
    level = zones["level"].iloc[0]
    rows = request.chosen(vintage.table(level=level), main)
    if rows["category"].nunique() > 1:
        names = listing(
            dict.fromkeys(f"{row['category']} ({request.say.label(row)})" for _, row in rows.iterrows()), 20
        )
        raise InputError(f"A map shows one category. Give one --category among: {names}.")
    rows = quotable(rows)
    common = rows[["indicator", "category", "unit", "label_en", "label_fr", "since"]].iloc[0]
    figures = zones.join(rows.set_index("territory")[["mark", "value", "ci_low", "ci_high"]], on="code")
    figures = figures.assign(mark=figures["mark"].fillna(UNKNOWN), **common)
    if request.share:
        if common["unit"] != "ha":
            raise InputError(f"{common['indicator']} is not an area, so it has no share of a zone. Leave out --share.")
        for column in ("value", "ci_low", "ci_high"):
            figures[column] *= 100 / figures["area_ha"]
        figures["unit"] = "% of zone"
    return ranked(figures)


def class_limits(values: np.ndarray) -> list[float]:
    """Return round limits that put about as many values in each class, and some in all. Zero parts the two signs."""
    limits = [0.0] if values.min() < 0 <= values.max() else []
    for share in np.arange(1, _CLASSES) / _CLASSES:
        low = np.quantile(values, share - _SLACK, method="lower")
        high = np.quantile(values, share + _SLACK, method="higher")
        tried = sorted([*limits, _roundest(float(low), float(high))])
        if len(np.unique(np.searchsorted(tried, values, "right"))) > len(tried):
            limits = tried
    return limits


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits that lies above one value, and up to another."""
    for places in range(-12, 10):
        rounded = round(math.floor(high * 10.0**places) / 10.0**places, places)
        if low < rounded <= high:
            return rounded
    return high


def _classes(values: pd.Series, say: Captions) -> tuple[pd.Series, list[Artist]]:
    """Return the colour of each value, and the key to the colours."""
    known = values.dropna()
    if known.empty:
        return known, []
    limits = class_limits(known.to_numpy())
    negative = sum(limit <= 0 for limit in limits) if known.max() >= 0 else len(limits) + 1
    shades = [*colormaps["Purples"](np.linspace(0.85, 0.35, negative))]
    shades += [*colormaps["GnBu"](np.linspace(0.2, 0.95, len(limits) + 1 - negative))]
    colours = list(map(to_hex, shades))
    written = [round_number(limit, say) for limit in limits]
    names = [say(("{low} to under {high}", "{low} à moins de {high}"), low=a, high=b) for a, b in pairwise(written)]
    if written:
        names.insert(0, say(("Under {limit}", "Moins de {limit}"), limit=written[0]))
        names.append(say(("{limit} or more", "{limit} ou plus"), limit=written[-1]))
    else:
        ends = dict.fromkeys(number(end, language=say.language) for end in (known.min(), known.max()))
        names = [say((" to ", " à ")).join(ends)]
    key: list[Artist] = [
        Patch(fc=colour, ec=_EDGE, lw=0.4, label=name) for colour, name in zip(colours, names, strict=True)
    ]
    return pd.Series(np.array(colours)[np.searchsorted(limits, known, "right")], known.index), key[::-1]


def _path(shape: shapely.Geometry) -> Path:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
    return Path.make_compound_path(*(Path(shapely.get_coordinates(ring), closed=True) for ring in rings))


def _draw_zones(axes: Axes, figures: gpd.GeoDataFrame, say: Captions) -> list[Artist]:
    """Draw the map, and return the key to it."""
    west, south, east, north = figures.total_bounds
    # Finer than a pixel of the PNG, and small enough for an SVG.
    paths = figures.simplify(max(east - west, north - south) / 2500).map(_path)
    colours, key = _classes(figures["value"], say)
    line: dict = {"edgecolors": _EDGE, "linewidths": 0.6 if len(figures) < 100 else 0.2}
    axes.add_collection(PathCollection(list(paths[colours.index]), facecolors=list(colours), gid="coloured", **line))
    for mark, (face, hatch) in _UNCOLOURED.items():
        if len(own := paths[figures["mark"] == mark]):
            axes.add_collection(PathCollection(list(own), facecolors=face, hatch=hatch, gid=mark, **line))
            name = ("Too uncertain", "Trop incertain") if mark == INTERVAL_ONLY else NAMES[mark]
            key.append(Patch(fc=face, ec=_EDGE, lw=0.4, hatch=hatch, label=say(name)))
    span = max(east - west, north - south)
    if len(figures) <= _MOST_NAMED:
        _number_zones(axes, figures, colours, span)
    _draw_scale_bar(axes, west, south - 0.04 * span, span, say)
    axes.set(xlim=(west - 0.01 * span, east + 0.01 * span), ylim=(south - 0.07 * span, north + 0.01 * span))
    axes.set_aspect("equal")
    axes.set_axis_off()
    return key


def _number_zones(axes: Axes, figures: gpd.GeoDataFrame, colours: pd.Series, span: float) -> None:
    """Write each zone's rank on it. A zone that its number would hide lends it a ring of its colour."""
    room = 0.06 * span
    taken: list[tuple[float, float]] = []
    for rank, (index, zone) in enumerate(figures.iterrows(), 1):
        ((x, y),) = shapely.get_coordinates(zone.geometry.representative_point())
        while any(math.dist((x, y), other) < room for other in taken):
            x += room / 4
        taken.append((x, y))
        ring = colours.get(index) or _UNCOLOURED[zone["mark"]][0]
        disc = {"boxstyle": "circle,pad=0.25", "fc": "white", "ec": ring, "lw": 3 * (zone.geometry.area < room**2)}
        axes.text(x, y, str(rank), ha="center", va="center", size=8, bbox=disc)


def _draw_scale_bar(axes: Axes, west: float, south: float, span: float, say: Captions) -> None:
    length = float(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, span)[1])
    axes.plot([west, west + length], [south, south], color=INK, linewidth=2, solid_capstyle="butt", clip_on=False)
    written = f"{round_number(length / 1000, say)} km" if length >= 1000 else f"{round_number(length, say)} m"
    axes.text(west + length + 0.015 * span, south, written, va="center", size=8)


def draw_choropleth(vintage: Vintage, presentation: MapPresentation, request: ChartRequest) -> Figure:
    """Return the chart of a figure over the zones of a level; by default, the finest."""
    say = request.say
    require_checked(vintage)
    zones = presentation.zones_of(vintage)
    if zones["level"].nunique() == 1:
        raise InputError(f"{vintage.period} was published without zones. Add a [zones] table, and run it again.")
    zones_shown = zones_of_level(zones, request.level or zones["level"].iloc[1:].value_counts().idxmax())
    figures = _figures(vintage, zones_shown, next(iter(presentation.subject.indicators)), request)
    first = figures.iloc[0]
    months = say.span(Month.parse(first["since"]) if "-" in first["since"] else vintage.period, vintage.period)
    by = say(("by {level}", "par {level}"), level=level_name(first["level"], say.language))
    named = len(figures) <= _MOST_NAMED
    west, south, east, north = figures.total_bounds
    map_height = float(np.clip((6.2 if named else 5.6) * (north - south) / (east - west), 2.4, 4.4 if named else 5.6))
    heights = [map_height, 0.45 + 0.26 * len(figures)] if named else [map_height, 0.8]
    figure = page(
        request.heading(presentation.subject, figures),
        f"{zones['name'].iloc[0]}, {by}, {months}, {unit_name(first['unit'], say)}",
        say.simulated([vintage]),
        legend_of(figures, say),
        [say.source([vintage])],
        sum(heights),
    )
    # Each has its own margins, so that long names do not narrow the map.
    grid = figure.add_gridspec(2, 1 if named else 2, height_ratios=heights, width_ratios=None if named else (2.3, 1))
    if named:
        top = grid[0].subgridspec(1, 2, width_ratios=(3, 1))
        ground, beside, ranking = (figure.add_subplot(place) for place in (top[0], top[1], grid[1]))
    else:
        ground, beside, ranking = (figure.add_subplot(place) for place in (grid[0, 0], grid[1, 0], grid[:, 1]))
    key = _draw_zones(ground, figures, say)
    beside.legend(handles=key, loc="center left", ncols=1 if named else 3, frameon=False, fontsize=8.5, borderaxespad=0)
    beside.set_axis_off()
    drawn = figures[figures["value"].notna() | figures["ci_low"].notna()]
    if named:
        names = [wrapped(say.zone(name), 2.4, 9, most=1) for name in figures["name"]]
        names = [f"{name}  {rank:>2}" for rank, name in enumerate(names, 1)]
        draw_ranking(ranking, figures, names, say)
    elif len(drawn):
        draw_ranking(ranking, drawn, None, say)
        ranking.set_title(say(_RANKED), size=8.5)
    else:
        ranking.set_axis_off()
    return figure
