"""What is asked of a chart, and the public rows that answer it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Period
from eo_stats.estimation.table import TERRITORY, TOTAL
from eo_stats.publication.captions import Captions
from eo_stats.publication.draft import Subject
from eo_stats.publication.explanation import select
from eo_stats.publication.vintages import Vintage

KINDS = ("series", "map", "flows")


@dataclass(frozen=True)
class ChartRequest:
    """The options of `eo-stats export chart`.

    Attributes:
        kind: One of `KINDS`.
        indicator: By default, the product's main one.
        categories: Their codes or names; by default, all.
        zone: Its code or name; by default, the whole territory.
        level: That of the zone, or of a map's zones.
        period: The month or the year, or the last one of a series.
        first: The first one of a series.
        vintage: By default, the current one.
        share: Whether a map gives areas as shares of their zones.
        title: In place of the indicator's name.
        language: That of every word and number.
    """

    kind: str = "series"
    indicator: str | None = None
    categories: Sequence[str] = ()
    zone: str | None = None
    level: str | None = None
    period: Period | None = None
    first: Period | None = None
    vintage: int | None = None
    share: bool = False
    title: str | None = None
    language: str = "en"

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"There is no kind of chart '{self.kind}'. {suggest(self.kind, KINDS)}")
        if self.first and self.period and type(self.first) is not type(self.period):
            raise InputError(f"A series cannot run from {self.first} to {self.period}. Give two months, or two years.")
        # An option that did nothing would let its user misread the chart.
        unused = {
            "--from": self.first and self.kind != "series",
            "--vintage": self.vintage and self.kind == "series",
            "--share": self.share and self.kind != "map",
            "--zone": self.zone and self.kind == "map",
            "--indicator": self.indicator not in (None, "flow") and self.kind == "flows",
        }
        for option, given in unused.items():
            if given:
                raise InputError(f"{option} does not apply to a chart of the kind {self.kind}. Leave it out.")

    @property
    def say(self) -> Captions:
        """Its language."""
        return Captions(self.language)

    def heading(self, subject: Subject, rows: pd.DataFrame) -> str:
        """Return the title asked for; else the product and the indicator of some rows, and their only category."""
        if self.title:
            return self.title
        say = self.say
        last = rows.iloc[-1]
        what = say(subject.indicators.get(last["indicator"], (last["indicator"],) * 2))
        title = say(subject.names) + say((": ", " : ")) + what[0].lower() + what[1:]
        alone = rows["category"].nunique() == 1 and last["category"] != TOTAL
        return f"{title} \u2013 {say.label(last)}" if alone else title

    def chosen(self, rows: pd.DataFrame, indicator: str) -> pd.DataFrame:
        """Return the rows of an indicator and of the categories asked for, in their order."""
        # `select` keeps to the territory unless a zone is named, and these rows are already those of their zones.
        named = rows.assign(level=TERRITORY)
        wanted: Sequence[str | None] = self.categories or (None,)
        parts = [select(named, None, self.indicator or indicator, category) for category in wanted]
        return rows.loc[pd.concat(parts).index.unique()]


def require_checked(vintage: Vintage) -> None:
    """Refuse a table that may still show a holding."""
    if vintage.due and vintage.protected:
        raise InputError(
            f"Vintage {vintage.number} of {vintage.period} dates from before disclosure control, so its figures may be "
            "confidential. Run `eo-stats withdraw` first."
        )


def rows_of_zone(table: pd.DataFrame, zone: pd.Series) -> pd.DataFrame:
    """Return a table's rows for a zone, given by its `level` and its `code`."""
    return table[(table["level"] == zone["level"]) & (table["territory"] == zone["code"])]
