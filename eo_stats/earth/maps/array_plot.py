"""Showing the array of a layer in its own colours."""

import json
import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from eo_stats.earth.tiles.reading import colours_of

if TYPE_CHECKING:
    import xarray as xr

_SIDE = 2000
_MOST_ENTRIES = 20


def plot_map(array: xr.DataArray | xr.Dataset, axes: Axes | None = None) -> Axes:
    """Draw what `Project.raster` gives, or a part of it: classes with their legend, and imagery in true colours."""
    import xarray as xr
    from matplotlib import pyplot

    axes = axes or pyplot.subplots(figsize=(10, 6), layout="compressed")[1]
    west, south, east, north = array.rio.bounds()
    step = math.ceil(max(array.sizes["x"], array.sizes["y"]) / _SIDE)
    shown = array.isel(x=slice(None, None, step), y=slice(None, None, step))
    if isinstance(shown, xr.Dataset):
        bands = {str(name): band.values for name, band in shown.items()}
        pixels = colours_of(bands, eight_bit=bool(array.attrs.get("eight_bit"))).transpose(1, 2, 0)
    else:
        pixels = _classes(shown, axes) if "legend" in array.attrs else shown.values
    image = axes.imshow(pixels, extent=(west, east, south, north), interpolation="nearest")
    if pixels.ndim == 2:
        axes.figure.colorbar(image, ax=axes, label=array.attrs.get("long_name", ""))
    axes.set_title(textwrap.fill(array.attrs.get("title", ""), 70), loc="left", size=11, parse_math=False)
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)
    return axes


def _classes(array: xr.DataArray, axes: Axes) -> np.ndarray:
    """Add the legend of the commonest classes, and return the pixels' colours."""
    names = json.loads(array.attrs["legend"])
    colours = json.loads(array.attrs["colours"])
    pixels = np.zeros((*array.shape, 4), np.float32)
    counts = {}
    for value, colour in colours.items():
        own = array.values == int(value)
        pixels[own] = to_rgba(colour)
        if own.any():
            counts[value] = own.sum()
    listed = sorted(counts, key=counts.__getitem__)[-_MOST_ENTRIES:]
    handles = [Patch(facecolor=colours[value], label=names[value]) for value in counts if value in listed]
    if len(counts) > len(listed):
        handles.append(Patch(facecolor="none", label=f"… (+{len(counts) - len(listed)})"))
    legend = axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return pixels
