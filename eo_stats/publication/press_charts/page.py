"""The frame of every chart: its title, its key, its notes and its source; and its files."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from eo_stats.core.errors import InputError
from eo_stats.core.local_files import replacing
from eo_stats.publication.captions import printable
from eo_stats.publication.drawing import INK
from eo_stats.publication.press_charts.marks import GREY

#: In inches. A PNG has 1,800 pixels across.
WIDTH = 9
_DPI = 200
_MARGIN = 0.25
_WARNING = "#b3261e"
_KEY_SIZE = 8.5
_STYLE = {
    "text.parse_math": False,  # a name with two dollar signs is still a name
    "svg.fonttype": "none",  # so that an editor can change the words
    "svg.hashsalt": "eo-stats",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#aab2b8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "grid.color": "#e4e8eb",
    "xtick.color": "#aab2b8",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "hatch.linewidth": 0.6,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Draw in the charts' own style, whatever a user's or a notebook's is."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def _inches(text: str, size: float, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return TextToPath().get_text_width_height_descent(text, font, ismath=False)[0] / 72


def wrapped(text: str, inches: float, size: float, weight: str = "normal", most: int = 12) -> str:
    """Break a text into at most `most` lines that fit a width."""
    text = printable(text)
    letters = max(math.ceil(len(text) * inches / max(_inches(text, size, weight), 0.01)), 4)
    while True:
        lines = textwrap.wrap(text, letters, max_lines=most, placeholder="…")
        if letters <= 4 or all(_inches(line, size, weight) <= inches for line in lines):
            return "\n".join(lines)
        letters -= 1


def page(title: str, subtitle: str, warning: str, key: Sequence[Artist], notes: Sequence[str], height: float) -> Figure:
    """Return a figure with its texts in place, whose layout leaves `height` inches for the axes.

    Args:
        title: What it shows.
        subtitle: Where, when and in what unit.
        warning: That its data is simulated, if it is.
        key: The handles of its legend.
        notes: The lines below it, with the source last.
        height: Of the room for the axes.
    """
    room = WIDTH - 2 * _MARGIN

    def block(text: str, size: float, colour: str, weight: str = "normal") -> tuple[dict, float]:
        lines = wrapped(text, room, size, weight)
        style = {"s": lines, "size": size, "color": colour, "weight": weight, "va": "top", "linespacing": 1.3}
        return style, (lines.count("\n") + 1.3) * 1.3 * size / 72

    above = [block(title, 14, INK, "bold"), block(subtitle, 10.5, GREY)]
    above += [block(warning, 10, _WARNING, "bold")] if warning else []
    below = [block(note, 8, GREY) for note in notes if note]
    columns = _key_columns([_inches(str(handle.get_label()), _KEY_SIZE) + 0.6 for handle in key], room)
    top = 1.5 * _MARGIN + sum(inches for _, inches in above)
    key_height = 0.15 + 0.2 * math.ceil(len(key) / columns)
    bottom = _MARGIN / 2 + sum(inches for _, inches in below)
    total = top + height + key_height + bottom
    figure = Figure(figsize=(WIDTH, total), facecolor="white", label=title)
    inner = (_MARGIN / WIDTH, (bottom + key_height) / total, room / WIDTH, height / total)
    figure.set_layout_engine("constrained", rect=inner, hspace=0.07, wspace=0.05)
    for level, blocks in ((total - _MARGIN, above), (bottom, below)):
        for style, inches in blocks:
            figure.text(_MARGIN / WIDTH, level / total, **style)
            level -= inches
    if key:
        corner = (_MARGIN / WIDTH, (bottom + key_height - 0.08) / total)
        placement: dict = {"loc": "upper left", "bbox_to_anchor": corner, "borderaxespad": 0, "borderpad": 0}
        figure.legend(handles=key, ncols=columns, frameon=False, fontsize=_KEY_SIZE, **placement)
    return figure


def _key_columns(widths: Sequence[float], room: float) -> int:
    """Return the most columns in which entries of these widths fit."""
    for columns in range(len(widths), 1, -1):
        if sum(part.max() for part in np.array_split(np.array(widths), columns)) <= room:
            return columns
    return 1


def require_picture_names(paths: Sequence[Path]) -> None:
    """Refuse a file whose name gives no format that charts have."""
    for path in paths:
        if path.suffix.lower() not in (".svg", ".png"):
            raise InputError(f"{path} must end in .svg or .png.")


def save(figure: Figure, paths: Sequence[Path]) -> None:
    """Write a chart to each file, as its name says. None appears until all are drawn."""
    require_picture_names(paths)
    with ExitStack() as stack, chart_style():
        for path in paths:
            kind = path.suffix.lower()[1:]
            metadata = {"Title": printable(str(figure.get_label()))} | ({"Date": None} if kind == "svg" else {})
            figure.savefig(stack.enter_context(replacing(path)), format=kind, dpi=_DPI, metadata=metadata)
