"""Numbers of trees, from detections on every plot and counts on a sample of plots."""

from functools import cached_property

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError, listing, suggest
from eo_stats.estimation.design import Design, Estimates, indicators
from eo_stats.estimation.intervals import guarded, student_quantile
from eo_stats.estimation.regression import difference
from eo_stats.estimation.response import Response
from eo_stats.estimation.table import TOTAL, UNRELIABLE, figures

METHODS = ("combined-ratio", "separate-ratio", "difference", "expansion")


class TreeSurvey:
    """Counted plots, and the detections that they correct."""

    def __init__(
        self,
        sample: pd.DataFrame,
        strata: pd.DataFrame,
        detections: float | None = None,
        *,
        keep_lonely: bool = False,
    ) -> None:
        """Take the sample and its strata.

        Args:
            sample: `stratum`, `detected`, and `counted`, which is NaN for a plot that was not.
            strata: `stratum`, `n_units` and `detected_total`.
            detections: Those of the whole territory, if the strata have no `detected_total`.
            keep_lonely: See `Design`.
        """
        self.plots = sample[sample["counted"].notna()]
        self.design = Design.of(self.plots, strata, keep_lonely=keep_lonely)
        self._sample = sample
        self._strata = strata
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

    def slope(self, method: str) -> float:
        """Return the trees that a method expects for each detection."""
        return {"difference": 1.0, "expansion": 0.0}.get(method, self.ratio.value[0])

    def variance_saved(self, variance: float) -> float:
        """Return 1 less a total's variance over that of a simple random sample of as many plots."""
        weights = self.design.weight
        counted = self._counted
        spread = np.average((counted - np.average(counted, weights=weights)) ** 2, weights=weights)
        random = weights.sum() ** 2 * spread / max(len(counted) - 1, 1) * (1 - len(counted) / weights.sum())
        return 1 - variance / random if random > 1e-9 else np.nan

    def total_row(self, method: str = METHODS[0]) -> pd.DataFrame:
        """Return the territory's row of the indicator table, with Student's interval."""
        total, used = self.total(method)
        # Plots that all agree do not show that the unseen ones do: allow for one that differs by a tree.
        unproven = total.se[0] < 1e-9 * max(total.value[0], 1) and self._sampled.any()
        jump = self.design.at_risk.max() * unproven
        drawn = Design.of(self._sample, self._strata, keep_lonely=True)
        everywhere = indicators(np.zeros(len(self._sample), int))
        response = Response.of(drawn, self.design, self._sample["counted"].notna().to_numpy(), everywhere)
        return figures(
            [TOTAL],
            [TOTAL],
            total,
            guarded(total, jump, jump, student_quantile(self.design.degrees_of_freedom)),
            (min(self._counted.sum(), total.value[0]), np.inf),
            indicator="trees",
            unit="trees",
            interval_name="guarded" if unproven else "student",
            method=used,
            quality=UNRELIABLE if unproven else "",
            n=len(self._counted),
            n_category=np.count_nonzero(self._counted),
            map_count=self._all_detections,
            variance_saved=self.variance_saved(total.variance[0]),
            **response.of_totals(total.value, self._counted[:, None], 0, self._counted.max()),
        )
