"""Numbers of trees, from detections on every plot and counts on a sample of plots."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError, listing, suggest
from eo_stats.estimation.design import Design, Estimates, group_maxima, indicators, within
from eo_stats.estimation.intervals import Interval, guarded, student_quantile
from eo_stats.estimation.regression import difference
from eo_stats.estimation.table import TOTAL, UNRELIABLE, figures

METHODS = ("combined-ratio", "separate-ratio", "difference", "expansion")
# With fewer plots, a zone's own variance is mostly chance.
_FEWEST_PLOTS = 5


class TreeSurvey:
    """Counted plots, and the detections that they correct."""

    def __init__(
        self,
        sample: pd.DataFrame,
        strata: pd.DataFrame,
        detections: float | None = None,
        *,
        keep_lonely: bool = False,
        guard: bool = False,
    ) -> None:
        """Take the sample and its strata.

        Args:
            sample: `stratum`, `detected`, and `counted`, which is NaN for a plot that was not.
            strata: `stratum`, `n_units` and `detected_total`.
            detections: Those of the whole territory, if the strata have no `detected_total`.
            keep_lonely: See `Design`.
            guard: Whether to widen Student's interval by what one more plot could change. Detectors
                miss whole plantations, which a sample often fails to hit.
        """
        self.plots = sample[sample["counted"].notna()]
        self.design = Design.of(self.plots, strata, keep_lonely=keep_lonely)
        self._response = len(self.plots) / len(sample)
        self._strata, self._guard = strata, guard
        self._all_detections = float(strata["detected_total"].sum() if detections is None else detections)
        # A stratum that is counted in full needs no detections, and must not shape the others' ratio.
        self._sampled = self.design.fraction < 1
        self._open = self._sampled[self.design.stratum]
        self._counted = self.plots["counted"].to_numpy(float)
        self._detected = self.plots["detected"].to_numpy(float) * self._open
        self._detections = self._all_detections - self.plots["detected"].to_numpy(float) @ ~self._open
        if detections is None:
            excess = np.bincount(self.design.stratum, self.plots["detected"]) > strata["detected_total"].to_numpy()
            if excess.any():
                raise DesignError(
                    f"The plots of the stratum {self.design.strata[excess.argmax()]} have more detections than its "
                    "detected_total. Give the detections of the whole stratum."
                )

    @cached_property
    def ratio(self) -> Estimates:
        """Trees for each detection."""
        return self.design.ratios(self._counted * self._open, self._detected)

    def total(self, method: str = METHODS[0]) -> tuple[Estimates, str]:
        """Return the number of trees, and the method used: without any detection, there can be no ratio."""
        if method not in METHODS:
            raise DesignError(f"There is no method '{method}'. {suggest(method, METHODS)}")
        known = self._counted @ ~self._open
        if method == "expansion" or not self._detections:
            return self.design.totals(self._counted), "expansion"
        if method == "difference" or (method == "combined-ratio" and not self._detected.any()):
            return difference(self.design, self._counted, self._detected, self._detections), "difference"
        if method == "combined-ratio":
            ratios = self.ratio.times(self._detections)
        else:
            own = indicators(self.design.stratum).toarray()[:, self._sampled]
            ratios = self.design.ratios(own * self._counted[:, None], own * self._detected[:, None])
            if np.isnan(ratios.value).any():
                bare = np.array(self.design.strata)[self._sampled][np.isnan(ratios.value)]
                raise DesignError(
                    f"The plots of the stratum {listing(bare)} have no detection. Use the combined ratio."
                )
            ratios = ratios.times(self._strata["detected_total"].to_numpy()[self._sampled])
        return Estimates(np.array([ratios.value.sum() + known]), np.array([ratios.variance.sum()])), method

    def total_row(self, zone: str = TOTAL, method: str = METHODS[0]) -> pd.DataFrame:
        """Return the territory's row of the indicator table."""
        total, used = self.total(method)
        weights, counted = self.design.weight, self._counted
        spread = np.average((counted - np.average(counted, weights=weights)) ** 2, weights=weights)
        random = weights.sum() ** 2 * spread / max(len(counted) - 1, 1) * (1 - len(counted) / weights.sum())
        return self._rows(
            [zone],
            total,
            self.design.degrees_of_freedom,
            self._jumps(self._errors(used), np.zeros(len(counted), int), 1),
            method=used,
            n=len(counted),
            n_category=np.count_nonzero(counted),
            map_count=self._all_detections,
            variance_saved=1 - total.variance / random if random > 0 else np.nan,
        )

    def zone_rows(self, zones: Sequence[str] | pd.Index, zone: np.ndarray, detections: np.ndarray) -> pd.DataFrame:
        """Return rows that add up to the total: a zone's detections at the common ratio, corrected by its plots.

        Args:
            zones: The zones' codes.
            zone: For each counted plot, its zone's number.
            detections: Each zone's detections, on all its plots.
        """
        total, method = self.total()
        ratio, misses = self._slope(method), self._errors(method)
        in_full = np.bincount(zone, self.plots["detected"] * ~self._open, len(zones))
        errors = self.design.totals(within(misses[:, None], zone, len(zones)))
        value = (ratio * (detections - in_full) + errors.value).clip(0)
        value *= total.value[0] / value.sum() if value.any() else 1
        plots = np.bincount(zone, self._open, len(zones))
        # A zone may show none of the errors that the others show, so it gets at least its share of the variance.
        shared = total.variance[0] * value / max(total.value[0], 1)
        measured = (plots >= _FEWEST_PLOTS) | ~self._sampled.any()
        variance = np.where(measured, np.maximum(errors.variance, shared), np.nan)
        columns = {
            "n": np.bincount(zone, minlength=len(zones)),
            "n_category": np.bincount(zone, self._counted > 0, len(zones)),
            "map_count": detections,
        }
        arrays = {name: values[:, None] for name, values in columns.items()}
        return self._rows(
            zones,
            Estimates(value, variance).reshape(-1, 1),
            plots[:, None] - 1,
            self._jumps(misses, zone, len(zones)),
            method="ratio-assisted",
            **arrays,
        )

    @cached_property
    def misses(self) -> pd.Series:
        """For each counted plot, its trees less what its detections predict."""
        return pd.Series(self._errors(self.total()[1]), self.plots.index)

    def _slope(self, method: str) -> float:
        return {"difference": 1.0, "expansion": 0.0}.get(method, self.ratio.value[0])

    def _errors(self, method: str) -> np.ndarray:
        return self._counted - self._slope(method) * self._detected

    def _jumps(self, errors: np.ndarray, zone: np.ndarray, count: int) -> Interval:
        """Return how far one more plot could lower, and raise, each zone's total: by the worst seen, or by one tree."""
        worst = (np.maximum(-errors, self._detected > 0), np.maximum(errors, 1))
        down, up = (group_maxima((self.design.at_risk * trees * self._guard)[:, None], zone, count) for trees in worst)
        return down, up

    def _rows(
        self,
        zones: Sequence[str] | pd.Index,
        trees: Estimates,
        freedom: int | np.ndarray,
        jumps: Interval,
        **columns: object,
    ) -> pd.DataFrame:
        interval = guarded(trees, *jumps, student_quantile(freedom))
        rows = figures(
            zones,
            [TOTAL],
            trees,
            interval,
            (0, np.inf),
            indicator="trees",
            unit="trees",
            interval_name="guarded" if self._guard else "student",
            response_rate=self._response,
            **columns,
        )
        # Plots that all agree do not show that the unseen ones do.
        unproven = (rows["se"] < 1e-9 * rows["value"].clip(lower=1)) & self._sampled.any()
        rows.loc[unproven & (not self._guard), ["ci_low", "ci_high"]] = np.nan
        return rows.assign(quality=np.where(unproven, UNRELIABLE, ""))
