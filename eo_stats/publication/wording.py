"""A row of the indicator table in words, in one language."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from eo_stats.core.languages import Names, both, pick
from eo_stats.estimation.table import SUPPRESSED
from eo_stats.publication.indicator_names import FLAGS, LEVELS, UNITS
from eo_stats.publication.methods import METHODS
from eo_stats.publication.numbers import UNKNOWN, number
from eo_stats.publication.quoting import INTERVAL, QUOTE, SHOWN

Row = Mapping[str, Any]
#: Stands for a figure that is too uncertain to quote, as in the tables of Insee and Agreste.
WITHHELD = "ns"
#: What ends the name of a zone that lies partly outside the territory.
PART = " (part)"
#: The name of what no zone of a level covers.
OUTSIDE = "Outside the zones"
_SINGULARS: dict[str, Names] = {"trees": ("tree", "arbre"), "parcels": ("parcel", "parcelle")}
WITHHELD_MEANS = both(
    "ns: too uncertain to quote. Quote its 95 % interval alone.",
    "ns : non significatif, trop incertain pour être cité. Ne citer que son intervalle à 95 %.",
)


def name_in(code: str, names: Mapping[str, Names], language: str) -> str:
    """Return a code's name; or the code, if it is a user's own."""
    return pick(names[code], language) if code in names else code


def unit_name(unit: str, language: str) -> str:
    """Return the unit of a figure as `number` writes it."""
    return name_in(unit, UNITS, language)


def level_name(level: str, language: str) -> str:
    """Return the name of a level of zones."""
    return name_in(level, LEVELS, language).replace("_", " ")


def zone_names(name: str) -> Names:
    """Return a zone's name. Two kinds are not the user's, and are stored in English."""
    if name == OUTSIDE:
        return both("Outside the zones", "Hors zonage")
    return name, f"{name.removesuffix(PART)} (partie)" if name.endswith(PART) else name


def method_name(method: str, language: str) -> str:
    """Return the name of a method, which in English is its code."""
    return pick((method, METHODS[method].french_name if method in METHODS else method), language)


def label(row: Row, language: str) -> str:
    """Return the name of a row's category."""
    return row[f"label_{language}"]


def span(row: Row, scale: float | None = None, side: str = "", *, language: str) -> str:
    """Write a row's 95 % interval. In revisions, `side` may be `_before`."""
    if pd.isna(row[f"ci_low{side}"]):
        return UNKNOWN
    low, high = (number(row[f"ci_{end}{side}"], row["unit"], scale, language) for end in ("low", "high"))
    return pick(both("{low} to {high}", "{low} à {high}", low=low, high=high), language)


def figure(row: Row, scale: float | None = None, side: str = "", *, language: str) -> str:
    """Write a row's figure if it may be quoted, or else what stands for it."""
    quote = row[QUOTE + side]
    if quote in SHOWN:
        return number(row[f"value{side}"], row["unit"], scale, language)
    if row[f"quality{side}"] == SUPPRESSED:
        return pick(FLAGS[SUPPRESSED], language)
    return WITHHELD if quote == INTERVAL else UNKNOWN


def statement(row: Row, scale: float | None = None, *, language: str) -> str:
    """Write what may be quoted of a row, with its unit: the figure, or else its interval."""
    quote = row[QUOTE]
    text = (span if quote == INTERVAL else figure)(row, scale, language=language)
    if quote not in (*SHOWN, INTERVAL):
        return text
    unit = unit_name(row["unit"], language)
    if text == "1" or (text, language) == ("0", "fr"):
        unit = name_in(row["unit"], UNITS | _SINGULARS, language)
    # A share has its sign already.
    return f"{text} {unit.removeprefix('%').strip()}".rstrip()
