"""Non-response: the share of each zone's sample that has a label, and how far the rest could move a figure."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eo_stats.estimation.design import Design, Variables, indicators

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Response:
    """The response in some zones.

    Attributes:
        design: That of the units that have a label.
        rate: For each zone, the weighted share of its units that have one; NaN if none was drawn there.
        missing: The weight of the units without a label, by zone (rows) and stratum (columns).
    """

    design: Design
    rate: np.ndarray
    missing: sparse.csr_array

    @classmethod
    def of(cls, drawn: Design, design: Design, answered: np.ndarray, members: sparse.sparray) -> "Response":
        """Measure the response.

        Args:
            drawn: The design of all the units that were due.
            design: That of those with a label, in the same strata.
            answered: For each unit that was due, whether it has a label.
            members: For each unit that was due (rows), its share in each zone (columns).
        """
        due = members.T @ drawn.weight
        missing = members.T @ sparse.diags_array(drawn.weight * ~answered) @ indicators(drawn.stratum)
        rate = 1 - missing.sum(axis=1) / np.where(due > 0, due, np.nan)
        return cls(design, rate.round(9), missing)

    def reach(self, variables: Variables, least: float = 0, most: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the units without a label could lower, and raise, each zone's total of each variable.

        The estimate takes them to have their stratum's mean. They could all have `least`, or all `most`.
        Both arrays are zones by variables, with NaN for a zone whose units all have a label.
        """
        by_stratum = indicators(self.design.stratum).T @ sparse.diags_array(self.design.weight)
        means = sparse.diags_array(1 / by_stratum.sum(axis=1)) @ by_stratum @ sparse.csr_array(variables)
        imputed = (self.missing @ means).toarray()
        weight = self.missing.sum(axis=1)[:, None]
        weight = np.where(weight > 0, weight, np.nan)
        return imputed - least * weight, most * weight - imputed

    def of_totals(self, value: np.ndarray, variables: Variables, least: float = 0, most: float = 1) -> Columns:
        """Return the `response_rate`, `bound_low` and `bound_high` of totals by zone and variable. See `reach`."""
        down, up = self.reach(variables, least, most)
        return {"response_rate": self.rate[:, None], "bound_low": value - down, "bound_high": value + up}

    def of_shares(self, share: np.ndarray, base: np.ndarray, above: np.ndarray, below: np.ndarray) -> Columns:
        """Return the same columns for shares of `base`, the total of `below`. Both variables are 0 or 1."""
        down, up = self.reach(above)
        widest = base + self.reach(below)[1]
        return {
            "response_rate": self.rate[:, None],
            "bound_low": (share * base - down) / widest,
            "bound_high": (share * base + up) / widest,
        }
