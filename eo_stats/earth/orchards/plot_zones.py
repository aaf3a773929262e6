"""Trees or orchard area in every domain: design-based where it has enough plots, and model-based elsewhere.

One plot can stand for thousands, so its weighted residual would swamp a commune. Each cell instead gets what was
observed on its plots, plus a prediction for the rest of it. These are benchmarked to the design-based totals, and
every figure is a sum of cells, so that all levels and categories add up.

`plot_totals` defines cells, domains and open land. A *piece* is the land in one zone of every level.
The model and its mean squared error are this project's own, and are backed by simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.earth.orchards.plot_totals import OPEN, Errors, PlotTotals, missed_orchard_error
from eo_stats.estimation.design import indicators
from eo_stats.estimation.table import CAUTION_CV

#: The ares of open land that have no imagery.
NO_IMAGERY_ARES = "blind_ares"
#: With fewer plots that hold some orchard, a domain does not get a design-based estimate.
FEWEST_PLOTS = 10
# Nor does it if its plots' weighted predictions come to more than this many times its own prediction.
_MOST_OVERSAMPLED = 1.75
# The correlation between the errors of two plots of one piece, in different orchards and in the same one.
_ACROSS_ORCHARDS = 0.1
_WITHIN_ORCHARD = 0.7
# The least relative error that a plot's prediction is taken to have.
_LEAST_ERROR = 0.05
# Missed orchards lie mostly near those that were found. This share of them is spread over all the open land.
_FAR_FROM_ORCHARDS = 0.1
# Ares, where no orchard was found to say how large one is.
_USUAL_ORCHARD = 100


@dataclass(frozen=True)
class Domains:
    """A partition of the cells into domains.

    Attributes:
        number: Each cell's domain number, (cells,).
        planned: Whether they are planned domains: each made of whole strata.
    """

    number: np.ndarray
    planned: bool = False

    @cached_property
    def matrix(self) -> sparse.csc_array:
        """1 where a cell is in a domain, (cells, domains)."""
        return indicators(self.number).tocsc()

    def sum(self, values: np.ndarray | pd.Series) -> np.ndarray:
        """Add up values of shape (cells,) by domain."""
        return np.bincount(self.number, values)


class CellEstimates:
    """The estimates of one study variable in every cell.

        value = known + r (the prediction outside the plots) + land without imagery + missed orchards

    All but `known` is then scaled to the benchmarks. The ratio r is that of the cell's piece, shrunk towards the
    territory's R as in a nested-error model. With y and F the observed and predicted values of the piece's plots, and
    rho their `correlation`:

        r = (sum y + k R) / (sum F + k), with k = mean(F) (1 - rho) / rho

    R and mean(F) are over all the plots that have F > 0, outside the take-all strata.

    Attributes:
        totals: The design-based estimator.
        known: What was observed on each cell's plots, (cells,).
        value: The estimates, in trees or in ares, (cells,).
    """

    def __init__(
        self, totals: PlotTotals, cells: pd.DataFrame, benchmarks: Sequence[Domains], room: np.ndarray | None
    ) -> None:
        """Estimate every cell.

        Args:
            totals: The design-based estimator.
            cells: Their auxiliary variables and `NO_IMAGERY_ARES`; their `piece`, which numbers the combinations of
                zones; their `region`, which numbers the zones that stratify; and `squares`, the sum over their orchards
                of the ares in the cell times the ares of the whole orchard.
            benchmarks: Domains to whose design-based totals the cells must add up. Later ones prevail.
            room: The most that the unobserved land of each piece can hold, (pieces,); None for no limit.
        """
        self.totals = totals
        self._cells = cells
        self._piece = Domains(cells["piece"].to_numpy())
        self._whole = Domains(np.zeros(len(cells), int), planned=True)
        self.known = totals.observed @ totals.share
        rest = self._predicted()
        for domains in (*benchmarks, self._whole):
            target = np.maximum(totals.totals(domains.matrix) - domains.sum(self.known), 0)
            rest = self._scaled(rest, domains, np.where(self.is_direct(domains), target, np.nan), room)
        self.value = self.known + np.where(rest > 1e-6, rest, 0)

    def is_direct(self, domains: Domains) -> np.ndarray:
        """Return which domains get a direct, design-based estimate, (domains,).

        A planned domain does. Another needs `FEWEST_PLOTS` plots that hold some orchard, a CV of at most `CAUTION_CV`,
        and plots whose weights do not overstate it by far.
        """
        totals = self.totals
        if domains.planned or not totals.design.noncertainty_weight.any():
            return np.ones(domains.matrix.shape[1], bool)
        direct = (totals.informative @ totals.share @ domains.matrix).round(6) >= FEWEST_PLOTS
        chosen = domains.matrix[:, np.flatnonzero(direct)]
        expected = totals.expected @ chosen
        # Plots that by chance stand for far more than the domain would take their residuals many times over.
        balanced = (totals.design.weight * totals.fitted) @ totals.share @ chosen <= _MOST_OVERSAMPLED * expected + 1e-6
        se = totals.design.totals(totals.influence(chosen)).se
        direct[direct] = balanced & (se <= CAUTION_CV * np.maximum(expected, totals.totals(chosen)))
        return direct

    @cached_property
    def _unsampled_prediction(self) -> np.ndarray:
        """What the imagery predicts for each cell outside its plots."""
        return np.maximum(self.totals.expected - self.totals.fitted @ self.totals.share, 0)

    @cached_property
    def _territory(self) -> tuple[float, Errors]:
        """The territory's total, and its error."""
        errors = self.totals.errors(self._whole.matrix, np.ones((len(self.totals.observed), 1), bool))
        return float(self.totals.totals(self._whole.matrix)[0]), errors

    @cached_property
    def _without_imagery(self) -> np.ndarray:
        """The prediction for each cell's land without imagery, which is taken to be like the rest."""
        cells = self._cells
        seen = (cells["ares"] + cells[OPEN] - cells[NO_IMAGERY_ARES]).sum()
        return cells[NO_IMAGERY_ARES].to_numpy() * self.totals.expected.sum() / max(seen, 1e-9)

    @cached_property
    def _sampled_missed(self) -> float:
        """How much the sample finds in orchards that the detector missed altogether."""
        totals = self.totals
        return max(
            float(
                totals.design.noncertainty_weight
                @ (totals.residuals * (totals.fitted == 0) * (totals.auxiliaries["ares"] == 0))
            ),
            0,
        )

    @cached_property
    def _missed(self) -> float:
        """The amount in missed orchards: what the sample found, or what it may have failed to find if that is more."""
        total, errors = self._territory
        return max(self._sampled_missed, float(missed_orchard_error(np.array([total]), errors.up)[0]))

    @cached_property
    def _open_share(self) -> np.ndarray:
        """Each cell's share of the open land."""
        return self._cells[OPEN].to_numpy() / max(self._cells[OPEN].sum(), 1e-9)

    @cached_property
    def _missed_share(self) -> np.ndarray:
        """The share of the missed orchards to expect in each cell."""
        found = self._piece.sum(self._cells["ares"])[self._piece.number] * (self._open_share > 0)
        shares = (1 - _FAR_FROM_ORCHARDS) * found / max(found.sum(), 1e-9) + _FAR_FROM_ORCHARDS * self._open_share
        return shares / max(shares.sum(), 1e-9)

    @cached_property
    def _orchard_ares(self) -> float:
        """The size of the orchard that a random are of orchard lies in."""
        ares = self._cells["ares"].sum()
        return self._cells["squares"].sum() / ares if ares else _USUAL_ORCHARD

    @cached_property
    def correlation(self) -> np.ndarray:
        """The assumed correlation between the errors of two plots in each cell's piece, (cells,).

        It is 0.1 + 0.6 q, where q is the probability that both lie in one orchard: an orchard's usual area over the
        piece's area of orchards, and at most 1.
        """
        same_orchard = self._orchard_ares / np.maximum(self._piece.sum(self._cells["ares"]), self._orchard_ares)
        return (_ACROSS_ORCHARDS + (_WITHIN_ORCHARD - _ACROSS_ORCHARDS) * same_orchard)[self._piece.number]

    def _predicted(self) -> np.ndarray:
        """Return each cell's prediction outside its plots, before benchmarking. The class gives the formula."""
        totals = self.totals
        used = (totals.design.noncertainty_weight > 0) & (totals.fitted > 0)
        ratio: np.ndarray | float = 1.0
        if used.any():
            weight = totals.design.weight * used
            overall = weight @ totals.observed / (weight @ totals.fitted)
            prior = totals.fitted[used].mean() * (1 - self.correlation) / self.correlation
            observed, fitted = (
                self._piece.sum((values * used) @ totals.share)[self._piece.number]
                for values in (totals.observed, totals.fitted)
            )
            ratio = (observed + prior * overall) / (fitted + prior)
        missed = self._sampled_missed * self._missed_share
        # A zone where nothing was found may still have orchards, unless the sample is dense enough to have met some.
        missed += (self._missed - self._sampled_missed) * _FAR_FROM_ORCHARDS * self._open_share
        # The last term gives every cell something to scale.
        floor = 1e-9 * (self._open_share + 1e-3 * self._cells["ares"].to_numpy())
        return ratio * self._unsampled_prediction + self._without_imagery + missed + floor

    def _scaled(self, rest: np.ndarray, domains: Domains, target: np.ndarray, room: np.ndarray | None) -> np.ndarray:
        """Scale each domain that has a target to it. What a piece has no room for goes to the others."""
        for _ in range(200):
            now = domains.sum(rest)
            scale = np.where(np.isnan(target) | (now == 0), 1, np.maximum(target, 1e-9) / np.maximum(now, 1e-300))
            rest = rest * scale[domains.number]
            if room is None:
                break
            excess = self._piece.sum(rest) / np.maximum(room, 1e-12)
            rest = rest / np.maximum(excess, 1)[self._piece.number]
            if excess.max() < 1 + 1e-10:
                break
        return rest

    def errors(self, domains: Domains) -> Errors:
        """Return the error of each domain's sum of cells.

        A direct estimate has the variance of `PlotTotals.errors`, plus the square of its move in benchmarking.
        The others have the model's mean squared error.
        """
        errors = self._model_errors(domains)
        direct = np.flatnonzero(self.is_direct(domains))
        if len(direct):
            chosen = domains.matrix[:, direct]
            own = self.totals.errors(chosen, self._reached(chosen))
            # Benchmarking may have moved it a little from its own estimate.
            moved = self.value @ chosen - self.totals.totals(chosen)
            errors.variance[direct] = own.variance + moved**2 * self.totals.design.noncertainty_weight.any()
            errors.down[direct] = own.down
            errors.up[direct] = own.up
            errors.freedom[direct] = own.freedom
        return errors

    def _reached(self, domains: sparse.sparray) -> np.ndarray:
        """Return whether each plot (rows) lies in a zone that stratifies where each domain has open land."""
        regions = indicators(self._cells["region"].to_numpy())
        is_open = sparse.diags_array((self._cells[OPEN] > 0).to_numpy(float))
        return (self.totals.share @ regions @ (regions.T @ is_open @ domains)).toarray() > 0

    def correlated(self, domains: Domains, values: np.ndarray) -> np.ndarray:
        """Return the variance of each domain's sum of `values`, for plots whose errors have a relative variance of 1.

        Pieces err independently: variance = sum over pieces of rho (the piece's values in the domain)^2.

        Args:
            domains: The domains.
            values: Of shape (cells,).
        """
        by_piece = domains.matrix.T @ sparse.diags_array(values * np.sqrt(self.correlation)) @ self._piece.matrix
        return (by_piece * by_piece).sum(axis=1)

    def _model_errors(self, domains: Domains) -> Errors:
        """Return the mean squared error of a prediction, which holds on average over domains.

        It adds the plots' errors around the ratio, the domain's share of the territory's error, whole orchards that
        are missed, and the square of all that rests on a default coefficient or has no imagery.
        """
        totals = self.totals
        cells = self._cells
        total, whole = self._territory
        weight = totals.design.noncertainty_weight * (totals.fitted > 0)
        squares = weight @ totals.residuals**2
        relative = max(squares / (weight @ totals.fitted**2), _LEAST_ERROR**2) if weight.any() else 1
        noise = squares / (weight @ totals.fitted) if weight.any() else 0
        mapped = domains.sum(self._unsampled_prediction)
        variance = relative * self.correlated(domains, self._unsampled_prediction) + noise * mapped
        # The whole territory's error, of which each domain has its share.
        share = domains.sum(self.value - self.known) / max(total - self.known.sum(), 1e-9)
        missed_share = domains.sum(self._missed_share)
        variance += np.maximum(share, missed_share) ** 2 * whole.variance
        # Orchards are missed, or wrongly found, whole.
        orchard = totals.per_are * self._orchard_ares
        missable = np.minimum(orchard, totals.per_are * domains.sum(cells[OPEN]))
        variance += missable * self._missed * missed_share
        guesses = self._without_imagery + totals.per_are * cells["unseen_ares"].to_numpy() * (
            "unseen_ares" in totals.defaulted
        )
        variance += domains.sum(guesses + self._unsampled_prediction * self._uses_default_coefficient / 2) ** 2
        # The interval reaches about four times a jump, so a quarter of an orchard lets it hold one more or less.
        down = np.minimum(orchard, mapped) / 4 + share * whole.down
        # An orchard that the imagery shows may be real although the plots found the others false.
        doubted = np.minimum(orchard, totals.per_are * domains.sum(cells["ares"])) * (domains.sum(self.value) == 0)
        return Errors(
            variance, down, np.maximum(missable, doubted) / 4 + missed_share * whole.up, np.full(len(mapped), np.inf)
        )

    @property
    def _uses_default_coefficient(self) -> np.ndarray:
        return (self._cells["row_metres"].to_numpy() > 0) & ("row_metres" in self.totals.defaulted)
