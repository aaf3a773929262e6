"""An indicator table seen as sums of elementary cells, with what each holding contributes to them."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

#: What names a cell: the contributions' columns of its `zoning` and of its breakdown (`by`), and its values in them.
CELL = ["zoning", "territory", "by", "category"]
#: The contributions' column of holdings, or of what stands for them. It is empty where none is identified.
UNIT = "unit"
_PLACE = "place"
_RAKING_ROUNDS = 60


def _membership(rows: np.ndarray, height: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(height, len(rows)))


class Cells:
    """The cells of some zonings and breakdowns. Those made of the same elementary cells count as one.

    A *zoning* is a level of zones, and a *breakdown* a classification, such as the species. A *place* is the
    intersection of one zone of every zoning. An *elementary cell* is a place with one category of each breakdown.
    Places are cells too, although no table shows them: zonings that are not nested could disclose one by differencing.

    Attributes:
        sums: 1 where a cell holds an elementary cell, (cells, elementary cells).
        place: The number of each elementary cell's place, (elementary cells,).
        families: For each pair of a zoning and a breakdown, the numbers of its cells.
        zones: 1 where a zone holds a place, (zones of all zonings, places).
    """

    def __init__(
        self,
        contributions: pd.DataFrame,
        zonings: Sequence[str],
        breakdowns: Sequence[str],
        rows: pd.DataFrame,
        totals: bool,
    ) -> None:
        """Find the cells.

        Args:
            contributions: The `UNIT`, a column for each zoning and each breakdown, and the amounts contributed.
            zonings: The columns of zones' codes.
            breakdowns: The columns of categories.
            rows: The `CELL` of each row of the table. A category that a zone lacks there is known to be empty.
            totals: Whether a zone's categories have a total.
        """
        zonings = list(zonings)
        breakdowns = list(breakdowns)
        contributions = contributions.assign(**{_PLACE: contributions.groupby(zonings).ngroup()})
        places = contributions.drop_duplicates(_PLACE)[[_PLACE, *zonings]]
        # An intruder sees a zone's species and its density classes, and not which go together.
        possible = places
        for by in breakdowns:
            possible = possible.merge(_categories(places, rows[rows["by"] == by], by), on=_PLACE)
        names = [_PLACE, *breakdowns]
        contributions = contributions.dropna(subset=breakdowns)
        atoms = pd.concat([possible[names], contributions[names]]).drop_duplicates().merge(places, on=_PLACE)
        atoms = atoms.sort_values(names, ignore_index=True)
        self._contributions = contributions.merge(atoms[names].reset_index(names="atom"), on=names)
        self.place = atoms[_PLACE].to_numpy(int)
        families = []
        keys = []
        zones = []
        for zoning, by in itertools.product([*zonings, _PLACE], [""] * totals + breakdowns):
            cells = pd.MultiIndex.from_arrays([atoms[zoning], atoms[by] if by else [""] * len(atoms)])
            number, found = cells.factorize()
            families.append(_membership(number, len(found)))
            keys += [(zoning, code, by, category) for code, category in found]
        for zoning in zonings:
            number, found = pd.factorize(places.sort_values(_PLACE)[zoning])
            zones.append(_membership(number, len(found)))
        every = sparse.vstack(families, format="csr")
        members = [row.tobytes() for row in np.split(every.indices, every.indptr[1:-1])]
        number = pd.factorize(np.array(members, object))[0]
        self._numbers = dict(zip(keys, number.tolist(), strict=True))
        self.sums = every[np.unique(number, return_index=True)[1]]
        self.families = np.split(number, np.cumsum([family.shape[0] for family in families])[:-1])
        self.zones = sparse.vstack(zones, format="csr")

    def __len__(self) -> int:
        return self.sums.shape[0]

    def numbers(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the cell number of each of some rows, which have the `CELL` columns; -1 if nothing lies in it."""
        return np.array([self._numbers.get(key, -1) for key in zip(*(rows[name] for name in CELL), strict=True)], int)

    def marked(self, numbers: np.ndarray) -> np.ndarray:
        """Return a mask of shape (cells,) that is true for these cell numbers."""
        return np.isin(np.arange(len(self)), numbers)

    def amounts(self, name: str) -> np.ndarray:
        """Return the total of one column of the contributions in each elementary cell."""
        return np.bincount(self._contributions["atom"], self._contributions[name], len(self.place))

    @cached_property
    def _units(self) -> np.ndarray:
        return pd.factorize(self._contributions[UNIT].replace("", None))[0]

    def by_unit(self, name: str) -> sparse.csr_array:
        """Return one column of the contributions by identified unit, as (elementary cells, units)."""
        own = (self._units >= 0) & (self._contributions[name] > 0).to_numpy()
        given = self._contributions[own]
        shape = (len(self.place), max(self._units.max(initial=0) + 1, 1))
        return sparse.csr_array((given[name].to_numpy(float), (given["atom"], self._units[own])), shape=shape)

    def raked(self, start: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        """Return values of the elementary cells that add up to a table's, by iterative proportional fitting.

        Args:
            start: The starting values, (elementary cells,).
            rows: The margins: the `CELL` columns, and a `value`.
        """
        rows = rows.assign(cell=self.numbers(rows)).query("cell >= 0 and value.notna()", engine="python")
        margins = [
            (self.sums[own["cell"].to_numpy()], own["value"].to_numpy().clip(0))
            for _, own in rows.groupby(["zoning", "by"], sort=False)
        ]
        # An estimate may find orchards where the map has none.
        values = start + 1e-3 * (start[start > 0].mean() if start.any() else 1)
        for sums, margin in margins * _RAKING_ROUNDS:
            now = sums @ values
            values *= 1 + sums.T @ (np.divide(margin, now, out=np.ones(len(now)), where=now > 0) - 1)
        return values


def _categories(places: pd.DataFrame, rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return each place with the categories that the table gives for all its zones."""
    found = None
    for zoning, own in rows.groupby("zoning"):
        listed = own[["territory", "category"]].drop_duplicates().set_axis([zoning, by], axis=1)
        pairs = places[[_PLACE, zoning]].merge(listed, on=zoning)[[_PLACE, by]]
        found = pairs if found is None else found.merge(pairs)
    return found if found is not None else pd.DataFrame({_PLACE: places[_PLACE][:0], by: pd.Series(dtype=object)})
