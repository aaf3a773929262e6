"""Secondary cell suppression and its audit, by linear programming.

Every cell is a sum of elementary cells. An intruder knows the published sums, and that no elementary cell is negative.
A *deviation* of the elementary cells that keeps to both gives a table which the intruder cannot tell from the true one.
A sensitive cell is protected if deviations take it to both ends of its protection interval. For a target t of value
a and upper protection level u, with the published sums P and the elementary cells x, some deviation d must have

    P d = 0, x + d >= 0 and t d >= u a

and likewise downwards. This is the model of Fischetti and Salazar (2001), Management Science 47(7). The search is a
heuristic that protects one target at a time, so the pattern is safe but need not be the cheapest.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from eo_stats.core.errors import EoStatsError

_TOLERANCE = 1e-6
# Secondary cells are sought among this many neighbouring places first, which keeps each program small.
_NEIGHBOURHOODS = (12, 80)
_WINDOWS = (100, 1000)
_FEWEST_TOGETHER = 3


@dataclass(frozen=True)
class Measure:
    """An additive quantity of the table, such as trees or area.

    Attributes:
        values: Its values, (elementary cells,).
        fixed: Which of them anyone knows, such as structural zeros.
    """

    values: np.ndarray
    fixed: np.ndarray


@dataclass(frozen=True)
class Targets:
    """The sensitive sums to protect.

    Attributes:
        sums: 1 where a target holds an elementary cell, (targets, elementary cells).
        lower: The lower protection levels, as shares of the targets' values, (targets,).
        upper: The upper ones.
    """

    sums: sparse.csr_array
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class _Requirement:
    """How far some sums must be able to move, in one measure and one direction. A row of `sums` must reach 1."""

    sums: sparse.csr_array
    distance: np.ndarray
    measure: Measure

    @cached_property
    def limits(self) -> np.ndarray:
        values = self.measure.values
        fixed = self.measure.fixed
        return np.array([np.where(fixed, 0, -values), np.where(fixed, 0, np.inf)])

    def met(self, deviation: np.ndarray) -> np.ndarray:
        return self.sums @ deviation >= 1 - _TOLERANCE


def _requirements(targets: Targets, measures: list[Measure]) -> Iterator[_Requirement]:
    for measure in measures:
        if not measure.values.any():
            continue
        # The solver's tolerances are absolute.
        scaled = Measure(measure.values / measure.values[measure.values > 0].mean(), measure.fixed)
        values = targets.sums @ scaled.values
        for sign, level in ((1, targets.upper), (-1, targets.lower)):
            distance = values * level
            rows = np.flatnonzero(distance > _TOLERANCE)
            rows = rows[np.argsort(-distance[rows], kind="stable")]
            if len(rows):
                sums = sparse.diags_array(sign / distance[rows]) @ targets.sums[rows]
                yield _Requirement(sparse.csr_array(sums), distance[rows], scaled)


@dataclass(frozen=True)
class LinearTable:
    """A table whose cells are linked by their sums.

    Attributes:
        cells: 1 where a cell holds an elementary cell, (cells, elementary cells).
        known: Other linear combinations that an intruder knows, (combinations, elementary cells).
        measures: The quantities that each cell gives. They are suppressed together.
        place: The number of each elementary cell's place, which lies in one zone of every level.
        zones: 1 where a zone holds a place, (zones, places).
    """

    cells: sparse.csr_array
    known: sparse.csr_array
    measures: list[Measure]
    place: np.ndarray
    zones: sparse.csr_array

    def audit(self, hidden: np.ndarray, targets: Targets) -> bool:
        """Tell whether a suppression pattern leaves every target its protection interval.

        Args:
            hidden: Which cells are suppressed, (cells,).
            targets: The sums to protect.
        """
        for requirement in _requirements(targets, self.measures):
            waiting = self._unproven(hidden, requirement)
            while waiting.any():
                row = int(waiting.argmax())
                tries = (self._cheapest(hidden, requirement, row, near, None) for near in self._near(requirement, row))
                deviation = next((found for found in tries if found is not None), None)
                if deviation is None:
                    return False
                waiting &= ~requirement.met(deviation)
                waiting[row] = False
        return True

    def protect(self, hidden: np.ndarray, targets: Targets, cost: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Add to a suppression pattern the secondary suppressions that the targets need.

        Args:
            hidden: Which cells are suppressed already, (cells,).
            targets: The sums to protect.
            cost: The information loss from suppressing each cell, (cells,).
            kept: Which cells are worth a wider search before one of them is suppressed, (cells,).

        Returns:
            Which cells are suppressed, (cells,).

        Raises:
            EoStatsError: No pattern protects a target.
        """
        hidden = hidden.copy()
        for requirement in _requirements(targets, self.measures):
            waiting = self._unproven(hidden, requirement)
            while waiting.any():
                row = int(waiting.argmax())
                deviation = None
                for attempt, near in enumerate(self._near(requirement, row)):
                    if deviation is not None and attempt >= len(_NEIGHBOURHOODS):
                        break
                    found = self._cheapest(hidden, requirement, row, near, cost)
                    if found is not None:
                        deviation = found
                        moved = np.abs(self.cells @ found) > _TOLERANCE * requirement.distance[row]
                        if not (moved & kept & ~hidden).any():
                            break
                if deviation is None:
                    raise EoStatsError("No suppression protects this table, so nothing was published. Report this.")
                hidden |= moved
                waiting &= ~requirement.met(deviation)
                waiting[row] = False
        return hidden

    def _unproven(self, hidden: np.ndarray, requirement: _Requirement) -> np.ndarray:
        """Return the targets that need a program of their own. Most are cleared sooner, many at a time."""
        published = sparse.vstack([self.cells[~hidden], self.known], format="csc")
        free = ~_exactly_disclosed(published.tocsr(), requirement.measure.fixed)
        waiting = ~_met_by_exchange(published, requirement, free)
        # The cost of a program grows faster than its size, so parts of the territory go first.
        for size in _WINDOWS:
            for start in range(0, self.zones.shape[1], size):
                inside = (self.place >= start) & (self.place < start + size)
                rows = np.flatnonzero(waiting & (abs(requirement.sums) @ (inside & free) > 0))
                waiting[rows] = ~_met_together(published, requirement, rows, np.flatnonzero(inside & free))
            if size >= self.zones.shape[1]:
                break
        return waiting

    def _near(self, requirement: _Requirement, row: int) -> Iterator[np.ndarray]:
        """Yield the elementary cells of ever more places around a target, and at last all of them."""
        own = np.zeros(self.zones.shape[1])
        own[self.place[requirement.sums[[row]].indices]] = 1
        shared = self.zones.T @ (self.zones @ own > 0)
        order = np.lexsort([np.abs(np.arange(len(own)) - own.argmax()), -shared, -own])
        for count in (*(int(own.sum()) + more for more in _NEIGHBOURHOODS), len(own)):
            yield np.flatnonzero(np.isin(self.place, order[:count]) & ~requirement.measure.fixed)
            if count >= len(own):
                return

    @cached_property
    def _columns(self) -> sparse.csc_array:
        return sparse.vstack([self.cells, self.known], format="csc")

    def _cheapest(
        self, hidden: np.ndarray, requirement: _Requirement, row: int, near: np.ndarray, cost: np.ndarray | None
    ) -> np.ndarray | None:
        """Return a deviation of some elementary cells that moves one target. Given a cost, published cells may move."""
        if not len(near):
            return None
        columns = self._columns[:, near]
        touched = np.unique(columns.indices)
        touched = touched[~np.append(hidden, np.zeros(self.known.shape[0], bool))[touched]]
        distance = requirement.distance[row]
        # In units of the distance to go.
        matrix = sparse.vstack([columns[touched], requirement.sums[[row]][:, near] * distance], format="csc")
        low, high = requirement.limits[:, near] / distance
        prices = np.zeros(len(near))
        if cost is not None:
            cells = touched[touched < len(hidden)]
            slack = sparse.eye_array(matrix.shape[0], len(cells))
            matrix = sparse.hstack([matrix, -slack, slack], format="csc")
            # A small cell can fall by only a part of the distance, and is lost whole all the same.
            part = (columns[cells] @ -low).clip(1e-3, 1)
            prices = np.concatenate([prices, cost[cells], cost[cells] / part])
            low = np.append(low, np.zeros(2 * len(cells)))
            high = np.append(high, np.full(2 * len(cells), np.inf))
        wanted = np.append(np.zeros(len(touched)), 1)
        solved = milp(prices, constraints=LinearConstraint(matrix, wanted, wanted), bounds=Bounds(low, high))
        if not solved.success:
            return None
        deviation = np.zeros(len(self.place))
        deviation[near] = solved.x[: len(near)] * distance
        return deviation


def _met_by_exchange(published: sparse.csc_array, requirement: _Requirement, free: np.ndarray) -> np.ndarray:
    """Tell which targets go far enough by exchanges between elementary cells that lie in the same published sums."""
    spans = zip(published.indptr[:-1], published.indptr[1:], strict=True)
    columns = [published.indices[a:b].tobytes() + published.data[a:b].tobytes() for a, b in spans]
    group = pd.factorize(np.array(columns, object))[0]
    members = sparse.csr_array((free.astype(float), (np.arange(len(group)), group)))
    values = requirement.measure.values * free
    own = requirement.sums.sign()
    direction = own.data[0]
    # With a complex entry, one product gives both how many of a group's cells a target holds, and their value.
    held = (abs(own) @ sparse.diags_array(free + 1j * values) @ members).tocoo()
    shared = held.data.real < np.bincount(group, free)[held.col]
    room = np.bincount(group, values)[held.col] - held.data.imag if direction > 0 else held.data.imag
    return np.bincount(held.row, room * shared, own.shape[0]) >= requirement.distance


def _met_together(
    published: sparse.csc_array, requirement: _Requirement, rows: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Tell which of some targets go far enough when each deviation of the `free` cells moves as many as it can."""
    met = np.zeros(len(rows), bool)
    if len(rows) < _FEWEST_TOGETHER:
        return met
    published = published[:, free].tocsr()
    sums = requirement.sums[rows][:, free]
    published = published[np.diff(published.indptr) > 0]
    low, high = requirement.limits[:, free]
    # Equal weights would leave two targets that can only move against each other where they are.
    weights = np.random.default_rng(0)
    while (count := int((~met).sum())) >= _FEWEST_TOGETHER:
        # Maximise the sum of how far each target goes, counted up to its protection level.
        matrix = sparse.block_array([[published, None], [sums[~met], -sparse.eye_array(count)]], format="csc")
        solved = milp(
            np.append(np.zeros(len(free)), -weights.uniform(1, 2, count)),
            constraints=LinearConstraint(matrix, 0, np.append(np.zeros(published.shape[0]), np.full(count, np.inf))),
            bounds=Bounds(np.append(low, np.full(count, -np.inf)), np.append(high, np.ones(count))),
        )
        if solved.success:
            met |= sums @ solved.x[: len(free)] >= 1 - _TOLERANCE
        if count - (~met).sum() <= count // 10:
            break
    return met


def _exactly_disclosed(published: sparse.csr_array, fixed: np.ndarray) -> np.ndarray:
    """Return the elementary cells that are the only unknown of some published sum."""
    pattern = abs(published)
    found = fixed.copy()
    while (alone := pattern @ ~found == 1).any():
        found[pattern[alone].indices] = True
    return found


def remainders(published: sparse.csr_array, sums: sparse.csr_array | None = None) -> sparse.csr_array:
    """Return what differencing leaves of some sums, once the published cells that lie in them are subtracted.

    Remainders are subtracted in their turn, so a canton less an EPCI is found although neither holds the other.

    Args:
        published: 1 where a published cell holds an elementary cell, (cells, elementary cells).
        sums: The sums to reduce, in the same form; by default, the published cells themselves.

    Returns:
        The remainders, in the same form. Given `sums`, there is a row for each, which is empty if differencing
        discloses it exactly. Otherwise the empty rows are left out.
    """
    sets = [set(row.tolist()) for row in np.split(published.indices, published.indptr[1:-1])]
    size = -1
    while size != (size := sum(map(len, sets))):
        anchored: dict[int, list[set[int]]] = defaultdict(list)
        for own in sorted(sets, key=len):
            if _take_away(own, anchored):
                anchored[min(own)].append(own)
        sets = [own for own in sets if own]
    if sums is not None:
        rows = np.split(sums.indices, sums.indptr[1:-1])[: sums.shape[0]]
        sets = [_take_away(set(row.tolist()), anchored) for row in rows]
    members = np.array([member for own in sets for member in sorted(own)], int)
    starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(len(members)), members, starts), shape=(len(sets), published.shape[1]))


def _take_away(own: set[int], anchored: dict[int, list[set[int]]]) -> set[int]:
    for member in sorted(own):
        for other in anchored.get(member, ()):
            if other <= own:
                own -= other
    return own
