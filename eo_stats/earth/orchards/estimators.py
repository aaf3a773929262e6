"""The rows of orchards' trees, area and density, for every zone, species and density class.

`plot_totals` and `plot_zones` hold the estimators of trees and area. Density is the ratio D = trees / area. Where both
are direct estimates, its variance is V(z_trees - D z_area) / area^2, with z their linearised variables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError
from eo_stats.core.languages import both
from eo_stats.earth.orchards.plot_totals import AREA, LIKELY_MISSED, OPEN, TREES, Errors, PlotSample, PlotTotals
from eo_stats.earth.orchards.plot_zones import CellEstimates, Domains
from eo_stats.estimation.design import Estimates
from eo_stats.estimation.intervals import Z
from eo_stats.estimation.table import (
    MODELLED,
    TERRITORY,
    TOTAL,
    UNDERCOUNT,
    UNRELIABLE,
    counted,
    figures,
    implied_se,
    quality_flags,
)

#: The columns that break the figures down, each with the indicators that it gives.
_BROKEN_DOWN = {"density_class": ("trees", "area"), "species": ("trees", "area", "density")}
_IN_ARES = ["value", "se", "ci_low", "ci_high", "bound_low", "bound_high"]
_SYNTHETIC = "ratio-synthetic"
# The least by which the density of an orchard is taken to differ from what the imagery shows.
_LEAST_DENSITY_ERROR = 0.05


@dataclass(frozen=True)
class OrchardTable:
    """The figures of every zone, species and density class.

    Attributes:
        cells: One row for each combination of zones, `species` and `density_class`, as `CellEstimates` takes them,
            with what `map_counts` needs. Each level has a column of zone numbers.
        levels: Those columns, `territory` among them.
        sample: The plots, if the month has some.
        quality: The flag of the map counts, which no plot corrects.
    """

    cells: pd.DataFrame
    levels: Sequence[str]
    sample: PlotSample | None
    quality: str

    def totals(self, level: str) -> Iterator[pd.DataFrame]:
        """Yield the trees, area and density of a level's zones, with each zone's number as its `territory`."""
        for name, rows in self._figures(level).items():
            yield rows.assign(indicator=name, territory=np.unique(self.cells[level]))

    def breakdowns(self, level: str) -> Iterator[pd.DataFrame]:
        """Yield the rows of `totals` by species and by density class, where the zone has some of that category."""
        for column, names in reversed(_BROKEN_DOWN.items()):
            sums = self.cells.groupby([level, column])["ares"].sum().reset_index()
            parts = self._figures(level, column)
            present = (sums["ares"] > 0) | (parts["trees"]["value"] > 0) | (parts["area"]["value"] > 0)
            for name in names:
                indicator = f"{name}_by_{column.removesuffix('_class')}"
                yield parts[name].assign(indicator=indicator, territory=sums[level], category=sums[column])[present]

    @cached_property
    def trees(self) -> CellEstimates:
        """The estimated trees of each cell."""
        assert self.sample is not None
        return CellEstimates(PlotTotals(self.sample, self.cells, TREES), self._with_regions, self._benchmarks, None)

    @cached_property
    def _area(self) -> CellEstimates | None:
        assert self.sample is not None
        plots = self.sample.plots
        sample = replace(self.sample, plots=plots.assign(**{AREA: plots[AREA].where(plots[TREES].notna())}))
        if sample.plots[AREA].isna().all():
            return None
        try:
            totals = PlotTotals(sample, self.cells, AREA)
        except DesignError as error:
            raise DesignError(
                both(
                    "Too few plots have an orchard_percent. {error} Give 0 where there is no orchard.",
                    "Trop peu de placettes ont un orchard_percent. {error} Indiquez 0 là où il n'y a pas de verger.",
                    error=error.messages,
                )
            ) from None
        room = Domains(self.cells["piece"].to_numpy()).sum(self._unobserved(totals))
        return CellEstimates(totals, self._with_regions, self._benchmarks, room)

    def _unobserved(self, totals: PlotTotals) -> np.ndarray:
        """Return the ares of each cell that lie outside the observed plots."""
        assert self.sample is not None
        parts = self.sample.parts[totals.responded[self.sample.parts["plot"]]]
        observed = np.bincount(parts["cell"], parts["ares"] + parts[OPEN], len(self.cells))
        return np.maximum((self.cells["ares"] + self.cells[OPEN]).to_numpy() - observed, 0)

    @cached_property
    def _planned(self) -> list[str]:
        """The levels whose zones are made of whole strata."""
        assert self.sample is not None
        parts = self.sample.parts
        main = parts.loc[(parts["ares"] + parts[OPEN]).groupby(parts["plot"]).idxmax()]
        zones = self.cells.iloc[main["cell"]].groupby(self.sample.plots["stratum"].to_numpy()[main["plot"]])
        return [
            level
            for level in self.levels
            if (zones[level].nunique() == 1).all() and zones[level].first().nunique() == self.cells[level].nunique()
        ]

    @cached_property
    def _with_regions(self) -> pd.DataFrame:
        return self.cells.assign(region=self.cells.groupby(self._planned).ngroup())

    def _domains(self, level: str, *columns: str) -> Domains:
        return Domains(
            self.cells.groupby([level, *columns]).ngroup().to_numpy(), level in self._planned and not columns
        )

    @cached_property
    def _benchmarks(self) -> list[Domains]:
        """The categories, then the zones, each from the finest level up."""
        levels = sorted(self.levels, key=lambda level: (level in self._planned, -self.cells[level].nunique()))
        categories = [self._domains(level, column) for level in levels for column in _BROKEN_DOWN]
        return [*categories, *map(self._domains, levels)]

    def _figures(self, level: str, *columns: str) -> dict[str, pd.DataFrame]:
        """Return the `trees`, `area` and `density` of each domain."""
        sums = self.cells.groupby([level, *columns]).sum(numeric_only=True).reset_index(drop=True)
        mapped = map_counts(sums, self.quality)
        if self.sample is None:
            return mapped
        domains = self._domains(level, *columns)
        whole = level == TERRITORY and not columns
        found = {"trees": self._totals(self.trees, domains, np.inf, whole).assign(unit="trees")}
        if self._area is not None:
            unobserved = self._unobserved(self._area.totals)
            # An orchard's outline may fall short of it, so a category has only the limit of its zone.
            zones = self._domains(level)
            room = zones.sum(unobserved)[pd.Series(zones.number).groupby(domains.number).first()]
            area = self._totals(self._area, domains, room, whole).assign(unit="ha")
            area[_IN_ARES] /= 100
            found |= {"area": area, "density": self._density(found["trees"], area, domains)}
        if (self.trees.totals.auxiliaries["row_metres"] > 0).sum() < 2:
            for name in found.keys() - {"area"}:
                uses_default = (sums["row_metres"] > 0) & (found[name]["quality"] != MODELLED)
                found[name].loc[uses_default, "quality"] = UNRELIABLE
        return mapped | {name: rows.assign(map_count=mapped[name]["map_count"]) for name, rows in found.items()}

    def _totals(self, cells: CellEstimates, domains: Domains, room: np.ndarray | float, whole: bool) -> pd.DataFrame:
        """Return the rows of one quantity. `room` is the most that each domain can hold outside its plots."""
        totals = cells.totals
        direct = cells.is_direct(domains)
        member = totals.share @ domains.matrix
        value = domains.sum(cells.value)[:, None]
        known = domains.sum(cells.known)[:, None]
        most = max(
            totals.observed.max(), totals.per_are * (totals.auxiliaries["ares"] + totals.auxiliaries[OPEN]).max()
        )
        columns = totals.response(domains.matrix).of_totals(value, totals.observed[:, None], 0, most)
        columns |= {name: np.where(direct[:, None], columns[name], np.nan) for name in ("bound_low", "bound_high")}
        columns["n"] = (member > 1e-3).sum(axis=0)[:, None]
        columns["n_category"] = ((totals.observed > 0).astype(float) @ (member > 1e-3))[:, None]
        limits = known, np.maximum(known + np.reshape(room, (-1, 1)), value)
        rows = _flagged_rows(value[:, 0], cells.errors(domains), direct, limits, columns)
        rows["method"] = np.where(direct, totals.method if whole else "ratio-assisted", _SYNTHETIC)
        return rows.assign(variance_saved=totals.survey.variance_saved(rows["se"][0] ** 2)) if whole else rows

    def _density(self, trees: pd.DataFrame, area: pd.DataFrame, domains: Domains) -> pd.DataFrame:
        """Divide the two estimates. They come from the same plots, so their errors largely cancel."""
        assert self._area is not None
        tree_totals = self.trees.totals
        area_totals = self._area.totals
        design = area_totals.design
        both = area_totals.responded[tree_totals.responded]
        # Where neither the imagery nor a plot shows an orchard, there is no density to give.
        shown = (domains.sum(self.cells["ares"] + self._area.known) > 0) & (area["value"] > 0)
        ares = 100 * area["value"].where(shown).to_numpy()
        density = trees["value"].to_numpy() / ares
        overall = self.trees.value.sum() / max(self._area.value.sum(), 1e-9)
        # How far an orchard's density is from the territory's, and how far from what its imagery predicts.
        planted = area_totals.observed * design.weight
        density_deviation, prediction_error = (
            np.sqrt(design.weight @ (one[both] - overall * other) ** 2 / max(planted @ area_totals.observed, 1e-9))
            for one, other in (
                (tree_totals.observed, area_totals.observed),
                (tree_totals.residuals, area_totals.residuals),
            )
        )
        of_area = self._area.errors(domains)
        # An orchard that is missed, or wrongly found, moves the density only as far as its own differs.
        density_gap = np.hypot(density_deviation, np.nan_to_num(density) - overall)
        jump = np.maximum(of_area.down / 2, np.minimum(of_area.up, LIKELY_MISSED * ares / Z**2)) * density_gap
        prediction_error = max(prediction_error, _LEAST_DENSITY_ERROR * overall)
        variance = prediction_error**2 * self._area.correlated(domains, self._area.value - self._area.known)
        variance += of_area.variance * density_gap**2
        freedom = np.full(len(ares), np.inf)
        direct = self.trees.is_direct(domains) & self._area.is_direct(domains)
        chosen = domains.matrix[:, np.flatnonzero(direct)]
        influence = tree_totals.influence(chosen)[both] - np.nan_to_num(density[direct]) * area_totals.influence(chosen)
        variance[direct] = design.totals(influence).variance
        jump[direct] = np.maximum(
            jump[direct], np.abs(design.noncertainty_weight[:, None] * influence).max(0, initial=0)
        )
        freedom[direct] = design.satterthwaite_df(influence)
        scale = 100 / ares
        errors = Errors(variance * scale**2, jump * scale, jump * scale, freedom)
        columns = {name: area[[name]].to_numpy() for name in ("n", "n_category", "response_rate")}
        rows = _flagged_rows(100 * density, errors, direct, (0, np.inf), columns)
        return rows.assign(unit="trees/ha", method="ratio of estimates")


def _flagged_rows(value: np.ndarray, errors: Errors, direct: np.ndarray, limits: tuple, columns: dict) -> pd.DataFrame:
    """Return a row for each domain, with its quality flag.

    The guarded interval can be far wider than the standard error implies, so its width also sets the flag.
    """
    down, up = errors.reach()
    # Plots that all agree with the imagery leave a variance that is only rounding.
    agree = errors.variance < (0.01 * np.maximum(errors.down, errors.up)) ** 2
    estimates = Estimates(value, np.where(agree, 0, errors.variance)).reshape(-1, 1)
    interval = (value - down)[:, None], (value + up)[:, None]
    rows = figures(pd.RangeIndex(len(value)), [TOTAL], estimates, interval, limits, **columns)
    rows = rows.reindex(columns=rows.columns.union(["bound_low", "bound_high"], sort=False))
    widest = np.maximum(rows["se"], implied_se(rows))
    quality = quality_flags(rows, widest / rows["value"].where(rows["value"] > 0))
    return rows.assign(quality=np.where(direct, quality, MODELLED), interval=np.where(direct, "guarded", "model"))


def map_counts(cells: pd.DataFrame, quality: str) -> dict[str, pd.DataFrame]:
    """Return the map counts: the figures from the imagery alone, without a sample or a standard error.

    Args:
        cells: A row for each domain, with the `AUXILIARIES`, and the `counted_ares` and `counted_crowns` of the
            orchards whose crowns stand apart.
        quality: The flag to give. Trees and density get `undercount` instead where there are hedgerows.

    Returns:
        The rows of `trees`, `area` in hectares, and `density` in trees per hectare.
    """
    hedgerow = cells["row_metres"].to_numpy() > 0
    values = {
        "trees": ("trees", cells["crowns"].mask(hedgerow & (cells["crowns"] == 0))),
        "area": ("ha", cells["ares"] / 100),
        "density": ("trees/ha", 100 * cells["counted_crowns"] / cells["counted_ares"].where(cells["counted_ares"] > 0)),
    }
    rows = {}
    for name, (unit, numbers) in values.items():
        counts = numbers.to_numpy(float)
        flags = np.where(hedgerow & (name != "area"), UNDERCOUNT, quality)
        own = figures(cells.index, [TOTAL], counted(counts[:, None]), unit=unit, method="map count")
        rows[name] = own.assign(map_count=counts, quality=flags)
    return rows
