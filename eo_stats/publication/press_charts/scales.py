"""Units, axes and figures as a chart writes them."""

import math

import pandas as pd
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from eo_stats.publication.captions import Captions
from eo_stats.publication.indicator_names import Names
from eo_stats.publication.numbers import number
from eo_stats.publication.press_charts.marks import NAMES

_UNITS: dict[str, Names] = {
    "ha": ("hectares", "en hectares"),
    "ha/year": ("hectares a year", "en hectares par an"),
    "trees": ("number of trees", "en nombre d'arbres"),
    "trees/ha": ("trees a hectare", "en arbres par hectare"),
    "parcels": ("number of parcels", "en nombre de parcelles"),
    "%": ("percent", "en %"),
    "%/year": ("percent a year", "en % par an"),
    "% of zone": ("percent of the zone's area", "en % de la superficie de la zone"),
}


def unit_name(unit: str, say: Captions) -> str:
    """Return a unit in words. That of an added product stays as it is."""
    return say(_UNITS.get(unit, (unit, unit)))


def round_number(value: float, say: Captions) -> str:
    """Write a tick or the limit of a class, with all its decimals and no others."""
    whole, _, decimals = f"{abs(value):.9f}".rstrip("0").partition(".")
    sign = "\u2212" if round(value, 9) < 0 else ""
    return sign + number(int(whole), scale=math.inf) + (say((".", ",")) + decimals if decimals else "")


def number_axis(axis: Axis, unit: str, say: Captions) -> None:
    """Give an axis a few round ticks, in the chart's language."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3, integer=unit in ("trees", "parcels")))
    axis.set_major_formatter(FuncFormatter(lambda value, _: round_number(value, say)))


def in_words(row: pd.Series, say: Captions) -> str:
    """Write a `quotable` row as its value and its interval, as far as it has them."""
    value, low, high = (number(row[name], row["unit"], None, say.language) for name in ("value", "ci_low", "ci_high"))
    interval = "" if pd.isna(row["ci_low"]) else say(("{low} to {high}", "{low} à {high}"), low=low, high=high)
    if pd.isna(row["value"]):
        return interval or say(NAMES[row["mark"]])
    return f"{value} ({interval})" if interval else value
