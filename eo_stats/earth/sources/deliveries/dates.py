"""The date in the name of a file or of a folder."""

import re
from datetime import date

from eo_stats.core.errors import InputError

_YEAR = r"(?P<year>19[5-9]\d|20\d\d)"
_DATES = [
    re.compile(rf"(?<!\d){_YEAR}(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?!\d)"),
    re.compile(rf"(?<!\d)(?P<day>\d\d)(?P<mark>[-_.])(?P<month>\d\d)(?P=mark){_YEAR}(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}[-_.]?(?P<month>0[1-9]|1[0-2])(?!\d)"),
]


def date_in(name: str) -> date | None:
    """Return the date in a file's name, or None if there is none.

    The forms are 20240617, 2024-06-17, 17-06-2024, and 2024-06, which stands for the 15th.

    Raises:
        InputError: If the year comes last, and the day could be the month.
    """
    for pattern in _DATES:
        for found in pattern.finditer(name):
            year = int(found["year"])
            month = int(found["month"])
            day = int(found.groupdict().get("day", 15))
            if pattern is _DATES[1] and day <= 12 and day != month:
                raise InputError(f"In {name}, '{found[0]}' could be day first or month first. Rename it year first.")
            try:
                return date(year, month, day)
            except ValueError:
                continue
    return None
