"""The report's map."""

import math

import geopandas as gpd
import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from odc.geo.geobox import GeoBox

from eo_stats.earth.geo.grid import outline_of
from eo_stats.publication.drawing import INK, as_png
from eo_stats.publication.wording import OUTSIDE, PART

_MOST_NAMES = 25


def _outlines(shapes: np.ndarray, colour: str, width: float) -> LineCollection:
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shapes))]
    return LineCollection(rings, colors=colour, linewidths=width, joinstyle="round", capstyle="round")


def draw_map(pixels: np.ndarray, box: GeoBox, zones: gpd.GeoDataFrame, marks: list[tuple[np.ndarray, str]]) -> bytes:
    """Return a PNG of RGBA bands with zones, a scale bar, and some shapes outlined in each colour.

    Args:
        pixels: An 8-bit array of (4, rows, columns).
        box: Where it lies.
        zones: The outlines to draw, in the same CRS.
        marks: Arrays of geometries, each with its colour.
    """
    west, south, east, north = outline_of(box).bounds
    figure = Figure(figsize=(8, float(np.clip(8 * box.height / box.width, 2, 8))))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels.transpose(1, 2, 0), extent=(west, east, south, north), interpolation="nearest")
    for shapes, colour in marks:
        axes.add_collection(_outlines(shapes, colour, 1.4))
    axes.add_collection(_outlines(zones.geometry.to_numpy(), INK, 0.8 if len(zones) < 100 else 0.2))
    halo = [withStroke(linewidth=2.5, foreground="white")]
    if 1 < len(zones) <= _MOST_NAMES:
        for name, place in zip(zones["name"], zones.representative_point(), strict=True):
            axes.text(
                place.x,
                place.y,
                "" if name == OUTSIDE else name.removesuffix(PART),  # one picture serves both languages
                ha="center",
                va="center",
                size=9,
                color=INK,
                path_effects=halo,
                parse_math=False,
            )
    span = max(east - west, (north - south) / 2)
    power = 10 ** math.floor(math.log10(span / 4))
    length = power * max(step for step in (1, 2, 5) if step * power <= span / 4)
    level = south - 0.03 * span
    axes.plot([west, west + length], [level, level], color=INK, linewidth=2.5, solid_capstyle="butt", clip_on=False)
    axes.text(
        west + length + 0.01 * span,
        level,
        f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m",
        va="center",
        size=9,
    )
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_axis_off()
    return as_png(figure)
