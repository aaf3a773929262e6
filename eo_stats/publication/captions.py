"""What an exported map or chart says of itself, in English or in French."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Month
from eo_stats.publication.indicator_names import Names
from eo_stats.publication.vintages import Vintage

LANGUAGES = ("en", "fr")
_MONTHS = (
    "January February March April May June July August September October November December",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
)
_SHORT_MONTHS = (
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
)
_SIMULATED = ("Simulated data, of no real place.", "Données simulées, qui ne décrivent aucun lieu réel.")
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
        text = names[LANGUAGES.index(self.language)]
        return printable(text.format(**values) if values else text)

    def label(self, row: Mapping[str, str]) -> str:
        """Return the name of a class, or of a row of the indicator table."""
        return self((row["label_en"], row["label_fr"]))

    def month(self, month: Month) -> str:
        """Return a month as in `June 2024`."""
        return f"{self(_MONTHS).split()[month.month - 1]} {month.year}"

    def short_month(self, month: Month) -> str:
        """Return a month's abbreviation, without its year."""
        return self(_SHORT_MONTHS).split()[month.month - 1]

    def span(self, first: Month, last: Month) -> str:
        """Return the time from one month to another."""
        return self.month(last) if first == last else f"{self.month(first)} \u2013 {self.month(last)}"

    def simulated(self, vintages: Sequence[Vintage]) -> str:
        """Return the warning that simulated data carries; nothing for observed data."""
        return self(_SIMULATED) if any(vintage.lineage["simulated"] for vintage in vintages) else ""

    def source(self, vintages: Sequence[Vintage]) -> str:
        """Return the credits of some vintages, with the number of the vintage if there is only one."""
        credits = dict.fromkeys(credit for vintage in vintages for credit in vintage.lineage["credits"])
        published = max(vintage.record["published"] for vintage in vintages)[:10]
        day = self((published, "/".join(reversed(published.split("-")))))
        made = ("eo-stats, as published up to {day}", "eo-stats, publications jusqu'au {day}")
        if len(vintages) == 1:
            made = ("eo-stats, vintage {number}, published on {day}", "eo-stats, version {number} publiée le {day}")
        parts = self(("; ", " ; ")).join([*credits, self(made, day=day, number=vintages[0].number)])
        return self(("Source: {parts}.", "Source : {parts}."), parts=parts)
