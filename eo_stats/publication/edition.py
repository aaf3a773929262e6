"""Everything that one vintage is written from."""

from dataclasses import dataclass, field

import geopandas as gpd
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.core.store import Facts
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.masking import SUPPRESSION, masked
from eo_stats.publication.public_lineage import public_lineage

SIMULATED = "Simulated data: these figures describe no real place."
_SUBJECTS = {
    "land_use": ("Land use", "area"),
    "orchards": ("Orchards", "trees"),
    "cadastre": ("Cadastre check", "parcels"),
}


@dataclass(frozen=True)
class Edition:
    """A period's figures, ready to publish.

    Attributes:
        product: Its name.
        period: The month.
        table: The indicator table. If some figures may be hidden, it is complete and says why each is.
        zones: `level`, `code`, `name`, `area_ha` and the outline of each zone.
        lineage: The scenes, model, sample and settings behind the figures.
        picture: The map, as a PNG that shows no orchard or finding.
        layers: Confidential features, by name.
        marked_picture: The map with those features.
        number: The vintage's number.
        revisions: What differs from the vintage before, if there is one.
        series: The whole territory's rows, of earlier periods and of this one.
        withdrawn: When figures were last withdrawn from it, if some were.
    """

    product: str
    period: Month
    table: pd.DataFrame
    zones: gpd.GeoDataFrame
    lineage: Facts
    picture: bytes | None
    layers: dict[str, gpd.GeoDataFrame] = field(default_factory=dict)
    marked_picture: bytes | None = None
    number: int = 1
    revisions: pd.DataFrame | None = None
    series: pd.DataFrame = field(default_factory=pd.DataFrame)
    withdrawn: str | None = None

    @property
    def confidential(self) -> bool:
        """Whether its table has the figures that are hidden from the public."""
        return SUPPRESSION in self.table

    def public(self) -> "Edition":
        """Return what may be public of it."""
        lineage = public_lineage(self.lineage)
        return Edition(
            self.product, self.period, masked(self.table), self.zones, lineage, self.picture, number=self.number
        )

    @property
    def title(self) -> str:
        """What the figures are about."""
        return f"{_SUBJECTS[self.product][0]}: {self.lineage['name']}"

    @property
    def main(self) -> str:
        """The product's main indicator."""
        return _SUBJECTS[self.product][1]

    def rows(self, *indicators: str, level: str = TERRITORY) -> pd.DataFrame:
        """Return some indicators of one level."""
        return self.table[(self.table["level"] == level) & self.table["indicator"].isin(indicators)]
