"""The report's chart of a series."""

import io
import math

import pandas as pd
from matplotlib.figure import Figure

from eo_stats.core.periods import Month
from eo_stats.estimation.table import BACKCAST, NOWCAST

INK = "#1d2730"
_ACCENT = "#1f5f8b"


def as_png(figure: Figure) -> bytes:
    """Return a figure as a PNG."""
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


def draw_series(rows: pd.DataFrame) -> bytes:
    """Return a PNG with a panel for each category: estimates as dots, nowcasts as dashes, and map counts as rings."""
    groups = list(rows.groupby("label_en", sort=False))
    columns = min(len(groups), 3)
    figure = Figure(figsize=(9.5, 2.4 * math.ceil(len(groups) / columns)), layout="constrained")
    periods = sorted(rows["period"].unique())
    first = Month.parse(periods[0])
    # Evenly spaced in time, since published months may be far apart or next to each other.
    span = first.through(Month.parse(periods[-1]))
    ticks = span[:: math.ceil(len(span) / 4)]
    for index, (label, series) in enumerate(groups, 1):
        axes = figure.add_subplot(math.ceil(len(groups) / columns), columns, index)
        x = series["period"].map(lambda period: Month.parse(period).since(first))
        measured = series["se"].notna()
        axes.vlines(x, series["ci_low"], series["ci_high"], color=_ACCENT, linewidth=4, alpha=0.3)
        carried = series["method"].isin([NOWCAST, BACKCAST])
        for shown, marker in ((measured & ~carried, "o"), (measured & carried, "_")):
            axes.plot(x[shown], series["value"][shown], marker, color=_ACCENT, markersize=5)
        axes.plot(x[~measured], series["value"][~measured], "o", color="#777777", markerfacecolor="white", markersize=5)
        for month in x[series["break"]]:
            axes.axvline(month - 0.5, color="#b3541e", linestyle="--", linewidth=1)
        axes.set_title(f"{label} ({series['unit'].iloc[0]})", size=10, loc="left", parse_math=False)
        axes.set_xticks([month.since(first) for month in ticks], list(map(str, ticks)))
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
        axes.margins(0.2, 0.15)
        axes.spines[["top", "right"]].set_visible(False)
    return as_png(figure)
