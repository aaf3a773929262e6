"""Numbers of trees, from detections on every plot and counts on a stratified sample of plots.

The estimators are those of Cochran (1977), Sampling Techniques, and the tests compare them with R's survey package.
y is a plot's counted trees and x its detections. T and V are the total and its variance, as in `Design.totals`.
"""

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
    """A sample of counted plots, with the detections as its auxiliary variable."""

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
            sample: `stratum`, `detected`, and `counted`, which is NaN for a non-respondent.
            strata: `stratum`, `n_units` and `detected_total`.
            detections: Those of the whole territory, if the strata have no `detected_total`.
            keep_lonely: Whether to accept a stratum with a single counted plot. See `Design`.

        Raises:
            DesignError: The design is invalid, or a stratum's plots have more detections than the whole stratum.
        """
        self.plots = sample[sample["counted"].notna()]
        self.design = Design.of(self.plots, strata, keep_lonely=keep_lonely)
        self._sample = sample
        self._strata = strata
        self._all_detections = float(strata["detected_total"].sum() if detections is None else detections)
        # A take-all stratum needs no detections, and must not shape the others' ratio.
        self._sampled = self.design.fraction < 1
        self._in_sampled_stratum = self._sampled[self.design.stratum]
        self._counted = self.plots["counted"].to_numpy(float)
        self._detected = self.plots["detected"].to_numpy(float) * self._in_sampled_stratum
        self._detections = self._all_detections - self.plots["detected"].to_numpy(float) @ ~self._in_sampled_stratum
        if detections is None:
            excess = np.bincount(self.design.stratum, self.plots["detected"]) > strata["detected_total"].to_numpy()
            if excess.any():
                raise DesignError(
                    f"The plots of the stratum {self.design.strata[excess.argmax()]} have more detections than its "
                    "detected_total. Give the detections of the whole stratum."
                )

    @cached_property
    def ratio(self) -> Estimates:
        """The combined ratio R = T(y) / T(x) outside the take-all strata: counted trees for each detection."""
        return self.design.ratios(self._counted * self._in_sampled_stratum, self._detected)

    def total(self, method: str = METHODS[0]) -> tuple[Estimates, str]:
        """Estimate the number of trees.

        Take-all strata add their counts. In the others, whose detections total X:

            combined-ratio   R X, with the variance X^2 V(y - R x) / T(x)^2
            separate-ratio   the sum over strata of the same, each with its own ratio
            difference       X + T(y - x), with the variance V(y - x)
            expansion        T(y), with the variance V(y)

        Args:
            method: One of `METHODS`.

        Returns:
            The total, of shape (1,), and the method used. That is `expansion` if X is 0, and `difference` instead of
            the combined ratio if no sampled plot has a detection.

        Raises:
            DesignError: The method is unknown, or a separate ratio meets a stratum without a sampled detection.
        """
        if method not in METHODS:
            raise DesignError(f"There is no method '{method}'. {suggest(method, METHODS)}")
        take_all_trees = self._counted @ ~self._in_sampled_stratum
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
        return Estimates(np.array([ratios.value.sum() + take_all_trees]), np.array([ratios.variance.sum()])), method

    def slope(self, method: str) -> float:
        """Return the coefficient of x in a method: 1 for `difference`, 0 for `expansion`, else the combined ratio."""
        return {"difference": 1.0, "expansion": 0.0}.get(method, self.ratio.value[0])

    def variance_saved(self, variance: float) -> float:
        """Return 1 minus the design effect of a total: 1 - `variance` / V_srs, or NaN if all the counts are equal.

        For n plots out of N, with S^2 the weighted variance of their counts, V_srs = N^2 (1 - n / N) S^2 / (n - 1).
        """
        weights = self.design.weight
        counted = self._counted
        population_variance = np.average((counted - np.average(counted, weights=weights)) ** 2, weights=weights)
        srs_variance = (
            weights.sum() ** 2 * population_variance / max(len(counted) - 1, 1) * (1 - len(counted) / weights.sum())
        )
        return 1 - variance / srs_variance if srs_variance > 1e-9 else np.nan

    def total_row(self, method: str = METHODS[0]) -> pd.DataFrame:
        """Return the territory's row of the indicator table, with Student's interval.

        If the estimated variance is 0, the interval is the guarded one, and the figure is flagged `unreliable`.
        """
        total, used = self.total(method)
        # Plots that all agree do not show that the unsampled ones do: allow for one that differs by a tree.
        zero_variance = total.se[0] < 1e-9 * max(total.value[0], 1) and self._sampled.any()
        jump = self.design.noncertainty_weight.max() * zero_variance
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
            interval_name="guarded" if zero_variance else "student",
            method=used,
            quality=UNRELIABLE if zero_variance else "",
            n=len(self._counted),
            n_category=np.count_nonzero(self._counted),
            map_count=self._all_detections,
            variance_saved=self.variance_saved(total.variance[0]),
            **response.of_totals(total.value, self._counted[:, None], 0, self._counted.max()),
        )
