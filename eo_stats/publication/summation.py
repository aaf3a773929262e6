"""What a product says of how the figures of several workspaces add up."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.presentation import zones_in
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import Vintage

#: The column that says which workspace a row or a zone comes from.
PART = "part"
#: A ratio's denominator, and the standard error of that.
Weight = tuple[pd.Series, pd.Series]


class Summation:
    """As it is, it suits a product whose figures are all totals, and whose zones have no outline."""

    #: The indicators that have no row where they are 0.
    sparse: ClassVar[tuple[str, ...]] = ()
    #: The indicators that are ratios, and so do not add up.
    ratios: ClassVar[tuple[str, ...]] = ()
    #: Whether a figure's quality is judged on its interval, where that is wider than its standard error implies.
    by_interval: ClassVar[bool] = False

    def code_lists(self, vintage: Vintage) -> dict[str, Any]:
        """Return what must be the same in every workspace, each under a name for messages."""
        fields = ("label_en", "label_fr", "group", "role")
        return {f"class {own['code']}": [own.get(name) for name in fields] for own in vintage.lineage["classes"]}

    def weight(self, indicator: str, beside: Beside, lineage: Lineage) -> Weight | None:
        """Return the denominators of one of the `ratios`; None if the tables do not give them."""
        return None

    def zones(self, vintage: Vintage, levels: Sequence[str]) -> pd.DataFrame:
        """Return the `level`, `code` and `name` of the whole, then of the zones of some levels."""
        zones = zones_in(vintage.table())
        return zones[zones["level"].isin([TERRITORY, *levels])]

    def stacked(self, zones: Sequence[pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
        """Return the zones of all the workspaces in one table, unless two workspaces would count the same thing."""
        return pd.concat(zones, ignore_index=True)

    def is_piece(self, zones: pd.DataFrame) -> pd.Series:
        """Tell which zones reach beyond their workspace, so that another may hold the rest."""
        return pd.Series(False, zones.index)

    def joined(self, zones: pd.DataFrame) -> pd.DataFrame:
        """Return one zone for each `level` and `code`."""
        return zones.drop_duplicates(["level", "code"], ignore_index=True)


class Beside:
    """The other figures of the zones of some rows."""

    def __init__(self, table: pd.DataFrame, rows: pd.DataFrame) -> None:
        self.rows = rows
        self._table = table

    def of(self, indicator: str, category: str | None = None, column: str = "value") -> pd.Series:
        """Return, for each row, a column of an indicator in its zone: for a category, by default the row's own."""
        keys = [PART, "level", "territory", "category"]
        wanted = self.rows[keys] if category is None else self.rows[keys].assign(category=category)
        own = self._table.loc[self._table["indicator"] == indicator, [*keys, column]]
        return wanted.merge(own, "left", keys)[column].set_axis(self.rows.index)

    def total(self, indicator: str, categories: Sequence[str]) -> Weight:
        """Return the sum of some categories of an indicator, with the largest standard error that it can have."""
        zero = pd.Series(np.zeros(len(self.rows)), self.rows.index)
        value, se = (sum((self.of(indicator, own, column) for own in categories), zero) for column in ("value", "se"))
        return value, se
