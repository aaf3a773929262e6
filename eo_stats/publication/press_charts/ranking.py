"""Figures one under the other, each with its name, its interval and its numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from eo_stats.publication.captions import Captions
from eo_stats.publication.press_charts.marks import centres, draw_marks
from eo_stats.publication.press_charts.scales import in_words, number_axis


def ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `quotable` rows from the largest down, then those that are not drawn."""
    return rows.loc[centres(rows).sort_values(ascending=False, kind="stable").index]


def draw_ranking(axes: Axes, rows: pd.DataFrame, names: Sequence[str] | None, say: Captions) -> None:
    """Draw `quotable` rows from the top down. Without names, they are too many to be written out."""
    places = np.arange(len(rows))
    draw_marks(axes, places, rows, upright=False, size=7 if names else float(np.clip(220 / len(rows), 0.5, 6)))
    axes.axvline(0, color="#aab2b8", linewidth=0.8, zorder=1)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    number_axis(axes.xaxis, rows["unit"].iloc[0], say)
    axes.grid(axis="x")
    axes.set_yticks(places if names else [], names or [])
    if names:
        numbers = axes.secondary_yaxis("right")
        numbers.set_yticks(places, [in_words(row, say) for _, row in rows.iterrows()])
        numbers.tick_params(length=0, pad=8)
        numbers.spines["right"].set_visible(False)
