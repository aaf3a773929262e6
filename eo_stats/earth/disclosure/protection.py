"""Disclosure control of a product's table, together with all its vintages."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import geopandas as gpd
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import DamageError
from eo_stats.core.periods import Month
from eo_stats.core.store import Store
from eo_stats.earth.disclosure.contributions import Contributions, Zonings
from eo_stats.earth.views.geopackages import published_zones
from eo_stats.publication.cells import UNIT
from eo_stats.publication.disclosure import Release, derivable, suppress
from eo_stats.publication.draft import Draft
from eo_stats.publication.masking import INHERITED, PRIMARY, SECONDARY, SUPPRESSION, with_reasons
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.public_lineage import flight_days
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.records import DisclosureRecord, Lineage
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintage, Vintages

# Below this share, orchard area without a holding comes from outlines that do not quite agree.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Protected:
    """A table that has passed the audit.

    Attributes:
        table: The complete table, with why each row is hidden.
        metadata: What was checked, for the lineage.
        exposing: The other vintages that show what it hides, each with those rows.
        compared: The names of the vintages that it was checked with.
    """

    table: pd.DataFrame
    metadata: DisclosureRecord
    exposing: list[tuple[Vintage, pd.Series]]
    compared: set[str]

    def withdraw_exposing(self, presentation: Presentation) -> None:
        """Hide the same cells in those vintages."""
        for vintage, rows in self.exposing:
            Reissues(vintage.store, presentation).hide(vintage, rows)
            progress.done(
                f"Withdrew {rows.sum():,} figures from vintage {vintage.number} of {vintage.covers}, "
                "since they are now confidential."
            )


@dataclass(frozen=True)
class Protection(ABC):
    """What a period's figures are made of.

    Attributes:
        store: Where the product's vintages are.
        presentation: The product's.
        period: The month.
        zones: Those of the table.
        lineage: The table's.
        layers: Its features, by name.
    """

    store: Store
    presentation: Presentation
    period: Month
    zones: gpd.GeoDataFrame
    lineage: Lineage
    layers: Mapping[str, gpd.GeoDataFrame]

    @property
    def product(self) -> str:
        """The product's key."""
        return self.presentation.subject.product

    @property
    @abstractmethod
    def unit(self) -> str:
        """What a figure must not single out."""

    @property
    def digest(self) -> str | None:
        """What changes when the units do, if they come from outside the results."""
        return None

    @abstractmethod
    def contributions(self, table: pd.DataFrame, zonings: Zonings) -> Contributions:
        """Return what each unit contributes to a table's figures."""

    def _others(self, zonings: Zonings, but: Vintage | None) -> list[tuple[Vintage, Release]]:
        vintages = [own for own in Vintages(self.store, self.product).all() if not but or own.name != but.name]
        days = flight_days(self.lineage)
        months = [own for own in vintages if own.covers == own.period]
        earlier = [own for own in months if own.period < self.period and not flight_days(own.lineage) & days]
        levels: dict[str, dict[str, str]] = {}
        others = []
        for vintage in vintages:
            try:
                table = vintage.table(confidential=True)
                territory = vintage.record.get("territory", vintage.key)
                levels[territory] = levels.get(territory) or zonings.add(published_zones(vintage))
            except DamageError as error:
                if vintage.due or not self.store.sizes(vintage.key):
                    continue
                raise DamageError(
                    f"Vintage {vintage.number} of {vintage.covers} cannot be checked for disclosure. {error} "
                    f"Or move the folder {self.store.href(vintage.key)} out of the store, and run again."
                ) from None
            same_flight = bool(flight_days(vintage.lineage) & days)
            control = vintage.lineage.get("disclosure")
            carried: tuple[str, ...] = ()
            # What was hidden under a faulty layer of holdings is released once the layer is corrected.
            if control and control["checked"] and same_flight and control["holdings"] == self.digest:
                carried = (PRIMARY, SECONDARY, INHERITED)
            elif control and control["checked"] and earlier and vintage is earlier[-1]:
                carried = (PRIMARY, SECONDARY)
            others.append((vintage, Release(table, levels[territory], same_flight, carried, vintage.due)))
        return others

    def metadata(self, unidentified: float = 0, checked: bool = True) -> DisclosureRecord:
        """Return what the lineage says of the disclosure control."""
        return {
            "unit": self.unit,
            "holdings": self.digest,
            "checked": checked,
            "all_identified": unidentified < _NEGLIGIBLE,
            "unidentified_share": unidentified,
        }

    def protect(self, table: pd.DataFrame, itself: Vintage | None = None) -> Protected:
        """Choose the rows to hide in a table that is new, or is that of a vintage."""
        progress.doing(f"Checking {self.period} for disclosure")
        zonings = Zonings(self.zones)
        others = self._others(zonings, itself)
        table = table if SUPPRESSION in table else table.assign(**{SUPPRESSION: ""})
        given = self.contributions(table, zonings)
        pattern = suppress(Release(table, zonings.own), given, [release for _, release in others])
        exposing = [
            (vintage, rows)
            for (vintage, release), rows in zip(others, pattern.others, strict=True)
            if rows.any() and not vintage.due and (release.same_flight or vintage.period <= self.period)
        ]
        main = given[0][1]
        unidentified = float(main["area"][main[UNIT] == ""].sum() / max(main["area"].sum(), 1e-9))
        compared = {vintage.name for vintage, _ in others}
        return Protected(with_reasons(table, pattern.reasons), self.metadata(unidentified), exposing, compared)

    def restated(self, table: pd.DataFrame, vintage: Vintage) -> pd.DataFrame:
        """Choose the rows to hide in a vintage's figures on other zones: all that its public table does not imply."""
        zonings = Zonings(self.zones)
        published = Release(
            vintage.table(confidential=True), zonings.add(published_zones(vintage)), unchecked=vintage.due
        )
        table = table.assign(**{SUPPRESSION: ""})
        reasons = derivable(Release(table, zonings.own), self.contributions(table, zonings), [published])
        return with_reasons(table, reasons)

    def publish(self, draft: Draft, submission: Submission) -> Vintage:
        """Do as `Publisher.publish` does, once the table has passed the audit and no other vintage exposes it."""
        protected = self.protect(draft.table)
        submission.confirm()
        protected.withdraw_exposing(self.presentation)
        Reissues(self.store, self.presentation).remove_replaced()
        draft = replace(draft, table=protected.table, lineage=draft.lineage | {"disclosure": protected.metadata})
        vintage = Publisher(self.store, self.presentation).publish(draft, submission)
        return self._recheck(vintage, protected)

    def _recheck(self, vintage: Vintage, before: Protected) -> Vintage:
        """Check a new vintage again if others appeared meanwhile, as when months run side by side. Return it."""
        vintages = Vintages(self.store, self.product)
        unseen = [own for own in vintages.all() if own.name not in {vintage.name, *before.compared}]
        if not any(own.is_whole() for own in unseen):
            return vintage
        table = vintage.table(confidential=True)
        again = self.protect(table, vintage)
        own = (again.table[SUPPRESSION] != "") & (table[SUPPRESSION] == "")
        replace(again, exposing=again.exposing + [(vintage, own)] * bool(own.any())).withdraw_exposing(
            self.presentation
        )
        return vintages.get(vintage.period, vintage.number)
