"""Change between two dates, from a panel of points labelled at both. Two maps are never subtracted.

Each figure is the total, or a ratio of totals, of a variable of the pair of labels (`Design.totals`, written T).
Its variance therefore includes the covariance between the dates. Methods return rows of the indicator table.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.estimation.areas import domain_totals, heaviest_weight, method_name
from eo_stats.estimation.design import Estimates, Variables, domain_variables, indicators
from eo_stats.estimation.intervals import Interval, gamma_interval
from eo_stats.estimation.response import Columns, Response
from eo_stats.estimation.table import GAMMA, TOTAL, figures


class Panel:
    """The points that have a class at both dates, in planned domains: zones that are made of whole strata."""

    def __init__(
        self, response: Response, before: np.ndarray, after: np.ndarray, zone: np.ndarray, zones: Sequence[str]
    ) -> None:
        """Take the panel's labels.

        Args:
            response: The response at both dates, with the respondents' design. Its weights are in hectares.
            before: The one-hot classes at the first date, (points, classes).
            after: Those at the second.
            zone: Each point's zone number, (points,).
            zones: The zones' codes.
        """
        self._response = response
        self._design = response.design
        self._before = before
        self._after = after
        self._zone = zone
        self._zones = zones
        self._sizes = np.bincount(zone, self._design.weight, len(zones))[:, None]

    def totals(
        self,
        indicator: str,
        categories: Sequence[str],
        variables: Variables,
        unit: str = "ha",
        per: np.ndarray | float = 1,
    ) -> pd.DataFrame:
        """Return rows for T(y) / `per` in each zone, with the guarded interval of `domain_totals`.

        In a one-stage sample, the total of a change from 0 to 1 gets `gamma_interval` instead.

        Args:
            indicator: The rows' indicator. If it starts with `net_`, y runs from -1 to 1; otherwise from 0 to 1.
            categories: The names of the variables.
            variables: y, of shape (points, categories).
            unit: The rows' unit.
            per: A positive divisor, such as the years between the dates: one number, or (zones, 1).
        """
        totals, (low, high) = domain_totals(self._design, variables, self._zone, len(self._zones))
        signed = indicator.startswith("net_")
        # A point that stays in its class is no rare event.
        stays = sparse.csr_array(variables).T @ (self._before * self._after).sum(1) > 0
        rare = ~stays & (not signed) & (self._design.cluster is None)
        if rare.any():
            skewed = gamma_interval(totals, heaviest_weight(self._design, self._zone, len(self._zones)))
            low = np.where(rare, skewed[0], low)
            high = np.where(rare, skewed[1], high)
        sampled_area = (self._design.unit_size @ domain_variables(variables, self._zone, len(self._zones))).reshape(
            totals.value.shape
        )
        limits = (-self._sizes if signed else sampled_area) / per, self._sizes / per
        columns = self._response.of_totals(totals.value, variables, -1 if signed else 0)
        columns |= {name: columns[name] / per for name in ("bound_low", "bound_high")}
        columns["interval_name"] = np.where(rare, GAMMA, "guarded").astype(object)
        interval = low / per, high / per
        return self._rows(indicator, categories, totals.times(1 / per), interval, limits, variables, unit, columns)

    def flows(self, classes: Sequence[str]) -> pd.DataFrame:
        """Return rows for the transition matrix, with categories such as `21>11`, and for the area that changed.

        The flow from i to j is T(first class = i and second class = j).
        """
        pairs = indicators(self._before.argmax(1) * len(classes) + self._after.argmax(1), len(classes) ** 2)
        changed = 1 - (self._before * self._after).sum(1, keepdims=True)
        names = [f"{first}>{second}" for first in classes for second in classes]
        return pd.concat([self.totals("flow", names, pairs), self.totals("changed", [TOTAL], changed)])

    def balances(self, names: Sequence[str], matrix: np.ndarray) -> pd.DataFrame:
        """Return rows for the change of some categories, whose indicators at the two dates are y1 and y2.

            gain = T(y2 (1 - y1))
            loss = T(y1 (1 - y2))
            net change = T(y2 - y1)
            relative change = T(y2 - y1) / T(y1)

        Args:
            names: The categories' codes.
            matrix: 1 where a class is in a category, (classes, categories).
        """
        before = self._before @ matrix
        after = self._after @ matrix
        return pd.concat(
            [
                self.totals("gain", names, after * (1 - before)),
                self.totals("loss", names, before * (1 - after)),
                self.totals("net_change", names, after - before),
                self.relative("relative_change", names, after - before, before),
            ]
        )

    def relative(
        self,
        indicator: str,
        categories: Sequence[str],
        change: np.ndarray,
        base: np.ndarray,
        per: np.ndarray | float = 1,
    ) -> pd.DataFrame:
        """Return rows for the ratio T(change) / T(base) / `per` in each zone.

        The interval is symmetric. Before the division by `per`, its half-width is the larger of 1.96 standard
        errors and the upper half-width of the change's guarded interval over T(base).

        Args:
            indicator: The rows' indicator.
            categories: The names of the columns.
            change: y2 - y1, of shape (points, categories).
            base: y1, of the same shape.
            per: A divisor: one number, or (zones, 1). It may be negative.
        """
        count = len(self._zones)
        by_zone = domain_variables(base, self._zone, count)
        ratios = self._design.ratios(domain_variables(change, self._zone, count), by_zone).reshape(count, -1)
        start = (self._design.weight @ by_zone).reshape(count, -1)
        totals, (_, high) = domain_totals(self._design, change, self._zone, count)
        start = np.where(start > 0, start, np.nan)
        # The net change's guarded interval sets a floor, since the standard error is 0 when no change was seen.
        half_width = np.maximum((high - totals.value) / start, 1.96 * ratios.se) / np.abs(per)
        scaled = ratios.times(1 / per)
        interval = scaled.value - half_width, scaled.value + half_width
        columns = self._response.of_totals(totals.value, change, -1)
        # A falling population makes `per` negative, which turns each range round.
        bounds = np.sort([columns[name] / start / per for name in ("bound_low", "bound_high")], axis=0)
        columns |= {"bound_low": bounds[0], "bound_high": bounds[1]}
        least, most = np.sort(np.broadcast_arrays(-1 / per, np.inf / per), axis=0)
        return self._rows(indicator, categories, scaled, interval, (least, most), change, "ratio", columns)

    def derived(
        self, roles: Mapping[str, np.ndarray], years: np.ndarray | float, growth: np.ndarray | None
    ) -> list[pd.DataFrame]:
        """Return rows for the yearly rates that the classes' roles allow.

        With a and f the indicators of artificial land and of forest, at dates 1 and 2:

            artificialisation = T(a2 (1 - a1)) / years
            net artificialisation = T(a2 - a1) / years
            land consumption rate = T(a2 - a1) / T(a1) / years
            land consumption to population = that rate / growth
            net forest loss = T(f1 - f2) / years

        Args:
            roles: For `artificial` and `forest`, 1 on the classes that count as such, (classes,).
            years: The time between the dates: one number, or (zones, 1).
            growth: Each zone's yearly growth of population, ln(P2 / P1) / years, (zones,); None if unknown.
        """
        parts = []
        if roles["artificial"].any():
            before, after = (state @ roles["artificial"][:, None] for state in (self._before, self._after))
            parts.append(self.totals("artificialisation", [TOTAL], after * (1 - before), "ha/year", years))
            net = after - before
            parts.append(self.totals("net_artificialisation", [TOTAL], net, "ha/year", years))
            parts.append(self.relative("land_consumption_rate", [TOTAL], net, before, years).assign(unit="1/year"))
            if growth is not None:
                # Below this growth, the ratio says more of the census's rounding than of the land.
                steady = np.where(np.abs(growth) < 1e-4, np.nan, growth)[:, None]
                parts.append(self.relative("land_consumption_to_population", [TOTAL], net, before, years * steady))
        if roles["forest"].any():
            lost = (self._before - self._after) @ roles["forest"][:, None]
            parts.append(self.totals("net_forest_loss", [TOTAL], lost, "ha/year", years))
        return parts

    def _rows(
        self,
        indicator: str,
        categories: Sequence[str],
        estimates: Estimates,
        interval: Interval,
        limits: Interval,
        variables: Variables,
        unit: str,
        response: Columns,
    ) -> pd.DataFrame:
        count = len(self._zones)
        return figures(
            self._zones,
            categories,
            estimates,
            interval,
            limits,
            indicator=indicator,
            unit=unit,
            n=np.bincount(self._zone, minlength=count)[:, None],
            n_category=domain_variables(sparse.csr_array(variables) != 0, self._zone, count)
            .sum(axis=0)
            .reshape(count, -1),
            method=f"panel, {method_name(self._design)}",
            **{"interval_name": "guarded", **response},
        )
