"""The land-use table of a month without labels: a nowcast or a backcast from a labelled month's table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.estimators import LevelAreas, MapTotals, benchmarked, map_counts
from eo_stats.estimation.design import Estimates
from eo_stats.estimation.nowcast import nowcast, spread, yearly_drift
from eo_stats.estimation.table import BACKCAST, NOWCAST, PROVISIONAL, SYNTHETIC, TERRITORY, UNRELIABLE

#: A zone is the anchor's own if its area differs by less than this share.
SAME_AREA = 0.005
# Maps that show different parts of a zone tell nothing of its change.
_SAME_COVERAGE = 0.01
_CARRIED = ["n", "n_category", "response_rate"]
_NET_CHANGE = {"area": "net_change", "area_group": "net_change_group"}


@dataclass(frozen=True)
class Anchor:
    """A labelled month.

    Attributes:
        period: The month.
        table: Its indicator table.
        slope: The share of mapped change that its panel showed to be real; None if its map cannot be compared with
            the present one, which another model made.
    """

    period: Month
    table: pd.DataFrame
    slope: float | None

    def columns(self, frame: MapTotals, level: str, zones: pd.Index) -> dict[str, np.ndarray]:
        """Return each column of the areas of some zones as (zones, categories), with NaN where the table has none."""
        keys = [(zone, indicator, code) for zone in zones for indicator, code, _ in frame.categories]
        rows = self.table[self.table["level"] == level].set_index(["territory", "indicator", "category"]).reindex(keys)
        numbers = rows[["value", "se", "ci_low", "ci_high", "map_count", "coverage", *_CARRIED]].astype(float)
        numbers["unreliable"] = rows["quality"] == UNRELIABLE
        return {name: numbers[name].to_numpy().reshape(len(zones), -1) for name in numbers}

    def measured_drift(self, frame: MapTotals) -> np.ndarray:
        """Return `yearly_drift`'s factor for each category, from the net change that the table gives."""
        whole = self.table[self.table["level"] == TERRITORY].set_index(["indicator", "category"])
        changes = whole.reindex([(_NET_CHANGE.get(kind, ""), code) for kind, code, _ in frame.categories])
        years = [self.period.since(Month.parse(since)) / 12 if pd.notna(since) else 1 for since in changes["since"]]
        mapped = frame.mapped(TERRITORY)
        areas = self.columns(frame, TERRITORY, mapped.index)["value"]
        return changes["value"].abs().to_numpy() / years / spread(areas, mapped.to_numpy().sum(1))[0]

    def suits(self, frame: MapTotals) -> bool:
        """Tell whether the table has this territory's classes, and its area."""
        mapped = frame.mapped(TERRITORY)
        return bool(known_zones(frame, self.columns(frame, TERRITORY, mapped.index), mapped.to_numpy().sum(1)).all())


def known_zones(frame: MapTotals, before: dict[str, np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """Return which zones the anchor has, with the same area and every category."""
    earlier = before["value"][:, : len(frame.nomenclature.classes)].sum(1)
    return np.isclose(earlier, sizes, rtol=SAME_AREA, atol=0) & ~np.isnan(before["value"]).any(1)


def nowcast_areas(frame: MapTotals, anchor: Anchor, period: Month) -> list[pd.DataFrame]:
    """Return the areas of every level. See `nowcast`.

    A zone that the anchor lacks gets its map counts.
    """
    years = period.since(anchor.period) / 12
    measured = anchor.measured_drift(frame)
    counts = pd.concat(map_counts(frame, PROVISIONAL))
    solved: dict[str, LevelAreas] = {}
    parts = []
    for level in frame.coarsest_first:
        mapped = frame.mapped(level)
        sizes = mapped.to_numpy().sum(1)
        before = anchor.columns(frame, level, mapped.index)
        known = known_zones(frame, before, sizes)
        change = _mapped_change(frame, mapped, before) * (anchor.slope is not None)
        areas, interval = nowcast(
            Estimates(before["value"], before["se"] ** 2),
            (before["ci_low"], before["ci_high"]),
            change,
            anchor.slope or 0,
            abs(years) * yearly_drift(before["value"], sizes, measured),
        )
        if known.all():
            areas, interval = benchmarked(frame, level, areas, interval, sizes, solved, planned=True)
            solved[level] = LevelAreas(mapped.index, areas)
        quality = np.select([np.isnan(before["se"]), before["unreliable"]], [SYNTHETIC, UNRELIABLE], NOWCAST)
        rows = frame.rows(
            level,
            mapped,
            Estimates(areas.value.clip(0), areas.variance),
            interval,
            limits=(0, sizes[:, None]),
            method=NOWCAST if years > 0 else BACKCAST,
            quality=quality.astype(object),
            interval_name="model",
            **{name: before[name] for name in _CARRIED},
        )
        parts.append(rows[rows["territory"].isin(mapped.index[known])])
        parts.append(counts[(counts["level"] == level) & counts["territory"].isin(mapped.index[~known])])
    return [part for part in parts if len(part)]


def _mapped_change(frame: MapTotals, mapped: pd.DataFrame, before: dict[str, np.ndarray]) -> np.ndarray:
    """Return the change in each map count, scaled up to the whole zone, as (zones, categories)."""
    hectares = mapped.to_numpy()
    coverage = 1 - hectares[:, -1:] / hectares.sum(1, keepdims=True)
    comparable = (np.abs(coverage - before["coverage"]) <= _SAME_COVERAGE) & (coverage > _SAME_COVERAGE)
    now = hectares[:, :-1] @ frame.membership / coverage.clip(_SAME_COVERAGE)
    return np.where(comparable, np.nan_to_num(now - before["map_count"] / before["coverage"].clip(1e-9)), 0)
