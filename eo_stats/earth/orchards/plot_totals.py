"""Design-based totals of trees or of orchard area, from the imagery's predictors and a sample of plots.

A cell is the ground of one species and one density class in one combination of zones. A domain is a set of cells,
such as a commune or a species. Areas are in ares, so that both quantities have the same order of size.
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

#: What the imagery shows of some ground: detections inside orchards and outside them, metres of hedgerow,
#: ares of declared orchard where no planting is seen, and ares of all orchards.
AUXILIARIES = ["crowns", "others", "row_metres", "unseen_ares", "ares"]
#: The ares outside the orchards that were found.
OPEN = "open_ares"
#: What is observed on a plot: its trees, and its ares of orchard.
TREES = "counted"
AREA = "planted"
# Each predictor's coefficient until enough plots show it. A wrong one widens the error, and adds no bias.
_GUESSES = {
    TREES: {"crowns": 1, "others": 0, "row_metres": 0.5, "unseen_ares": 0, OPEN: 0},
    AREA: {"ares": 1, "others": 0, OPEN: 0},
}
_INSIDE = ["crowns", "row_metres", "unseen_ares", "ares"]
_ENOUGH_PLOTS = 8
# What lies outside the orchards that were found is a predictor only if this share of it is on plots with orchard.
_OFTEN_PLANTED = 0.25
# Trees an are, where neither the imagery nor the plots show any orchard.
_USUAL_DENSITY = 3
#: A detector may well miss this share of the orchards.
LIKELY_MISSED = 0.2


@dataclass(frozen=True)
class PlotSample:
    """The plots that were due, and what the imagery shows on them.

    Attributes:
        plots: One row a plot, numbered from 0: `stratum`, and `TREES` and `AREA`, which are NaN if not observed.
        parts: One row for each `plot` and `cell` that meet, with the `AUXILIARIES` and `OPEN` there.
        strata: `stratum` and `n_units`.
    """

    plots: pd.DataFrame
    parts: pd.DataFrame
    strata: pd.DataFrame

    @cached_property
    def auxiliaries(self) -> pd.DataFrame:
        """The predictors of each whole plot."""
        return self.parts.groupby("plot")[[*AUXILIARIES, OPEN]].sum().reindex(self.plots.index, fill_value=0)


@dataclass(frozen=True)
class Errors:
    """The error of each domain's total: its variance, and how far one more plot could lower and raise it."""

    variance: np.ndarray
    down: np.ndarray
    up: np.ndarray
    freedom: np.ndarray

    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the guarded interval goes below and above, with Student's quantile for the variance."""
        spread = self.variance * student_quantile(self.freedom) ** 2
        down, up = (Z**2 * jump / 2 + np.sqrt(spread + (Z**2 * jump / 2) ** 2) for jump in (self.down, self.up))
        return down, up


class PlotTotals:
    """One quantity, `TREES` or `AREA`, as the imagery predicts it and the plots correct it.

    Attributes:
        design: That of the plots on which it was observed. Arrays by plot hold those alone.
        observed: Its value on each plot.
        coefficients: Of each predictor, before the ratio.
        guessed: The predictors whose coefficient too few plots could fit.
        method: The name of the territory's estimator.
        expected: Its prediction for each cell.
        fitted: Likewise, for each plot.
        share: The share of each plot's prediction (rows) that lies in each cell (columns).
        per_are: How much of it an are of orchard usually has.
    """

    def __init__(self, sample: PlotSample, cells: pd.DataFrame, label: str) -> None:
        self._sample = sample
        self.answered = sample.plots[label].notna().to_numpy()
        self.design = Design.of(sample.plots[self.answered], sample.strata, keep_lonely=True)
        self.observed = sample.plots[label].to_numpy(float)[self.answered]
        self.auxiliaries = sample.auxiliaries[self.answered]
        self.coefficients, self.guessed = _fit(self.auxiliaries, self.observed, self.design.at_risk, label)
        detected = sample.plots.assign(counted=sample.plots[label], detected=self._predict(sample.auxiliaries))
        self.survey = TreeSurvey(detected, sample.strata, self._predict(cells).sum(), keep_lonely=True)
        self.method = self.survey.total()[1]
        self._slope = self.survey.slope(self.method)
        self.expected = self._slope * self._by_cell(cells)
        self.fitted = self._slope * self._predict(self.auxiliaries)
        self._all_shares = self._shares(cells)
        self.share = self._all_shares[self.answered]
        self.per_are = 1.0 if label == AREA else self._density(cells)

    def _predict(self, auxiliaries: pd.DataFrame) -> np.ndarray:
        return auxiliaries[self.coefficients.index].to_numpy(float) @ self.coefficients.to_numpy()

    def _by_cell(self, cells: pd.DataFrame) -> np.ndarray:
        """What is predicted on open ground is partly the edge of a found orchard, and then has that one's species."""
        outside = self.design.weight * self._predict(self.auxiliaries.assign(**dict.fromkeys(_INSIDE, 0)))
        beside = outside @ (self.auxiliaries["ares"] > 0) / max(outside.sum(), 1e-9)
        return _into_orchards(self._predict(cells), cells["ares"].to_numpy(), cells["piece"].to_numpy(), beside)

    def _shares(self, cells: pd.DataFrame) -> sparse.csr_array:
        """A plot without a prediction is shared by its orchards, and one without those by its ground."""
        parts = self._sample.parts
        plot, cell, ares = (parts[name].to_numpy() for name in ("plot", "cell", "ares"))
        size = self._predict(parts) + 1e-5 * ares + 1e-10 * (parts[OPEN].to_numpy() + 1)
        size = _into_orchards(size, ares, pd.factorize(plot * len(cells) + cells["piece"].to_numpy()[cell])[0], 1)
        shares = size / np.bincount(plot, size)[plot]
        return sparse.csr_array((shares, (plot, cell)), shape=(len(self.answered), len(cells)))

    def _density(self, cells: pd.DataFrame) -> float:
        mapped = self.expected @ (cells["ares"] > 0) / max(cells["ares"].sum(), 1e-9)
        ground = (self.auxiliaries["ares"] + self.auxiliaries[OPEN]).to_numpy()
        planted = self._sample.plots[AREA].to_numpy(float)[self.answered]
        on_plots = self.observed.sum() / max(np.where(planted > 0, planted, ground) @ (self.observed > 0), 1e-9)
        return max(mapped, on_plots) or _USUAL_DENSITY

    @cached_property
    def residuals(self) -> np.ndarray:
        """Each plot's observed value less its prediction."""
        return self.observed - self.fitted

    @cached_property
    def informative(self) -> np.ndarray:
        """Which plots hold some orchard, on the imagery or on the ground, in a stratum not counted in full."""
        return ((self.auxiliaries["ares"].to_numpy() > 0) | (self.observed > 0)) & (self.design.at_risk > 0)

    def totals(self, domains: sparse.sparray) -> np.ndarray:
        """Return each domain's prediction plus the weighted total of its plots' residuals.

        `domains` has 1 where a cell (rows) is in a domain (columns).
        """
        return self.expected @ domains + (self.design.weight * self.residuals) @ self.share @ domains

    def influence(self, domains: sparse.sparray) -> np.ndarray:
        """Return the linearised variable of `totals`, as plots by domains. Each plot also acts through the ratio."""
        member = (self.share @ domains).toarray()
        base = self.design.at_risk @ self.fitted
        if self.method == "combined-ratio" and base > 0:
            member += (self.expected @ domains - (self.design.weight * self.fitted) @ member) / base
        # Residuals are a little too small, since the coefficients were fitted on them.
        plots = max(self.informative.sum(), 1)
        fitted = max(len(self.coefficients) - len(self.guessed), 1)
        return member * self.residuals[:, None] * np.sqrt(plots / max(plots - fitted, plots / 2))

    @cached_property
    def jumps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each plot, how far a total would fall and rise if its stratum had one more plot that is wholly wrong.

        Such a plot is an orchard that is none, or open ground that is an orchard.
        """
        stratum = self.design.stratum
        count = len(self.design.strata)
        unobserved = np.maximum(self.design.at_risk - 1, 0)
        jumps = []
        for wrong, seen in ((self.fitted, -self.residuals), (self.per_are * self.auxiliaries[OPEN], self.residuals)):
            typical = np.bincount(stratum, wrong**2, count) / np.bincount(stratum, wrong, count).clip(1e-9)
            worst = group_maxima(seen[:, None], stratum, count)[:, 0]
            jumps.append(unobserved * np.maximum(typical, worst)[stratum])
        return jumps[0], jumps[1]

    def errors(self, domains: sparse.sparray, reached: np.ndarray) -> Errors:
        """Return the errors of `totals`.

        Args:
            domains: See `totals`.
            reached: For each plot (rows), whether its stratum may hold open ground of each domain (columns).
        """
        influence = self.influence(domains)
        inside = (self.share @ domains).toarray() > 0
        down, up = (
            (jump[:, None] * where).max(0) for jump, where in zip(self.jumps, (inside, inside | reached), strict=True)
        )
        variance = self.design.totals(influence).variance
        floor = unseen(self.totals(domains), up) ** 2
        return Errors(np.maximum(variance, floor), down, up, self.design.effective_freedom(influence))

    def response(self, domains: sparse.sparray) -> Response:
        """Return the response in each domain."""
        drawn = Design.of(self._sample.plots, self._sample.strata, keep_lonely=True)
        return Response.of(drawn, self.design, self.answered, self._all_shares @ domains)


def _into_orchards(values: np.ndarray, ares: np.ndarray, group: np.ndarray, share: float) -> np.ndarray:
    """Move a share of the values of each group's open ground to its orchards, if it has some, by their ares."""
    planted = np.bincount(group, ares)[group]
    moved = share * values * (ares == 0) * (planted > 0)
    return values - moved + np.bincount(group, moved)[group] * ares / np.maximum(planted, 1e-300)


def unseen(total: np.ndarray, jump: np.ndarray) -> np.ndarray:
    """Return the root mean square error due to orchards that both the detector and the sample missed.

    A sample shows none of the fifth of a `total` that a detector may miss with the probability exp(-fifth / jump).
    The error is then that fifth, or half a plot's (jump / sqrt(2)) if that is less. It vanishes in a dense sample.
    """
    missed = LIKELY_MISSED * np.maximum(total, 0)
    return np.minimum(missed, jump / np.sqrt(2)) * np.exp(-missed / np.maximum(jump, 1e-9) / 2)


def _fit(
    auxiliaries: pd.DataFrame, observed: np.ndarray, weight: np.ndarray, label: str
) -> tuple[pd.Series, list[str]]:
    """Return each predictor's coefficient, by non-negative least squares, and those that stay at their guess."""
    coefficients = pd.Series(_GUESSES[label], dtype=float)
    auxiliaries = auxiliaries[coefficients.index]
    shown = (auxiliaries[weight > 0] > 0).sum() >= _ENOUGH_PLOTS
    # A plot or two with a missed orchard must not spread orchards over every wood and field.
    outside = auxiliaries[["others", OPEN]].mul(weight, axis=0)
    planted = outside[observed > 0]
    shown[outside.columns] &= (planted.sum() >= _OFTEN_PLANTED * outside.sum()) & (planted.max() < 0.9 * planted.sum())
    if shown.any():
        rest = observed - auxiliaries.loc[:, ~shown] @ coefficients[~shown]
        # With a variance that grows as the predictors do, one that stands alone gets its own ratio estimator.
        size = (auxiliaries / auxiliaries.where(auxiliaries > 0).mean()).sum(axis=1)
        root = np.sqrt(weight / size.where(size > 0, np.inf)).to_numpy()
        coefficients[shown] = nnls(auxiliaries.loc[:, shown].mul(root, axis=0).to_numpy(), (rest * root).to_numpy())[0]
    return coefficients, list(coefficients.index[~shown])
