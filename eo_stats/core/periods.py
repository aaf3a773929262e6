"""The month, for which every product runs, and the year, whose table is made from its months."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime

from eo_stats.core.errors import InputError

_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})")
_MONTH_FIRST = re.compile(r"(?P<month>\d{1,2})[-/.](?P<year>\d{4})")


@dataclass(frozen=True, order=True)
class Month:
    """A calendar month, written `2024-06`."""

    year: int
    month: int

    @classmethod
    def parse(cls, text: str) -> Month:
        """Read `2024-06` or `06/2024`."""
        found = _YEAR_FIRST.fullmatch(text.strip()) or _MONTH_FIRST.fullmatch(text.strip())
        if not found or not 1 <= int(found["month"]) <= 12 or not 1950 <= int(found["year"]) <= 2200:
            raise InputError(f"'{text}' is not a month. Write the year and the month, as in 2024-06.")
        return cls(int(found["year"]), int(found["month"]))

    @classmethod
    def of(cls, day: date) -> Month:
        """Return the month that holds a day."""
        return cls(day.year, day.month)

    @property
    def first_day(self) -> date:
        """The first day of the month."""
        return date(self.year, self.month, 1)

    @property
    def last_day(self) -> date:
        """The last day of the month."""
        return date(self.year, self.month, calendar.monthrange(self.year, self.month)[1])

    def shifted(self, months: int) -> Month:
        """Return the month that many months later, or earlier if negative."""
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Month(year, month + 1)

    def since(self, earlier: Month) -> int:
        """Return the number of months from an earlier month to this one."""
        return (self.year - earlier.year) * 12 + self.month - earlier.month

    def through(self, last: Month) -> list[Month]:
        """Return the months from this one to another, both included."""
        return [self.shifted(count) for count in range(last.since(self) + 1)]

    def require_ended(self) -> Month:
        """Return the month, unless some of its imagery is still to be taken."""
        if self >= Month.of(datetime.now(UTC)):
            raise InputError(f"{self} has not ended yet. Give an earlier period.")
        return self

    def __str__(self) -> str:
        return f"{self.year:04d}-{self.month:02d}"


@dataclass(frozen=True, order=True)
class Year:
    """A calendar year, written `2024`."""

    year: int

    @property
    def last_day(self) -> date:
        """The last day of the year."""
        return date(self.year, 12, 31)

    def require_ended(self) -> Year:
        """Return the year, unless some of its months are still to come."""
        if self.year >= datetime.now(UTC).year:
            raise InputError(f"{self} has not ended yet. Give an earlier year, or a month.")
        return self

    def __str__(self) -> str:
        return f"{self.year:04d}"


type Period = Month | Year


def parse_period(text: str) -> Period:
    """Read a month, or a year such as `2024`."""
    if re.fullmatch(r"(19[5-9]|2[01]\d)\d", text.strip()):
        return Year(int(text))
    try:
        return Month.parse(text)
    except InputError:
        raise InputError(f"'{text}' is not a month or a year. Write it as in 2024-06, or 2024.") from None


def month_of_date(text: str) -> str | None:
    """Return the month of `2024-06`, `06/2024`, `2024-06-17` or `17/06/2024`, with or without a time; else None."""
    parts = re.split(r"[-/.]", re.split(r"[ T]", text.strip())[0])
    if len(parts) == 3:
        day = parts.pop(-1 if len(parts[0]) == 4 else 0)
        if not day.isdecimal() or not 1 <= int(day) <= 31:
            return None
    try:
        return str(Month.parse("-".join(sorted(parts, key=len, reverse=True))))
    except InputError:
        return None
