"""Periods and days in words."""

from datetime import date

from babel.dates import format_date

from eo_stats.core.languages import Names, pick
from eo_stats.core.periods import Month


def period_name(period: object, language: str, *, short: bool = False) -> str:
    """Write a month as `June 2024` or `juin 2024`. A year stays as it is."""
    text = str(period)
    if text.isdecimal():
        return text
    return format_date(Month.parse(text).first_day, "MMM y" if short else "MMMM y", language)


def period_names(period: object) -> Names:
    """Write a period in both languages."""
    return period_name(period, "en"), period_name(period, "fr")


def period_in_message(period: object) -> Names:
    """Write a period for a message: in English as commands take it, and in French in words."""
    return str(period), period_name(period, "fr")


def day_name(moment: object, language: str) -> str:
    """Write the day of an ISO date or time, as `1 June 2024` or `1er juin 2024`."""
    day = date.fromisoformat(str(moment)[:10])
    pattern = pick(("d MMMM y", "d'er' MMMM y" if day.day == 1 else "d MMMM y"), language)
    return format_date(day, pattern, language)
