"""The orchards product's evaluation: from the orchards and the observed plots to the indicator table."""

import numpy as np
import pandas as pd
import shapely

from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.crs import area_scale
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.geo.vectors import shared_areas
from eo_stats.earth.orchards.estimators import OrchardTable
from eo_stats.earth.orchards.names import with_orchard_names
from eo_stats.earth.orchards.orchard_cells import OrchardCells
from eo_stats.earth.orchards.orchard_map import OrchardMap
from eo_stats.earth.tiles.coverage import zone_coverage
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.tables_by_zone import label_table, store_results
from eo_stats.estimation.table import MAP_COUNT, PROVISIONAL, TOTAL, counted, figures
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import OBSERVED
from eo_stats.pipeline.samples.versions import Sample
from eo_stats.publication.records import LineageDetails


def _mapped(indicator: str, hectares: np.ndarray, quality: str) -> pd.DataFrame:
    """Return an area for each zone that no sample corrects."""
    rows = figures(pd.RangeIndex(len(hectares)), [TOTAL], counted(hectares[:, None]), unit="ha", method="map count")
    return rows.assign(indicator=indicator, map_count=hectares, quality=quality)


def estimate(plan: Plan, trees_key: str, observed_key: str) -> str:
    """Compute the indicator table, and return its key."""
    observed = plan.store.output(observed_key, Observations).metadata
    found = OrchardMap(plan, trees_key)
    territory = plan.territory
    frame = OrchardCells(found)
    sample = None
    if observed["sample"] is not None:
        plots = read_frame(plan.store, f"{observed_key}/{OBSERVED}")
        drawn = Sample(plan.store, "", observed["sample"])
        sample = frame.sample(plots, shapely.from_wkb(drawn.units["outline"][plots.index]), drawn.strata)
    quality = PROVISIONAL if sample is None and observed["exists"] else MAP_COUNT
    estimates = OrchardTable(frame.cells, list(territory.levels), sample, quality)
    since, changes_key = found.changes() or (None, None)
    parts = []
    changes = read_features(plan.store, changes_key) if changes_key else None
    for level, zones in territory.levels.items():
        own = list(estimates.totals(level))
        hedgerows = np.bincount(frame.cells[level], frame.cells["hedgerow_ares"], len(zones)) / 100
        if hedgerows.any():
            own.append(_mapped("hedgerow_area", hedgerows, quality))
        own += estimates.breakdowns(level)
        if changes is not None:
            for change in ("planted", "grubbed"):
                shapes = changes.geometry[changes["change"] == change].to_numpy()
                shared = shared_areas(shapes, zones.geometry.to_numpy())
                true = shared["area"] * area_scale(shapes, territory.crs)[shared["shape"]]
                hectares = np.bincount(shared["other"], true, len(zones)) / 1e4
                own.append(_mapped(f"{change}_area", hectares, quality).assign(since=since))
        rows = pd.concat(own, ignore_index=True)
        coverage = zone_coverage(plan, found.imagery_key, level)
        zone = rows["territory"].to_numpy(int)
        rows = rows.assign(level=level, territory=zones["code"].to_numpy()[zone], coverage=coverage[zone])
        # No detection where there is no imagery is not a count of 0.
        rows.loc[rows["coverage"] == 0, "map_count"] = np.nan
        rows.loc[(rows["coverage"] == 0) & rows["se"].isna(), "value"] = np.nan
        parts.append(rows)
    details: LineageDetails = {"lonely_strata": 0}
    if sample:
        totals = estimates.trees.totals
        details |= {"lonely_strata": int(totals.design.lonely.sum()), "worth": totals.coefficients.to_dict()}
    layers = {"orchards": found.layer, **({"changes": changes_key} if changes_key else {})}
    return store_results(plan, trees_key, observed, label_table(plan, parts, with_orchard_names), details, layers)
