"""Design-based totals of trees or of orchard area, from a sample of plots and auxiliary variables from the imagery.

A *cell* is the land of one species and one density class in one combination of zones. A *domain* is a set of cells,
such as a commune or a species. *Open* land lies outside the orchards that were found. Areas are in ares (100 m²), so
that both quantities have the same order of size.

The auxiliary variables are combined into one prediction x, which the combined ratio of `TreeSurvey` then corrects.
With T the estimated total, and s the share of a plot that lies in the domain:

    x = sum_j b_j auxiliary_j, with the coefficients b >= 0 fitted on the plots
    R = T(y) / T(x), outside the take-all strata
    domain total = R (the domain's total of x) + T((y - R x) s)

The ratio estimator is the standard one. The fit of b, the jumps of the guarded interval and the floor on the
variance are this project's own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls

from eo_stats.estimation.design import Design, group_maxima
from eo_stats.estimation.intervals import Z, student_quantile
from eo_stats.estimation.response import Response
from eo_stats.estimation.tree_totals import TreeSurvey

#: The auxiliary variables of an area: detections inside orchards and outside them, metres of hedgerow,
#: ares of declared orchard where no planting is seen, and ares of all orchards.
AUXILIARIES = ["crowns", "others", "row_metres", "unseen_ares", "ares"]
#: The ares outside the orchards that were found.
OPEN = "open_ares"
#: The study variables, observed on a plot: its trees, and its ares of orchard.
TREES = "counted"
AREA = "planted"
# The regression coefficients that apply until enough plots can fit them. A wrong one adds variance, and no bias.
_DEFAULT_COEFFICIENTS = {
    TREES: {"crowns": 1, "others": 0, "row_metres": 0.5, "unseen_ares": 0, OPEN: 0},
    AREA: {"ares": 1, "others": 0, OPEN: 0},
}
_INSIDE = ["crowns", "row_metres", "unseen_ares", "ares"]
_ENOUGH_PLOTS = 8
# What lies outside the orchards that were found gets a coefficient only if this share of it is on plots with orchard.
_OFTEN_PLANTED = 0.25
# Trees per are, where neither the imagery nor the plots show any orchard.
_USUAL_DENSITY = 3
#: A detector may well miss this share of the orchards.
LIKELY_MISSED = 0.2


@dataclass(frozen=True)
class PlotSample:
    """The sampled plots of a period, with or without labels, and their auxiliary variables.

    Attributes:
        plots: One row for each plot, numbered from 0: `stratum`, and `TREES` and `AREA`, which are NaN if not observed.
        parts: One row for each `plot` and `cell` that meet, with the `AUXILIARIES` and `OPEN` there.
        strata: `stratum` and `n_units`.
    """

    plots: pd.DataFrame
    parts: pd.DataFrame
    strata: pd.DataFrame

    @cached_property
    def auxiliaries(self) -> pd.DataFrame:
        """The auxiliary variables of each whole plot."""
        return self.parts.groupby("plot")[[*AUXILIARIES, OPEN]].sum().reindex(self.plots.index, fill_value=0)


@dataclass(frozen=True)
class Errors:
    """What the guarded interval of each domain's total needs, in arrays of shape (domains,).

    Attributes:
        variance: The variance V, or the mean squared error of a prediction.
        down: The jump J downwards: how far one more plot could lower the total.
        up: The jump upwards.
        freedom: The degrees of freedom of V; infinite for a prediction.
    """

    variance: np.ndarray
    down: np.ndarray
    up: np.ndarray
    freedom: np.ndarray

    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the guarded interval's half-widths, below and above the estimate.

        With z the normal quantile and t Student's: half-width = z^2 J / 2 + sqrt(t^2 V + (z^2 J / 2)^2).
        """
        spread = self.variance * student_quantile(self.freedom) ** 2
        down, up = (Z**2 * jump / 2 + np.sqrt(spread + (Z**2 * jump / 2) ** 2) for jump in (self.down, self.up))
        return down, up


class PlotTotals:
    """The design-based estimator of one study variable y, `TREES` or `AREA`. The module gives its formula.

    Attributes:
        responded: Whether y was observed on each plot of the sample. Other arrays by plot hold those plots alone.
        design: That of the plots on which y was observed.
        observed: y, of shape (plots,).
        coefficients: The regression coefficients b, by auxiliary variable.
        defaulted: The auxiliary variables that keep their default coefficient, for want of plots.
        method: The name of the territory's estimator.
        expected: The prediction R x for each cell, (cells,).
        fitted: The same for each plot, (plots,).
        share: The share of each plot's prediction that lies in each cell, (plots, cells).
        per_are: The usual y of an are of orchard.
    """

    def __init__(self, sample: PlotSample, cells: pd.DataFrame, label: str) -> None:
        """Fit the estimator.

        Args:
            sample: The plots.
            cells: The `AUXILIARIES`, `OPEN` and `piece` of each cell.
            label: The study variable: `TREES` or `AREA`.

        Raises:
            DesignError: It was observed on no plot of some stratum.
        """
        self._sample = sample
        self.responded = sample.plots[label].notna().to_numpy()
        self.design = Design.of(sample.plots[self.responded], sample.strata, keep_lonely=True)
        self.observed = sample.plots[label].to_numpy(float)[self.responded]
        self.auxiliaries = sample.auxiliaries[self.responded]
        self.coefficients, self.defaulted = _fit_coefficients(
            self.auxiliaries, self.observed, self.design.noncertainty_weight, label
        )
        detected = sample.plots.assign(counted=sample.plots[label], detected=self._predict(sample.auxiliaries))
        self.survey = TreeSurvey(detected, sample.strata, self._predict(cells).sum(), keep_lonely=True)
        self.method = self.survey.total()[1]
        self._slope = self.survey.slope(self.method)
        self.expected = self._slope * self._by_cell(cells)
        self.fitted = self._slope * self._predict(self.auxiliaries)
        self._all_shares = self._shares(cells)
        self.share = self._all_shares[self.responded]
        self.per_are = 1.0 if label == AREA else self._density(cells)

    def _predict(self, auxiliaries: pd.DataFrame) -> np.ndarray:
        return auxiliaries[self.coefficients.index].to_numpy(float) @ self.coefficients.to_numpy()

    def _by_cell(self, cells: pd.DataFrame) -> np.ndarray:
        """Predict each cell. A prediction on open land is partly the edge of a found orchard, so goes to its cell."""
        outside = self.design.weight * self._predict(self.auxiliaries.assign(**dict.fromkeys(_INSIDE, 0)))
        beside = outside @ (self.auxiliaries["ares"] > 0) / max(outside.sum(), 1e-9)
        return _into_orchards(self._predict(cells), cells["ares"].to_numpy(), cells["piece"].to_numpy(), beside)

    def _shares(self, cells: pd.DataFrame) -> sparse.csr_array:
        """Share each plot among its cells: by their predictions, else by their orchards, else by their area."""
        parts = self._sample.parts
        plot, cell, ares = (parts[name].to_numpy() for name in ("plot", "cell", "ares"))
        size = self._predict(parts) + 1e-5 * ares + 1e-10 * (parts[OPEN].to_numpy() + 1)
        size = _into_orchards(size, ares, pd.factorize(plot * len(cells) + cells["piece"].to_numpy()[cell])[0], 1)
        shares = size / np.bincount(plot, size)[plot]
        return sparse.csr_array((shares, (plot, cell)), shape=(len(self.responded), len(cells)))

    def _density(self, cells: pd.DataFrame) -> float:
        mapped = self.expected @ (cells["ares"] > 0) / max(cells["ares"].sum(), 1e-9)
        plot_ares = (self.auxiliaries["ares"] + self.auxiliaries[OPEN]).to_numpy()
        planted = self._sample.plots[AREA].to_numpy(float)[self.responded]
        on_plots = self.observed.sum() / max(np.where(planted > 0, planted, plot_ares) @ (self.observed > 0), 1e-9)
        return max(mapped, on_plots) or _USUAL_DENSITY

    @cached_property
    def residuals(self) -> np.ndarray:
        """Each plot's observed value less its prediction."""
        return self.observed - self.fitted

    @cached_property
    def informative(self) -> np.ndarray:
        """Which plots outside the take-all strata hold some orchard, on the imagery or in their label; (plots,)."""
        return ((self.auxiliaries["ares"].to_numpy() > 0) | (self.observed > 0)) & (self.design.noncertainty_weight > 0)

    def totals(self, domains: sparse.sparray) -> np.ndarray:
        """Return each domain's prediction plus the weighted total of its plots' residuals, (domains,).

        Args:
            domains: 1 where a cell is in a domain, (cells, domains).
        """
        return self.expected @ domains + (self.design.weight * self.residuals) @ self.share @ domains

    def influence(self, domains: sparse.sparray) -> np.ndarray:
        """Return the linearised variable of `totals`, whose total has the same variance; (plots, domains).

        With e the residual, and F the predictions R x, for the combined ratio:

            z = e (s + (the domain's total of F - T(F s)) / T(F)) sqrt(n / max(n - p, n / 2))

        The second term is the plot's effect through R, and T(F) leaves out the take-all strata. The root corrects for
        the p coefficients that were fitted on the n `informative` plots.
        """
        member = (self.share @ domains).toarray()
        base = self.design.noncertainty_weight @ self.fitted
        if self.method == "combined-ratio" and base > 0:
            member += (self.expected @ domains - (self.design.weight * self.fitted) @ member) / base
        # Residuals are a little too small, since the coefficients were fitted on them.
        plots = max(self.informative.sum(), 1)
        parameters = max(len(self.coefficients) - len(self.defaulted), 1)
        return member * self.residuals[:, None] * np.sqrt(plots / max(plots - parameters, plots / 2))

    @cached_property
    def jumps(self) -> tuple[np.ndarray, np.ndarray]:
        """The jumps J of each plot's stratum, downwards and upwards: the effect of one more wholly wrong plot.

        Such a plot is a false orchard, whose error is its prediction; or a missed one, whose error is `per_are` times
        its open land. J is (w - 1) times the larger of the stratum's size-weighted mean of that error,
        sum error^2 / sum error, and its largest residual in that direction. Both arrays have the shape (plots,).
        """
        stratum = self.design.stratum
        count = len(self.design.strata)
        others_represented = np.maximum(self.design.noncertainty_weight - 1, 0)
        jumps = []
        for error, residual in (
            (self.fitted, -self.residuals),
            (self.per_are * self.auxiliaries[OPEN], self.residuals),
        ):
            typical = np.bincount(stratum, error**2, count) / np.bincount(stratum, error, count).clip(1e-9)
            worst = group_maxima(residual[:, None], stratum, count)[:, 0]
            jumps.append(others_represented * np.maximum(typical, worst)[stratum])
        return jumps[0], jumps[1]

    def errors(self, domains: sparse.sparray, reached: np.ndarray) -> Errors:
        """Return the errors of `totals`: the variance of `influence`, with `missed_orchard_error` squared as a floor.

        Args:
            domains: 1 where a cell is in a domain, (cells, domains).
            reached: Whether each plot's stratum may hold open land of each domain, (plots, domains).
        """
        influence = self.influence(domains)
        inside = (self.share @ domains).toarray() > 0
        down, up = (
            (jump[:, None] * where).max(0) for jump, where in zip(self.jumps, (inside, inside | reached), strict=True)
        )
        variance = self.design.totals(influence).variance
        floor = missed_orchard_error(self.totals(domains), up) ** 2
        return Errors(np.maximum(variance, floor), down, up, self.design.satterthwaite_df(influence))

    def response(self, domains: sparse.sparray) -> Response:
        """Return the response in each domain. `domains` is as for `totals`."""
        drawn = Design.of(self._sample.plots, self._sample.strata, keep_lonely=True)
        return Response.of(drawn, self.design, self.responded, self._all_shares @ domains)


def _into_orchards(values: np.ndarray, ares: np.ndarray, group: np.ndarray, share: float) -> np.ndarray:
    """Move a share of the values of each group's open land to its orchards, if it has some, by their ares."""
    planted = np.bincount(group, ares)[group]
    moved = share * values * (ares == 0) * (planted > 0)
    return values - moved + np.bincount(group, moved)[group] * ares / np.maximum(planted, 1e-300)


def missed_orchard_error(total: np.ndarray, jump: np.ndarray) -> np.ndarray:
    """Return the root mean square error due to orchards that both the detector and the sample missed.

    A detector may miss M = `LIKELY_MISSED` x the total, and a sample meets none of it with the probability
    exp(-M / J). The error is then M, or that of half a plot if that is less. It vanishes in a dense sample:

        error = min(M, J / sqrt(2)) exp(-M / (2 J))

    Args:
        total: The estimated totals.
        jump: Their jumps J upwards, in the same unit.
    """
    missed = LIKELY_MISSED * np.maximum(total, 0)
    return np.minimum(missed, jump / np.sqrt(2)) * np.exp(-missed / np.maximum(jump, 1e-9) / 2)


def _fit_coefficients(
    auxiliaries: pd.DataFrame, observed: np.ndarray, weight: np.ndarray, label: str
) -> tuple[pd.Series, list[str]]:
    """Return the coefficients, by weighted non-negative least squares, and the variables that keep their default."""
    coefficients = pd.Series(_DEFAULT_COEFFICIENTS[label], dtype=float)
    auxiliaries = auxiliaries[coefficients.index]
    estimable = (auxiliaries[weight > 0] > 0).sum() >= _ENOUGH_PLOTS
    # A plot or two with a missed orchard must not spread orchards over every wood and field.
    outside = auxiliaries[["others", OPEN]].mul(weight, axis=0)
    planted = outside[observed > 0]
    estimable[outside.columns] &= (planted.sum() >= _OFTEN_PLANTED * outside.sum()) & (
        planted.max() < 0.9 * planted.sum()
    )
    if estimable.any():
        rest = observed - auxiliaries.loc[:, ~estimable] @ coefficients[~estimable]
        # The variance is taken to grow with the variables, so one that occurs alone gets its ratio estimator.
        size = (auxiliaries / auxiliaries.where(auxiliaries > 0).mean()).sum(axis=1)
        root = np.sqrt(weight / size.where(size > 0, np.inf)).to_numpy()
        coefficients[estimable] = nnls(
            auxiliaries.loc[:, estimable].mul(root, axis=0).to_numpy(), (rest * root).to_numpy()
        )[0]
    return coefficients, list(coefficients.index[~estimable])
