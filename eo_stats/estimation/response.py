"""Non-response: each zone's weighted response rate, and worst-case bounds on its figures.

Estimates assume that labels are missing at random within strata. The bounds assume nothing: they give every
non-respondent the lowest possible value, and then the highest. They leave out the sampling error.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eo_stats.estimation.design import Design, Variables, indicators

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Response:
    """The response in some zones.

    Attributes:
        design: That of the respondents: the units that have a label.
        rate: The weighted response rate, (zones,); NaN where no unit was drawn.
        missing: The total weight of the non-respondents, (zones, strata).
    """

    design: Design
    rate: np.ndarray
    missing: sparse.csr_array

    @classmethod
    def of(cls, drawn: Design, design: Design, responded: np.ndarray, members: sparse.sparray) -> Response:
        """Measure the response: a zone's rate is 1 - its non-respondents' weight / its sampled units' weight.

        Args:
            drawn: The design of all the units that were to be labelled.
            design: That of the respondents, in the same strata.
            responded: Whether each unit of `drawn` has a label, (units,).
            members: The share of each unit of `drawn` that lies in each zone, (units, zones).
        """
        due = members.T @ drawn.weight
        missing = members.T @ sparse.diags_array(drawn.weight * ~responded) @ indicators(drawn.stratum)
        rate = 1 - missing.sum(axis=1) / np.where(due > 0, due, np.nan)
        return cls(design, rate.round(9), missing)

    def reach(self, variables: Variables, least: float = 0, most: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the non-respondents could lower, and raise, each zone's total of each variable.

        With M_h their weight in the zone and in stratum h, the estimate imputes I = sum_h M_h mean_h(y) to them:

            down = I - least sum_h M_h
            up = most sum_h M_h - I

        Args:
            variables: The respondents' values y, (respondents, variables).
            least: The lowest value that a unit can have.
            most: The highest.

        Returns:
            Two arrays of shape (zones, variables), with NaN for a zone in which every unit responded.
        """
        by_stratum = indicators(self.design.stratum).T @ sparse.diags_array(self.design.weight)
        means = sparse.diags_array(1 / by_stratum.sum(axis=1)) @ by_stratum @ sparse.csr_array(variables)
        imputed = (self.missing @ means).toarray()
        weight = self.missing.sum(axis=1)[:, None]
        weight = np.where(weight > 0, weight, np.nan)
        return imputed - least * weight, most * weight - imputed

    def of_totals(self, value: np.ndarray, variables: Variables, least: float = 0, most: float = 1) -> Columns:
        """Return the columns `response_rate`, `bound_low` and `bound_high` for totals of shape (zones, variables).

        The bounds are `value` - down and `value` + up. See `reach` for these, and for the other arguments.
        """
        down, up = self.reach(variables, least, most)
        return {"response_rate": self.rate[:, None], "bound_low": value - down, "bound_high": value + up}

    def of_shares(
        self, share: np.ndarray, base: np.ndarray, numerators: np.ndarray, denominators: np.ndarray
    ) -> Columns:
        """Return the columns `response_rate`, `bound_low` and `bound_high` for proportions.

        The bounds put every non-respondent in the denominator, and then none or all of them in the numerator.

        Args:
            share: The estimated proportions, which broadcast to (zones, variables).
            base: The estimated totals of their denominators.
            numerators: The respondents' indicators, 0 or 1, (respondents, variables).
            denominators: Likewise.
        """
        down, up = self.reach(numerators)
        widest = base + self.reach(denominators)[1]
        return {
            "response_rate": self.rate[:, None],
            "bound_low": (share * base - down) / widest,
            "bound_high": (share * base + up) / widest,
        }
