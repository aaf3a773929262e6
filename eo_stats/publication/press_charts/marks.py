"""How every chart shows a figure: which may be quoted, and by what mark."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from eo_stats.core.languages import Names
from eo_stats.estimation import table
from eo_stats.publication import quoting
from eo_stats.publication.captions import Captions

ESTIMATE = "estimate"
CAUTION = "caution"
NOWCAST = "nowcast"
MODELLED = "modelled"
COUNTED = "counted"
UNDERCOUNT = "undercount"
INTERVAL_ONLY = "interval only"
SECRET = "secret"
UNKNOWN = "unknown"

BLUE = "#1f5f8b"
GREY = "#66717a"
_BAR = "#b3cde0"
_UNCERTAIN_BAR = "#e3b778"
_OF_QUALITY = {
    table.CAUTION: CAUTION,
    table.NOWCAST: NOWCAST,
    table.MODELLED: MODELLED,
    table.UNDERCOUNT: UNDERCOUNT,
}
#: The marker, its edge and its face, for each kind of figure whose value is shown.
_MARKERS = {
    ESTIMATE: ("o", BLUE, BLUE),
    CAUTION: ("s", BLUE, BLUE),
    NOWCAST: ("o", BLUE, "white"),
    MODELLED: ("s", BLUE, "white"),
    COUNTED: ("D", GREY, "white"),
    UNDERCOUNT: ("^", GREY, "white"),
}
NAMES: dict[str, Names] = {
    ESTIMATE: ("Estimate", "Estimation"),
    CAUTION: ("Estimate, to use with caution", "Estimation, à utiliser avec prudence"),
    NOWCAST: ("Nowcast: carried from a labelled month", "Estimation avancée, reportée d'un mois observé"),
    MODELLED: ("Predicted by a model", "Prédiction d'un modèle"),
    COUNTED: ("From the map: error unknown", "D'après la carte : erreur inconnue"),
    UNDERCOUNT: ("From the map: too low", "D'après la carte : sous-estimé"),
    INTERVAL_ONLY: ("Too uncertain: 95 % interval only", "Trop incertain : seul l'intervalle à 95 %"),
    SECRET: ("Statistical confidentiality", "Secret statistique"),
    UNKNOWN: ("Not available", "Non disponible"),
}
#: What stands in the place of a figure that is not drawn.
SIGNS: dict[str, Names] = {SECRET: ("c", "s"), UNKNOWN: ("na", "nd")}
_INTERVAL = ("95 % interval", "Intervalle à 95 %")
_IN_PERCENT = {"ratio": "%", "1/year": "%/year"}


def quotable(rows: pd.DataFrame) -> pd.DataFrame:
    """Return public rows with the `mark` of each, and without any value that must not be quoted.

    Charts draw only what this gives, so no position, colour or order can tell such a value. Ratios become percents.
    """
    quote = quoting.with_quote(rows)[quoting.QUOTE]
    cases = {
        SECRET: rows["quality"] == table.SUPPRESSED,
        INTERVAL_ONLY: quote == quoting.INTERVAL,
        UNKNOWN: quote == quoting.NOTHING,
        UNDERCOUNT: rows["quality"] == table.UNDERCOUNT,
        COUNTED: quote == quoting.INDICATIVE,
    }
    mark = pd.Series(np.select(list(cases.values()), list(cases), rows["quality"].map(_OF_QUALITY).fillna(ESTIMATE)))
    mark = mark.set_axis(rows.index)
    factor = np.where(rows["unit"].isin(list(_IN_PERCENT)), 100, 1)
    drawn = ~mark.isin(list(SIGNS))
    return rows.drop(columns=table.FIGURES, errors="ignore").assign(
        mark=mark,
        unit=rows["unit"].replace(_IN_PERCENT),
        value=rows["value"].where(mark.isin(list(_MARKERS))) * factor,
        ci_low=rows["ci_low"].where(drawn) * factor,
        ci_high=rows["ci_high"].where(drawn) * factor,
    )


def centres(rows: pd.DataFrame) -> pd.Series:
    """Return what `quotable` rows are ranked by: the value, or else the middle of the interval."""
    return rows["value"].fillna((rows["ci_low"] + rows["ci_high"]) / 2)


def draw_marks(axes: Axes, places: np.ndarray, rows: pd.DataFrame, *, upright: bool, size: float = 6) -> None:
    """Draw `quotable` rows, each at its place along the other axis, with bars and markers of `size` points."""
    bounded = rows["ci_low"].notna().to_numpy()
    colours = np.where(rows["mark"] == INTERVAL_ONLY, _UNCERTAIN_BAR, _BAR)[bounded].tolist()
    ends = rows["ci_low"][bounded], rows["ci_high"][bounded]
    (axes.vlines if upright else axes.hlines)(places[bounded], *ends, colors=colours, linewidth=size, gid="intervals")
    for mark in _MARKERS:
        own = (rows["mark"] == mark).to_numpy()
        points = (places[own], rows["value"][own]) if upright else (rows["value"][own], places[own])
        if own.any():
            axes.plot(*points, **_style(mark, size), zorder=3, clip_on=False, gid="values")


def _style(mark: str, size: float) -> dict:
    marker, edge, face = _MARKERS[mark]
    side = max(size * (1 if marker in "o^" else 0.85), 2)
    sizes = {"markersize": side, "markeredgewidth": np.clip(size / 5, 0.5, 1.2)}
    return {"marker": marker, "markeredgecolor": edge, "markerfacecolor": face, "linestyle": "", **sizes}


def legend_of(rows: pd.DataFrame, say: Captions) -> list[Artist]:
    """Return the key to the markers and the bars that some `quotable` rows are drawn with."""
    marks = set(rows["mark"])
    handles: list[Artist] = [
        Line2D([], [], label=say(NAMES[own]), **_style(own, 6)) for own in _MARKERS if own in marks
    ]
    bars = (
        ((rows["value"].notna() & rows["ci_low"].notna()).any(), _BAR, _INTERVAL),
        (INTERVAL_ONLY in marks, _UNCERTAIN_BAR, NAMES[INTERVAL_ONLY]),
    )
    style: dict = {"linewidth": 6, "solid_capstyle": "butt"}
    return handles + [Line2D([], [], color=colour, label=say(names), **style) for used, colour, names in bars if used]
