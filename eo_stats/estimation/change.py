"""Change between two dates, from points labelled at both. Two maps are never subtracted."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.estimation.areas import domain_totals, method_name
from eo_stats.estimation.design import Estimates, Variables, indicators, within
from eo_stats.estimation.intervals import Interval
from eo_stats.estimation.response import Columns, Response
from eo_stats.estimation.table import TOTAL, figures


class Panel:
    """The points that have a class at both dates, in zones made of whole strata."""

    def __init__(
        self, response: Response, before: np.ndarray, after: np.ndarray, zone: np.ndarray, zones: Sequence[str]
    ) -> None:
        """Take, for each date, each point's 1 in the column of its class; and each point's zone number."""
        self._response = response
        self._design = response.design
        self._before = before
        self._after = after
        self._zone = zone
        self._zones = zones
        self._sizes = np.bincount(zone, self._design.weight, len(zones))[:, None]

    def totals(
        self, indicator: str, categories: Sequence[str], variables: Variables, unit: str = "ha", per: float = 1
    ) -> pd.DataFrame:
        """Return rows for the totals of some variables, divided by `per`."""
        totals, (low, high) = domain_totals(self._design, variables, self._zone, len(self._zones))
        signed = indicator.startswith("net_")
        seen = (self._design.unit_size @ within(variables, self._zone, len(self._zones))).reshape(totals.value.shape)
        limits = (-self._sizes if signed else seen) / per, self._sizes / per
        columns = self._response.of_totals(totals.value, variables, -1 if signed else 0)
        columns |= {name: columns[name] / per for name in ("bound_low", "bound_high")}
        interval = low / per, high / per
        return self._rows(indicator, categories, totals.times(1 / per), interval, limits, variables, unit, columns)

    def flows(self, classes: Sequence[str]) -> pd.DataFrame:
        """Return the transition matrix, with categories such as `21>11`, and the area that changed at all."""
        pairs = indicators(self._before.argmax(1) * len(classes) + self._after.argmax(1), len(classes) ** 2)
        changed = 1 - (self._before * self._after).sum(1, keepdims=True)
        names = [f"{first}>{second}" for first in classes for second in classes]
        return pd.concat([self.totals("flow", names, pairs), self.totals("changed", [TOTAL], changed)])

    def balances(self, names: Sequence[str], matrix: np.ndarray) -> pd.DataFrame:
        """Return the gain, loss, net and relative change of categories, each a column with 1 on its classes."""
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
        """Return rows for a change as a share of its starting area, divided by `per`."""
        count = len(self._zones)
        by_zone = within(base, self._zone, count)
        ratios = self._design.ratios(within(change, self._zone, count), by_zone).reshape(count, -1)
        start = (self._design.weight @ by_zone).reshape(count, -1)
        totals, (_, high) = domain_totals(self._design, change, self._zone, count)
        start = np.where(start > 0, start, np.nan)
        # The net change's own guard, since a ratio's standard error is 0 when no change was seen.
        reach = np.maximum((high - totals.value) / start, 1.96 * ratios.se) / np.abs(per)
        scaled = ratios.times(1 / per)
        interval = scaled.value - reach, scaled.value + reach
        columns = self._response.of_totals(totals.value, change, -1)
        # A falling population makes `per` negative, which turns each range round.
        bounds = np.sort([columns[name] / start / per for name in ("bound_low", "bound_high")], axis=0)
        columns |= {"bound_low": bounds[0], "bound_high": bounds[1]}
        least, most = np.sort(np.broadcast_arrays(-1 / per, np.inf / per), axis=0)
        return self._rows(indicator, categories, scaled, interval, (least, most), change, "ratio", columns)

    def derived(self, roles: Mapping[str, np.ndarray], years: float, growth: np.ndarray | None) -> list[pd.DataFrame]:
        """Return the yearly rates that the classes' roles allow.

        Args:
            roles: For `artificial` and `forest`, 1 on the classes that count as such.
            years: The time between the dates.
            growth: Each zone's yearly growth of population, as the logarithm of its ratio.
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
            n_category=within(sparse.csr_array(variables) != 0, self._zone, count).sum(axis=0).reshape(count, -1),
            method=f"panel, {method_name(self._design)}",
            interval_name="guarded",
            **response,
        )
