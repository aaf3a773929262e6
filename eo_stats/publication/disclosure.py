"""Statistical disclosure control: which rows of an indicator table to suppress, given all else that is published.

*Primary* suppression hides the sensitive cells (`sensitivity`). *Secondary* suppression hides further cells, so that
the first cannot be derived from the published sums (`suppression`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.core.errors import EoStatsError, listing
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.cells import Cells
from eo_stats.publication.masking import INHERITED, LINKED, PRIMARY, SECONDARY, SUPPRESSION
from eo_stats.publication.sensitivity import (
    PROTECTION_LEVEL,
    Rule,
    frequency_or_dominance,
)
from eo_stats.publication.suppression import LinearTable, Measure, Targets, remainders

# Suppressing a cell that is public already means withdrawing it, and readers may have kept a copy.
_COST_OF_PUBLIC = 1000
_COST_OF_UNCHECKED = 30


@dataclass(frozen=True)
class Flows:
    """How a topic changes a stock that is published too: the stock's indicator, and the categories of its flows."""

    stock: str
    gain: str
    loss: str


@dataclass(frozen=True)
class Topic:
    """Indicators whose cells are suppressed together.

    Attributes:
        indicators: For each, its breakdown, its category if that is not the row's, and the amount that it adds up.
        amounts: The contributions' columns to which the rule applies.
        rule: The sensitivity rule.
        open_zeros: Whether anyone can see which cells are empty, so that suppressing one protects nothing.
        structural_zeros: Whether a cell of zero tells readers that all the cells within it are zero.
        flows: The stock that it changes, if any. Two periods' stocks disclose the gain less the loss.
    """

    indicators: Mapping[str, tuple[str, str | None, str | None]]
    amounts: Sequence[str]
    rule: Rule = frequency_or_dominance
    open_zeros: bool = True
    structural_zeros: bool = False
    flows: Flows | None = None


@dataclass(frozen=True)
class Release:
    """A table that is published, or about to be.

    Attributes:
        table: Its rows. `SUPPRESSION` says why each is suppressed, and is empty for the others.
        zonings: For each of its levels, the contributions' column of that level's zones.
        same_flight: Whether it rests on imagery of the new table, and so gives much the same figures.
        carried: The reasons for which the cells that it suppresses stay suppressed in the new table.
        unchecked: Whether it is due to be withdrawn, so that suppressing a cell that it shows costs less.
    """

    table: pd.DataFrame
    zonings: Mapping[str, str]
    same_flight: bool = True
    carried: Sequence[str] = ()
    unchecked: bool = False

    def rows(self, topic: Topic) -> pd.DataFrame:
        """Return a topic's rows, with the `CELL` columns, the `amount` that each adds up, and `filled` if not 0."""
        rows = self.table[self.table["indicator"].isin(topic.indicators)]
        by, category, amount = (
            rows["indicator"].map({name: own[part] for name, own in topic.indicators.items()}) for part in range(3)
        )
        return rows.assign(
            zoning=rows["level"].map(self.zonings),
            by=by,
            category=category.where(category.notna(), rows["category"]),
            amount=amount,
            filled=(rows[["value", "map_count"]].fillna(0) != 0).any(axis=1),
        )


@dataclass
class SuppressionPattern:
    """What to suppress.

    Attributes:
        reasons: For each row of the new table, why it is suppressed; empty for a public row.
        others: For each of the other tables, which of its public rows would disclose those, and must be withdrawn.
    """

    reasons: pd.Series
    others: list[pd.Series] = field(default_factory=list)


def suppress(
    release: Release, contributions: Sequence[tuple[Topic, pd.DataFrame]], others: Sequence[Release] = ()
) -> SuppressionPattern:
    """Find the primary and secondary suppressions of a new table, and audit them.

    Args:
        release: The new table. The rows that it suppresses already stay suppressed.
        contributions: For each topic, what `Cells` takes. A stock comes before its flows.
        others: The product's other tables.

    Raises:
        EoStatsError: No topic covers an indicator, no pattern protects the table, or the audit fails.
    """
    pattern = SuppressionPattern(
        _first_reasons(release, contributions), [pd.Series(False, other.table.index) for other in others]
    )
    for topic, given in contributions:
        if len(given) and len(rows := release.rows(topic)):
            _Problem(topic, given, release, rows, others).solve(pattern)
    return pattern


def derivable(
    release: Release, contributions: Sequence[tuple[Topic, pd.DataFrame]], others: Sequence[Release]
) -> pd.Series:
    """Suppress all that other tables do not already imply, as for a table restated on new zones.

    The arguments are those of `suppress`.

    Returns:
        For each row, `PRIMARY` if it is sensitive, `SECONDARY` if differencing the others' public cells does not give
        it, and otherwise an empty text.

    Raises:
        EoStatsError: No topic covers an indicator.
    """
    reasons = _first_reasons(release, contributions)
    for topic, given in contributions:
        if len(given) and len(rows := release.rows(topic)):
            problem = _Problem(topic, given, release, rows, others)
            cells = problem.cells
            left = np.diff(remainders(cells.sums[problem.public], cells.sums).indptr) > 0
            reasons[rows.index] = problem.by_row(np.select([problem.primary(), left], [PRIMARY, SECONDARY], ""))
    return reasons


def _first_reasons(release: Release, contributions: Sequence[tuple[Topic, pd.DataFrame]]) -> pd.Series:
    """Return the table's own reasons, and suppress the figures of a topic without contributions to check."""
    checked = {name for topic, _ in contributions for name in topic.indicators}
    if unchecked := set(release.table["indicator"]) - checked:
        raise EoStatsError(f"No disclosure rule covers {listing(sorted(unchecked))}, so nothing was published.")
    reasons = release.table[SUPPRESSION].copy()
    for topic, given in contributions:
        if given.empty:
            reasons[release.rows(topic).query("filled").index] = PRIMARY
    return reasons


class _Problem:
    """The cell suppression problem of one topic in one table."""

    def __init__(
        self, topic: Topic, contributions: pd.DataFrame, release: Release, rows: pd.DataFrame, others: Sequence[Release]
    ) -> None:
        self._topic = topic
        self._release = release
        self._rows = rows
        zonings = list(dict.fromkeys(name for own in (release, *others) for name in own.zonings.values()))
        breakdowns = [by for by in rows["by"].unique() if by]
        listed = rows[rows["filled"] | (rows[SUPPRESSION] != "")] if topic.open_zeros else rows
        totals = bool((rows["by"] == "").any())
        self.cells = Cells(contributions, zonings, breakdowns, listed, totals)
        self._numbers = self.cells.numbers(rows)
        self._others = [(other, own := other.rows(topic), self.cells.numbers(own)) for other in others]
        #: The cells that other tables show.
        self.public = self._shown(unchecked=False)

    def _shown(self, unchecked: bool) -> np.ndarray:
        shown = np.zeros(len(self.cells), bool)
        for other, rows, numbers in self._others:
            if other.unchecked == unchecked:
                shown |= self.cells.marked(numbers[rows[SUPPRESSION] == ""])
        return shown

    def by_row(self, reasons: np.ndarray) -> np.ndarray:
        """Return the reason of each row's cell. A figure that lies in no cell cannot be checked."""
        outside = np.where(self._rows["filled"], PRIMARY, "")
        return np.where(self._numbers >= 0, np.append(reasons, "")[self._numbers], outside)

    def _targets(self, sums: sparse.csr_array, forced: np.ndarray | None = None) -> tuple[np.ndarray, Targets]:
        lower, upper = self._topic.rule(self.cells, sums, self._topic.amounts)
        if forced is not None:
            upper = np.where(forced & (lower + upper == 0), PROTECTION_LEVEL, upper)
        sensitive = lower + upper > 0
        return sensitive, Targets(sums[sensitive], lower[sensitive], upper[sensitive])

    def _unattributed(self) -> np.ndarray:
        """Return the cells whose figure comes from plots in an orchard that was not detected, and so has no unit.

        Where no plot shows an orchard either, the figure is a model's prediction, to which nobody contributes.
        """
        cells = self.cells
        rows = self._rows
        seen = cells.sums @ sum(cells.amounts(name) for name in self._topic.amounts) > 0
        observed = rows["n_category"].astype(float) != 0
        return cells.marked(self._numbers[rows["filled"] & rows["amount"].notna() & observed]) & ~seen

    def primary(self) -> np.ndarray:
        """Return which cells are sensitive, (cells,)."""
        return self._targets(self.cells.sums, self._unattributed())[0]

    def _measures(self) -> list[Measure]:
        cells = self.cells
        values = []
        for name, rows in self._rows.groupby("amount"):
            values.append(cells.amounts(str(name)))
            if not np.allclose(rows["value"], rows["map_count"], equal_nan=True):
                values.append(cells.raked(values[-1], rows))
        measures = []
        for own in values or [cells.amounts(self._topic.amounts[0])]:
            shown = cells.marked(self._numbers) & (cells.sums @ own == 0)
            empty = cells.sums.T @ shown > 0
            measures.append(Measure(own, empty & self._topic.structural_zeros))
        return measures

    def _zones_with_hidden_stock(self, pattern: SuppressionPattern, flows: Flows) -> np.ndarray:
        """Return, for each row, whether the stock of its zone is hidden."""
        table = self._release.table
        zone = ["level", "territory"]
        hidden = table[(table["indicator"] == flows.stock) & (pattern.reasons != "")]
        return pd.MultiIndex.from_frame(self._rows[zone]).isin(pd.MultiIndex.from_frame(hidden[zone]))

    def _net_changes(self, shown: np.ndarray, flows: Flows) -> sparse.csr_array:
        numbers = self._rows.assign(cell=self._numbers)[shown]
        pairs = numbers.pivot(index=["level", "territory"], columns="category", values="cell")
        pairs = pairs.reindex(columns=[flows.gain, flows.loss], fill_value=-1)
        pairs = pairs[(pairs >= 0).all(axis=1)]
        return self.cells.sums[pairs[flows.gain].to_numpy(int)] - self.cells.sums[pairs[flows.loss].to_numpy(int)]

    def _costs(self, measures: list[Measure]) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's information loss, and the cells to keep if possible: above all, large zones' totals."""
        cells = self.cells
        rows = self._rows
        size = cells.sums @ measures[0].values
        places = np.diff((cells.sums @ sparse.eye_array(cells.zones.shape[1], format="csr")[cells.place]).indptr)
        cost = (1 + np.log1p(size / max(np.median(size), 1e-9))) * np.sqrt(places)
        totals = cells.marked(self._numbers[rows["by"] == ""])
        whole = cells.marked(self._numbers[rows["level"] == TERRITORY])
        cost *= np.where(totals, 5, 1) * np.where(whole, 10, 1)
        cost *= np.select([self.public, self._shown(unchecked=True)], [_COST_OF_PUBLIC, _COST_OF_UNCHECKED], 1)
        return cost, self.public | whole | (totals & (places > 1))

    def _unions(self, hidden: np.ndarray) -> Targets:
        """Return the sensitive unions of suppressed cells that differencing gives, such as one holding's communes."""
        cells = self.cells
        published = cells.sums[~hidden]
        sums = [remainders(published)]
        for family in cells.families:
            parts = cells.sums[family[~hidden[family]]]
            overlap = (published @ parts.T).tocoo()
            inside = overlap.data == np.diff(parts.indptr)[overlap.col]
            within = sparse.csr_array((inside.astype(float), (overlap.row, overlap.col)), shape=overlap.shape)
            sums.append((published - within @ parts)[within.sum(axis=1) > 0])
        return self._targets(sparse.vstack(sums, format="csr"))[1]

    def solve(self, pattern: SuppressionPattern) -> None:
        """Add this topic's rows to a pattern."""
        cells = self.cells
        rows = self._rows
        forced = self._unattributed()
        known = sparse.csr_array((0, len(cells.place)))
        if flows := self._topic.flows:
            # The gain is a lower limit of the stock.
            closed = self._zones_with_hidden_stock(pattern, flows)
            forced |= cells.marked(self._numbers[closed & rows["filled"]])
            known = self._net_changes(~closed, flows)
        primary, targets = self._targets(cells.sums, forced)
        reasons = np.full(len(cells), "", object)
        for other, own, numbers in sorted(self._others, key=lambda other: other[0].same_flight):
            carried = (own[SUPPRESSION].isin(other.carried) & (numbers >= 0)).to_numpy()
            needed = other.same_flight & (own[SUPPRESSION] != INHERITED).to_numpy()[carried]
            reasons[numbers[carried]] = np.where(needed, SECONDARY, INHERITED)
        reasons[cells.marked(self._numbers[~rows[SUPPRESSION].isin(["", LINKED])])] = SECONDARY
        reasons[primary] = PRIMARY
        in_tables = cells.marked(self._numbers) | self.public
        measures = self._measures()
        table = LinearTable(cells.sums, known, measures, cells.place, cells.zones)
        hidden = (reasons != "") | ~in_tables
        cost, kept = self._costs(measures)
        protected: list[Targets] = []
        while targets.sums.shape[0] or not protected:
            before = hidden
            hidden = table.protect(hidden, targets, cost, kept)
            if protected and (hidden == before).all():
                break
            protected.append(targets)
            targets = self._unions(hidden)
        if not all(table.audit(hidden, own) for own in (*protected, targets)):
            raise EoStatsError("The audit could derive a hidden figure, so nothing was published. Report this.")
        reasons[hidden & (reasons == "")] = SECONDARY
        found = self.by_row(reasons)
        pattern.reasons[rows.index] = np.where(found != "", found, rows[SUPPRESSION])
        for (other, own, numbers), exposing in zip(self._others, pattern.others, strict=True):
            # A figure of other density classes, or of land beyond this territory, could not be checked.
            unchecked = (numbers < 0) & own["filled"] & other.same_flight
            exposing[own.index] = (np.append(hidden, False)[numbers] | unchecked) & (own[SUPPRESSION] == "")
