"""Trees, area and density of orchards, from what the imagery shows everywhere and what was observed on plots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from eo_stats.core.errors import DesignError
from eo_stats.estimation.design import Design, Estimates, within
from eo_stats.estimation.intervals import student_quantile
from eo_stats.estimation.table import TOTAL, UNDERCOUNT, UNRELIABLE, counted, figures
from eo_stats.estimation.trees import TreeSurvey

#: What the imagery shows of some ground: detections inside orchards and outside them, metres of hedgerow,
#: ares of declared orchard where no planting is seen, and ares of all orchards.
SIGNS = ["crowns", "others", "row_metres", "unseen_ares", "ares"]
# What one unit of a sign is taken for, until enough plots show it. A wrong guess widens the error, and adds no bias.
_GUESSES = {
    "counted": {"crowns": 1, "others": 0, "row_metres": 0.5, "unseen_ares": 0},
    "planted": {"ares": 1, "others": 0},
}
_ENOUGH_PLOTS = 8
_SCALED = ["value", "se", "ci_low", "ci_high"]


@dataclass(frozen=True)
class _Quantity:
    """Trees or ares, as the signs predict them and the plots correct them."""

    survey: TreeSurvey
    worth: pd.Series

    @classmethod
    def of(cls, plots: pd.DataFrame, label: str, strata: pd.DataFrame, totals: pd.Series) -> "_Quantity":
        known, worth = plots[plots[label].notna()], pd.Series(_GUESSES[label], dtype=float)
        weight = Design.of(known, strata, keep_lonely=True).at_risk
        signs = known[worth.index][weight > 0]
        shown = (signs > 0).sum() >= _ENOUGH_PLOTS
        if shown.any():
            rest = known[label][weight > 0] - signs.loc[:, ~shown] @ worth[~shown]
            # With a variance that grows as the signs do, a sign that stands alone gets its own ratio estimator.
            size = (signs / signs.where(signs > 0).mean()).sum(axis=1)
            root = np.sqrt(weight[weight > 0] / size.where(size > 0, np.inf)).to_numpy()
            worth[shown] = nnls(signs.loc[:, shown].mul(root, axis=0).to_numpy(), (rest * root).to_numpy())[0]
        sample = plots[["stratum"]].assign(counted=plots[label], detected=plots[worth.index] @ worth)
        return cls(TreeSurvey(sample, strata, totals[worth.index] @ worth, keep_lonely=True, guard=True), worth)

    def rows(self, cells: pd.DataFrame, cell: pd.Series | None) -> pd.DataFrame:
        if cell is None:
            return self.survey.total_row()
        predicted = (cells[self.worth.index] @ self.worth).to_numpy()
        return self.survey.zone_rows(cells.index, cell[self.survey.plots.index].to_numpy(), predicted)


class OrchardSurvey:
    """Observed plots, and the signs that they correct."""

    def __init__(self, plots: pd.DataFrame, strata: pd.DataFrame, totals: pd.Series) -> None:
        """Take the sample.

        Args:
            plots: `stratum`, the `SIGNS`, and the trees `counted` and ares `planted`, NaN where not observed.
            strata: `stratum` and `n_units`.
            totals: The `SIGNS` of the whole territory.
        """
        self._plots, self._strata, self._totals = plots, strata, totals
        self.trees = _Quantity.of(plots, "counted", strata, totals)

    @cached_property
    def _area(self) -> _Quantity | None:
        plots = self._plots.assign(planted=self._plots["planted"].where(self._plots["counted"].notna()))
        if plots["planted"].isna().all():
            return None
        try:
            return _Quantity.of(plots, "planted", self._strata, self._totals)
        except DesignError as error:
            raise DesignError(
                f"Too few plots have an orchard_percent. {error} Give 0 where there is no orchard."
            ) from None

    def rows(self, cells: pd.DataFrame, cell: pd.Series | None, quality: str) -> dict[str, pd.DataFrame]:
        """Return the `trees`, `area` and `density` of some cells that share out the territory, a row for each.

        Args:
            cells: Their `SIGNS`.
            cell: For each plot, its cell's number; None if the only cell is the territory.
            quality: The flag of what the plots say nothing about.
        """
        mapped = map_counts(cells, quality)
        trees = self.trees.rows(cells, cell).assign(map_count=mapped["trees"]["map_count"])
        if (self.trees.survey.plots.index.isin(self._plots.index[self._plots["row_metres"] > 0])).sum() < 2:
            trees.loc[cells["row_metres"].to_numpy() > 0, "quality"] = UNRELIABLE
        if self._area is None:
            return mapped | {"trees": trees}
        area = self._area.rows(cells, cell).assign(unit="ha", map_count=mapped["area"]["map_count"])
        area[_SCALED] /= 100
        density = self._density(trees, area, cell).assign(map_count=mapped["density"]["map_count"])
        return {"trees": trees, "area": area, "density": density}

    def _density(self, trees: pd.DataFrame, area: pd.DataFrame, cell: pd.Series | None) -> pd.DataFrame:
        """Divide the two estimates. They come from the same plots, so their errors largely cancel."""
        assert self._area is not None
        survey, hectares = self._area.survey, area["value"].where(area["value"] > 0).to_numpy()
        index, density = survey.plots.index, trees["value"].to_numpy() / hectares
        owner = np.zeros(len(index), int) if cell is None else cell[index].to_numpy()
        overall = trees["value"].sum() / max(area["value"].sum(), 1e-9)
        misses, slips = self.trees.survey.misses[index].to_numpy(), survey.misses.to_numpy() / 100
        own = survey.design.totals(within((misses - np.nan_to_num(density)[owner] * slips)[:, None], owner, len(area)))
        # As for the totals, a cell gets at least its share of the territory's variance.
        shared = survey.design.totals(misses - overall * slips).variance[0] * hectares / np.nansum(hectares).clip(1e-9)
        measured = (trees["se"].notna() & area["se"].notna()).to_numpy()
        ratios = Estimates(density, np.where(measured, np.maximum(own.variance, shared), np.nan) / hectares**2)
        freedom = survey.design.degrees_of_freedom if cell is None else area["n"].to_numpy() - 1
        reach = student_quantile(freedom) * ratios.se
        interval = (density - reach)[:, None], (density + reach)[:, None]
        rows = figures(area.index, [TOTAL], ratios.reshape(-1, 1), interval)
        weak = (trees["quality"] == UNRELIABLE) | (area["quality"] == UNRELIABLE)
        return rows.assign(
            unit="trees/ha",
            method="ratio of estimates",
            interval="student",
            quality=np.where(weak, UNRELIABLE, ""),
            **area[["n", "n_category", "response_rate"]],
        )


def map_counts(cells: pd.DataFrame, quality: str) -> dict[str, pd.DataFrame]:
    """Return what `OrchardSurvey.rows` does, from the imagery alone.

    Besides the `SIGNS`, it takes the `counted_ares` and `counted_crowns` of the orchards whose crowns stand apart.
    """
    hedgerow = cells["row_metres"].to_numpy() > 0
    values = {
        "trees": ("trees", cells["crowns"].mask(hedgerow & (cells["crowns"] == 0))),
        "area": ("ha", cells["ares"] / 100),
        "density": ("trees/ha", 100 * cells["counted_crowns"] / cells["counted_ares"].where(cells["counted_ares"] > 0)),
    }
    rows = {}
    for name, (unit, numbers) in values.items():
        counts, flags = numbers.to_numpy(float), np.where(hedgerow & (name != "area"), UNDERCOUNT, quality)
        own = figures(cells.index, [TOTAL], counted(counts[:, None]), unit=unit, method="map count")
        rows[name] = own.assign(map_count=counts, quality=flags)
    return rows


def matched(parts: pd.DataFrame, zone: np.ndarray, wholes: pd.DataFrame) -> pd.DataFrame:
    """Scale the rows of each zone's categories so that they add up to the zone's own row."""
    sums = np.bincount(zone, parts["value"].fillna(0), len(wholes))
    factor = np.divide(wholes["value"].fillna(0).to_numpy(), sums, out=np.ones(len(sums)), where=sums > 0)
    return parts.assign(**parts[_SCALED].mul(factor[zone], axis=0))
