"""Figures as text, for the reports, the workbench and the terminal."""

import math

from eo_stats.core.languages import Names

SHARES = ("ratio", "1/year")
WHOLE = ("trees", "trees/ha", "parcels")
UNKNOWN = "\u2013"


def plain_number(value: float, unit: str = "ha", scale: float | None = None) -> str:
    """Write a figure in ASCII, as `1,234.5`, with the digits that its size, or `scale`, deserves."""
    if unit in SHARES:
        return f"{100 * value:z.1f} %"
    if unit in WHOLE or abs(value if scale is None else scale) >= 1000:
        return f"{value:z,.0f}"
    small = 5e-4 < abs(value) < 0.05  # a small error must not read as none
    return f"{value:z,.{3 if small else 1}f}"


def number(value: float | None, unit: str = "ha", scale: float | None = None, language: str = "en") -> str:
    """Write a figure for a page, with narrow spaces and a true minus; a dash if it is unknown."""
    if value is None or math.isnan(value):
        return UNKNOWN
    return _typeset(plain_number(value, unit, scale), language)


def formatted(value: float | None, spec: str, language: str = "en") -> str:
    """Write a number for a page as `number` does, but by a format such as `+.1f`."""
    if value is None or math.isnan(value):
        return UNKNOWN
    return _typeset(format(value, spec), language)


def percentage(share: float, digits: int = 0) -> Names:
    """Write a share for a message: in ASCII for the terminal, and in French."""
    text = f"{share:.{digits}%}"
    return text, _typeset(text.replace("%", " %"), "fr")


def _typeset(text: str, language: str) -> str:
    marks = {",": "\u202f", " ": "\u202f", "-": "\u2212", ".": "," if language == "fr" else "."}
    return text.translate(str.maketrans(marks))
