"""The report's pictures."""

import io
import math

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from odc.geo.geobox import GeoBox

from eo_stats.core.grid import outline_of

_INK, _ACCENT = "#1d2730", "#1f5f8b"
_MOST_NAMES = 25
#: What a map outlines: by layer, column and value, its colour and its name.
MARKS = {
    ("orchards", "canopy", "crowns"): ("#ffd23f", "Orchard"),
    ("orchards", "canopy", "hedgerow"): ("#ff6b35", "Hedgerow orchard"),
    ("orchards", "canopy", "not seen"): ("#4cc9f0", "Declared, but no planting seen"),
    ("checks", "finding", "built_unrecorded"): ("#ff2d55", "Built but unrecorded"),
    ("checks", "finding", "outside_parcels"): ("#ffd23f", "Built outside any parcel"),
    ("checks", "finding", "recorded_not_seen"): ("#4cc9f0", "Recorded but not seen"),
}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        format="png",
        dpi=140,
        bbox_inches="tight",
        metadata={"Software": None},
        pil_kwargs={"compress_level": 3},
    )
    return buffer.getvalue()


def _outlines(shapes: np.ndarray, colour: str, width: float) -> LineCollection:
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shapes))]
    return LineCollection(rings, colors=colour, linewidths=width, joinstyle="round", capstyle="round")


def draw_map(pixels: np.ndarray, box: GeoBox, zones: gpd.GeoDataFrame, marks: list[tuple[np.ndarray, str]]) -> bytes:
    """Return a PNG of RGBA bands with zones, a scale bar, and some shapes outlined in each colour."""
    west, south, east, north = outline_of(box).bounds
    figure = Figure(figsize=(8, float(np.clip(8 * box.height / box.width, 2, 8))))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels.transpose(1, 2, 0), extent=(west, east, south, north), interpolation="nearest")
    for shapes, colour in marks:
        axes.add_collection(_outlines(shapes, colour, 1.4))
    axes.add_collection(_outlines(zones.geometry.to_numpy(), _INK, 0.8 if len(zones) < 100 else 0.2))
    halo = [withStroke(linewidth=2.5, foreground="white")]
    if 1 < len(zones) <= _MOST_NAMES:
        for name, place in zip(zones["name"], zones.representative_point(), strict=True):
            axes.text(
                place.x,
                place.y,
                name,
                ha="center",
                va="center",
                size=9,
                color=_INK,
                path_effects=halo,
                parse_math=False,
            )
    span = max(east - west, (north - south) / 2)
    power = 10 ** math.floor(math.log10(span / 4))
    length, level = power * max(step for step in (1, 2, 5) if step * power <= span / 4), south - 0.03 * span
    axes.plot([west, west + length], [level, level], color=_INK, linewidth=2.5, solid_capstyle="butt", clip_on=False)
    axes.text(
        west + length + 0.01 * span,
        level,
        f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m",
        va="center",
        size=9,
    )
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_axis_off()
    return _png(figure)


def draw_series(rows: pd.DataFrame) -> bytes:
    """Return a PNG with a panel for each category: estimates with their intervals, and map counts as rings."""
    groups = list(rows.groupby("label_en", sort=False))
    columns = min(len(groups), 3)
    figure = Figure(figsize=(9.5, 2.4 * math.ceil(len(groups) / columns)), layout="constrained")
    periods = sorted(rows["period"].unique())
    months = {period: int(period[:4]) * 12 + int(period[5:]) for period in periods}
    ticks = periods[:: math.ceil(len(periods) / 4)]
    for index, (label, series) in enumerate(groups, 1):
        axes = figure.add_subplot(math.ceil(len(groups) / columns), columns, index)
        x, measured = series["period"].map(months), series["se"].notna()
        axes.vlines(x, series["ci_low"], series["ci_high"], color=_ACCENT, linewidth=4, alpha=0.3)
        axes.plot(x[measured], series["value"][measured], "o", color=_ACCENT, markersize=5)
        axes.plot(x[~measured], series["value"][~measured], "o", color="#777777", markerfacecolor="white", markersize=5)
        for month in x[series["break"]]:
            axes.axvline(month - 0.5, color="#b3541e", linestyle="--", linewidth=1)
        axes.set_title(f"{label} ({series['unit'].iloc[0]})", size=10, loc="left", parse_math=False)
        axes.set_xticks([months[period] for period in ticks], ticks)
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
        axes.margins(0.2, 0.15)
        axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)
