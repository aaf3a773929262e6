"""Figures as text, for the reports, the workbench and the terminal."""

import math

_SHARES = ("ratio", "1/year")
_WHOLE = ("trees", "trees/ha", "parcels")


def plain_number(value: float, unit: str = "ha", scale: float | None = None) -> str:
    """Write a figure in ASCII, as `1,234.5`, with the digits that its size, or `scale`, deserves."""
    if unit in _SHARES:
        return f"{100 * value:z.1f} %"
    if unit in _WHOLE or abs(value if scale is None else scale) >= 1000:
        return f"{value:z,.0f}"
    small = 5e-4 < abs(value) < 0.05  # a small error must not read as none
    return f"{value:z,.{3 if small else 1}f}"


def number(value: float | None, unit: str = "ha", scale: float | None = None, language: str = "en") -> str:
    """Write a figure for a page, with narrow spaces and a true minus; a dash if it is unknown."""
    if value is None or math.isnan(value):
        return "\u2013"
    marks = {",": "\u202f", " ": "\u202f", "-": "\u2212", ".": "," if language == "fr" else "."}
    return plain_number(value, unit, scale).translate(str.maketrans(marks))
