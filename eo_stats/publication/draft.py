"""Everything that one vintage is written from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from eo_stats.core.languages import Names, both
from eo_stats.core.periods import Month, Period, Year
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.masking import SUPPRESSION, masked
from eo_stats.publication.public_lineage import public_lineage
from eo_stats.publication.records import Lineage, VintageDetails

SIMULATED = both(
    "Simulated data: these figures describe no real place.",
    "Données simulées : ces chiffres ne décrivent aucun lieu réel.",
)


@dataclass(frozen=True)
class Subject:
    """What a product's figures are about.

    Attributes:
        product: Its key.
        title: As English reports are headed.
        names: As menus show it, in English and in French.
        indicators: The names of each of its indicators. The first is the main one.
        headline: The indicators that sum a month up.
        by_zone: The indicators that the workbook sets out with a row for each zone.
        protected: Whether its figures are made of holdings, parcels or firms, so that some may have to be hidden.
        french_title: As French reports are headed; by default, its French name.
    """

    product: str
    title: str
    names: Names
    indicators: Mapping[str, Names]
    headline: tuple[str, ...]
    by_zone: tuple[str, ...]
    protected: bool = False
    french_title: str | None = None


@dataclass(frozen=True)
class Draft:
    """A period's figures, ready to publish.

    Attributes:
        subject: What they are about.
        period: The month that they describe: for a year, its reference month.
        table: The indicator table. If some figures may be hidden, it is complete and says why each is.
        zones: The `level`, `code` and `name` of each zone, the whole first; and its outline, if it has one.
        lineage: The scenes, model, sample and settings behind the figures.
        picture: The map, as a PNG that shows no orchard or finding.
        layers: Confidential features, by name.
        marked_picture: The map with those features.
        record: What the product adds to the vintage's record.
        number: The vintage's number.
        revisions: What differs from the vintage before, if there is one.
        series: The whole territory's rows, of earlier periods and of this one.
        withdrawn: When figures were last withdrawn from it, if some were.
        reason: Why it was made, in the words of the user who ran it.
        published: When it was first published, if that is not now.
    """

    subject: Subject
    period: Month
    table: pd.DataFrame
    zones: pd.DataFrame
    lineage: Lineage
    picture: bytes | None = None
    layers: dict[str, pd.DataFrame] = field(default_factory=dict)
    marked_picture: bytes | None = None
    record: VintageDetails = field(default_factory=lambda: VintageDetails())
    number: int = 1
    revisions: pd.DataFrame | None = None
    series: pd.DataFrame = field(default_factory=pd.DataFrame)
    withdrawn: str | None = None
    reason: str | None = None
    published: str | None = None

    @property
    def product(self) -> str:
        """The product's key."""
        return self.subject.product

    @property
    def covers(self) -> Period:
        """The month or the year that it is published for."""
        return Year(self.period.year) if "reference" in self.lineage else self.period

    @property
    def confidential(self) -> bool:
        """Whether its table has the figures that are hidden from the public."""
        return SUPPRESSION in self.table

    def public(self) -> Draft:
        """Return what may be public of it."""
        return Draft(
            self.subject,
            self.period,
            masked(self.table),
            self.zones,
            public_lineage(self.lineage),
            self.picture,
            number=self.number,
            reason=self.reason,
            published=self.published,
        )

    @property
    def title(self) -> str:
        """What the figures are about, in English."""
        return self.titles[0]

    @property
    def titles(self) -> Names:
        """What the figures are about, in both languages."""
        subject = (self.subject.title, self.subject.french_title or self.subject.names[1])
        return both("{subject}: {name}", "{subject} : {name}", subject=subject, name=self.lineage["name"])

    @property
    def main(self) -> str:
        """The product's main indicator."""
        return next(iter(self.subject.indicators))

    def rows(self, *indicators: str, level: str = TERRITORY) -> pd.DataFrame:
        """Return some indicators of one level."""
        return self.table[(self.table["level"] == level) & self.table["indicator"].isin(indicators)]
