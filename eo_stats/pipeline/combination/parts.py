"""The vintages that are added up, and the checks that they may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.periods import Month, Period
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.sums import ERRORS, SAMPLING_ERRORS, errors_of
from eo_stats.estimation.table import BACKCAST, KEYS, NOWCAST, TERRITORY, TOTAL
from eo_stats.pipeline.product import Product, set_up
from eo_stats.publication.records import PartRecord
from eo_stats.publication.vintages import Vintage, Vintages, kind_of

_THREADS = 8


class NotPublishedError(InputError):
    """A territory lacks the period."""


@dataclass(frozen=True)
class Part:
    """One territory's vintage.

    Attributes:
        folder: The name of its workspace's folder.
        vintage: It.
        levels: The levels of its own zones that are wanted too.
    """

    folder: str
    vintage: Vintage
    levels: Sequence[str] = ()

    def _rows_of(self, vintage: Vintage) -> pd.DataFrame:
        # Public figures alone, so that no sum can give a hidden one away.
        tables = [vintage.table(level=level) for level in (TERRITORY, *self.levels)]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Its figures. A nowcast also has the `SAMPLING_ERRORS` of the estimate that it starts from."""
        rows = self._rows_of(self.vintage)
        anchor = self.vintage.lineage.get("anchor")
        if anchor is None:
            return rows
        vintages = Vintages(self.vintage.store, self.vintage.product)
        start = self._rows_of(vintages.get(Month.parse(anchor["period"]), anchor["vintage"]))
        errors = start[KEYS].join(errors_of(start).rename(columns=dict(zip(ERRORS, SAMPLING_ERRORS, strict=True))))
        sampling = rows[KEYS].merge(errors, "left", KEYS)[SAMPLING_ERRORS].fillna(0)
        return rows.join(sampling.where(rows["method"].isin([NOWCAST, BACKCAST]), axis=0))

    @property
    def code(self) -> str:
        """Its territory's code or, if that has none, the name of its folder."""
        code = self.rows["territory"].iloc[0]
        return self.folder if code == TOTAL else code

    @property
    def record(self) -> PartRecord:
        """What the lineage says of it."""
        vintage = self.vintage
        return {
            "period": str(vintage.covers),
            "vintage": vintage.number,
            "folder": vintage.key,
            "code": self.code,
            "name": vintage.lineage["name"],
            "month": str(vintage.period),
            "kind": kind_of(vintage.lineage),
            "model": vintage.lineage["model"]["label"],
            "reason": vintage.record.get("reason"),
        }


def common_products(workspaces: Sequence[Workspace], period: Period) -> list[Product]:
    """Return the products that every workspace has, and that one at least has published for a period."""
    products = [own for own in set_up(workspaces[0]) if all(own.key in other.settings.products for other in workspaces)]
    if not products:
        raise InputError("These workspaces have no product in common. Check the folders, or name one with --product.")
    published = [
        product for product in products if any(Vintages(own.store, product.key).numbers(period) for own in workspaces)
    ]
    return published or products[:1]


def find_parts(workspaces: Sequence[Workspace], product: Product, period: Period, levels: Sequence[str]) -> list[Part]:
    """Return each workspace's current vintage of a period, if they can all be added up.

    Raises:
        NotPublishedError: A workspace has not published the period.
        InputError: They differ in a way that would make a sum wrong.
    """
    found = list(prefetch_map(lambda own: Vintages(own.store, product.key).current(period), workspaces, _THREADS))
    lacking = [own.home.name for own, vintage in zip(workspaces, found, strict=True) if vintage is None]
    if lacking:
        raise NotPublishedError(
            f"{period} is not published for {product.name} in {listing(lacking, 20)}. "
            f"Give `eo-stats run {product.name} --period {period}` there, or name another product with --product."
        )
    parts = [Part(own.home.name, vintage, levels) for own, vintage in zip(workspaces, found, strict=True) if vintage]
    for part in parts:
        _require_usable(part)
    list(prefetch_map(lambda part: part.rows, parts, _THREADS))
    _require_alike(parts, product)
    return parts


def _require_usable(part: Part) -> None:
    vintage = part.vintage
    if vintage.due and vintage.protected:
        raise InputError(f"{part.folder} published {vintage.covers} unchecked. Give `eo-stats withdraw` there first.")
    for level in part.levels:
        if vintage.table(level=level).empty:
            known = vintage.table()["level"].unique()
            raise InputError(f"{part.folder} has no level '{level}' in {vintage.covers}. {suggest(level, known)}")


def _require_alike(parts: Sequence[Part], product: Product) -> None:
    first = parts[0]
    expected = product.summation.code_lists(first.vintage)
    for part in parts[1:]:
        if part.vintage.lineage["simulated"] != first.vintage.lineage["simulated"]:
            raise InputError(f"Of {first.folder} and {part.folder}, one is simulated. Leave it out.")
        own = product.summation.code_lists(part.vintage)
        for name in dict.fromkeys([*expected, *own]):
            if own.get(name) != expected.get(name):
                raise InputError(
                    f"{first.folder} and {part.folder} have different nomenclatures: {name} is "
                    f"{_shown(expected.get(name))} in one, and {_shown(own.get(name))} in the other. "
                    f"Give them the same one, and run {part.vintage.covers} again."
                )


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"({listing(own for own in value if own)})"
    return "absent" if value is None else str(value)
