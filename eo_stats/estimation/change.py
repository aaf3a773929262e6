"""Change between two dates, from points labelled at both. Two maps are never subtracted."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from eo_stats.estimation.areas import domain_totals, method_name
from eo_stats.estimation.design import Design, Estimates, within
from eo_stats.estimation.intervals import Interval
from eo_stats.estimation.table import TOTAL, figures


class Panel:
    """The points that have a class at both dates, in zones made of whole strata."""

    def __init__(
        self, design: Design, before: np.ndarray, after: np.ndarray, zone: np.ndarray, zones: Sequence[str]
    ) -> None:
        """Take, for each date, each point's 1 in the column of its class; and each point's zone number."""
        self._design, self._before, self._after, self._zone, self._zones = design, before, after, zone, zones

    def totals(
        self, indicator: str, categories: Sequence[str], variables: np.ndarray, unit: str = "ha", per: float = 1
    ) -> pd.DataFrame:
        """Return rows for the totals of some variables, divided by `per`."""
        totals, (low, high) = domain_totals(self._design, variables, self._zone, len(self._zones))
        limits = (-np.inf if indicator.startswith("net_") else 0, np.inf)
        interval = low / per, high / per
        return self._rows(indicator, categories, totals.times(1 / per), interval, limits, variables, unit)

    def flows(self, classes: Sequence[str]) -> pd.DataFrame:
        """Return the transition matrix, with categories such as `21>11`, and the area that changed at all."""
        pairs = (self._before[:, :, None] * self._after[:, None, :]).reshape(len(self._zone), -1)
        changed = 1 - (self._before * self._after).sum(1, keepdims=True)
        names = [f"{first}>{second}" for first in classes for second in classes]
        return pd.concat([self.totals("flow", names, pairs), self.totals("changed", [TOTAL], changed)])

    def balances(self, names: Sequence[str], matrix: np.ndarray) -> pd.DataFrame:
        """Return the gain, loss, net and relative change of categories, each a column with 1 on its classes."""
        before, after = self._before @ matrix, self._after @ matrix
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
        # The net change's own guard, since a ratio's standard error is 0 when no change was seen.
        reach = np.maximum((high - totals.value) / np.where(start > 0, start, np.nan), 1.96 * ratios.se) / np.abs(per)
        scaled = ratios.times(1 / per)
        interval = scaled.value - reach, scaled.value + reach
        return self._rows(indicator, categories, scaled, interval, (-np.inf, np.inf), change, "ratio")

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
        limits: tuple[float, float],
        variables: np.ndarray,
        unit: str,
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
            n_category=within((variables != 0).astype(float), self._zone, count).sum(axis=0).reshape(count, -1),
            method=f"panel, {method_name(self._design)}",
            interval_name="guarded",
        )
