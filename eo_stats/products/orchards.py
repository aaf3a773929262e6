"""The orchards product's evaluation: from the orchards and the observed plots to the indicator table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eo_stats.core.frames import read_features, read_frame
from eo_stats.core.vectors import shared_areas
from eo_stats.estimation.orchards import OrchardSurvey, map_counts, matched
from eo_stats.estimation.table import MAP_COUNT, PROVISIONAL, TERRITORY, TOTAL, counted, figures
from eo_stats.products.coverage import zone_coverage
from eo_stats.products.holdings import protect
from eo_stats.products.orchard_map import BREAKDOWNS, OrchardMap, orchard_settings
from eo_stats.products.plan import Plan
from eo_stats.products.results import OBSERVED, label_table, store_results
from eo_stats.products.samples import Sample


@dataclass(frozen=True)
class _Tables:
    found: OrchardMap
    plots: pd.DataFrame | None
    survey: OrchardSurvey | None
    quality: str

    def _rows(self, cells: pd.DataFrame, cell: np.ndarray | None) -> dict[str, pd.DataFrame]:
        cells = cells.reset_index(drop=True)
        if self.survey is None or self.plots is None:
            return map_counts(cells, self.quality)
        return self.survey.rows(cells, None if cell is None else pd.Series(cell, self.plots.index), MAP_COUNT)

    def level(self, level: str, signs: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Yield a level's rows, with each zone's number as its `territory`."""
        territory, numbers = self.found.plan.territory, signs.columns.difference(["shape", "orchard", *BREAKDOWNS])
        plots = pd.DataFrame(columns=["x", "y", "orchard"], dtype=int) if self.plots is None else self.plots
        zone = territory.zone_numbers(level, plots["x"].to_numpy(), plots["y"].to_numpy())
        zones = signs.groupby("shape")[numbers].sum().reindex(range(len(territory.levels[level])), fill_value=0)
        wholes = self._rows(zones, None if level == TERRITORY else zone)
        for name, rows in wholes.items():
            yield rows.assign(indicator=name, territory=zones.index)
        if zones["hedgerow_ares"].any():
            yield self.mapped("hedgerow_area", zones["hedgerow_ares"].to_numpy() / 100)
        for column, outside in BREAKDOWNS.items():
            own = pd.MultiIndex.from_arrays([zone, self.found.column(column, plots["orchard"], outside)])
            cells = signs.groupby(["shape", column])[numbers].sum()
            cells = cells.reindex(cells.index.union(own.unique()), fill_value=0)
            if cells.empty:
                continue
            owner, category = (cells.index.get_level_values(place).to_numpy() for place in (0, 1))
            parts = self._rows(cells, cells.index.get_indexer(own))
            present = (cells["ares"] > 0).to_numpy() | (parts["trees"]["value"] > 0) | (parts["area"]["value"] > 0)
            for name in ("trees", "area", "density")[: 3 if column == "species" else 2]:
                rows = parts[name] if name == "density" else matched(parts[name], owner.astype(int), wholes[name])
                indicator = f"{name}_by_{column.removesuffix('_class')}"
                yield rows.assign(indicator=indicator, territory=owner, category=category)[present]

    def mapped(self, indicator: str, hectares: np.ndarray) -> pd.DataFrame:
        """Return an area for each zone that no sample corrects."""
        rows = figures(pd.RangeIndex(len(hectares)), [TOTAL], counted(hectares[:, None]), unit="ha", method="map count")
        return rows.assign(indicator=indicator, map_count=hectares, quality=MAP_COUNT if self.survey else self.quality)


def estimate(plan: Plan, trees_key: str, observed_key: str) -> str:
    """Compute the indicator table, and return its key."""
    observed, found, territory = plan.store.output(observed_key).facts, OrchardMap(plan, trees_key), plan.territory
    zone_of = {level: territory.zone_numbers(level, *found.places.T) for level in territory.levels}
    signs = {level: found.signs(zones.geometry.to_numpy(), zone_of[level]) for level, zones in territory.levels.items()}
    plots = survey = None
    if observed["sample"] is not None:
        plots = read_frame(plan.store, f"{observed_key}/{OBSERVED}")
        strata = Sample(plan.store, "", observed["sample"]).strata
        survey = OrchardSurvey(plots, strata, signs[TERRITORY].sum(numeric_only=True))
    tables = _Tables(found, plots, survey, PROVISIONAL if observed.get("exists") else MAP_COUNT)
    (since, changes_key), parts = found.changes() or (None, None), []
    changes = read_features(plan.store, changes_key) if changes_key else None
    for level, zones in territory.levels.items():
        own = list(tables.level(level, signs[level]))
        if changes is not None:
            for change in ("planted", "grubbed"):
                shapes = changes.geometry[changes["change"] == change].to_numpy()
                shared = shared_areas(shapes, zones.geometry.to_numpy())
                hectares = np.bincount(shared["other"], shared["area"], len(zones)) / 1e4
                own.append(tables.mapped(f"{change}_area", hectares).assign(since=since))
        rows, coverage = pd.concat(own, ignore_index=True), zone_coverage(plan, found.imagery_key, level)
        zone = rows["territory"].to_numpy(int)
        rows = rows.assign(level=level, territory=zones["code"].to_numpy()[zone], coverage=coverage[zone])
        # No detection where there is no imagery is not a count of 0.
        rows.loc[rows["coverage"] == 0, "map_count"] = np.nan
        rows.loc[(rows["coverage"] == 0) & rows["se"].isna(), "value"] = np.nan
        parts.append(rows)
    table, protected = label_table(plan, parts, None), orchard_settings(plan).holdings is not None
    details = {"disclosure_checked": protected, "lonely_strata": 0}
    if survey:
        details |= {
            "lonely_strata": int(survey.trees.survey.design.lonely.sum()),
            "worth": survey.trees.worth.to_dict(),
        }
    # Where holdings are protected, their outlines would give away what the table hides.
    layers = {} if protected else {"orchards": found.layer, **({"changes": changes_key} if changes_key else {})}
    table = protect(table, found) if protected else table
    return store_results(plan, trees_key, observed, table, None, details, layers)
