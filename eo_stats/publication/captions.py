"""What an exported map or chart says of itself, in English or in French."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.languages import LANGUAGES, Names, pick
from eo_stats.core.periods import Month
from eo_stats.publication.dates import day_name, period_name
from eo_stats.publication.draft import SIMULATED
from eo_stats.publication.vintages import Vintage
from eo_stats.publication.wording import zone_names

# XML cannot hold these, even escaped.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\ufffe\uffff]")


def printable(text: str) -> str:
    """Return a user's text on one line, without the characters that XML forbids."""
    return _CONTROLS.sub(" ", text)


@dataclass(frozen=True)
class Captions:
    """Chooses between the English and the French of each text."""

    language: str

    def __post_init__(self) -> None:
        if self.language not in LANGUAGES:
            raise InputError(f"There is no language '{self.language}'. {suggest(self.language, LANGUAGES)}")

    def __call__(self, names: Names, **values: object) -> str:
        """Return one of two texts, with the values, if any are given, in its braces."""
        text = pick(names, self.language)
        return printable(text.format(**values) if values else text)

    def label(self, row: Mapping[str, str]) -> str:
        """Return the name of a class, or of a row of the indicator table."""
        return self((row["label_en"], row["label_fr"]))

    def zone(self, name: str) -> str:
        """Return a zone's name."""
        return self(zone_names(name))

    def month(self, month: Month) -> str:
        """Return a month as in `June 2024`."""
        return period_name(month, self.language)

    def short_month(self, month: Month) -> str:
        """Return a month's abbreviation, without its year."""
        return period_name(month, self.language, short=True).split()[0]

    def span(self, first: Month, last: Month) -> str:
        """Return the time from one month to another."""
        return self.month(last) if first == last else f"{self.month(first)} \u2013 {self.month(last)}"

    def simulated(self, vintages: Sequence[Vintage]) -> str:
        """Return the warning that simulated data carries; nothing for observed data."""
        return self(SIMULATED) if any(vintage.lineage["simulated"] for vintage in vintages) else ""

    def source(self, vintages: Sequence[Vintage]) -> str:
        """Return the credits of some vintages, with the number of the vintage if there is only one."""
        credits = dict.fromkeys(credit for vintage in vintages for credit in vintage.lineage["credits"])
        day = day_name(max(vintage.record["published"] for vintage in vintages), self.language)
        made = ("eo-stats, as published up to {day}", "eo-stats, publications jusqu'au {day}")
        if len(vintages) == 1:
            made = ("eo-stats, vintage {number}, published on {day}", "eo-stats, édition {number} publiée le {day}")
        parts = self(("; ", " ; ")).join([*credits, self(made, day=day, number=vintages[0].number)])
        return self(("Source: {parts}.", "Source : {parts}."), parts=parts)
