"""The land-use product's evaluation: from the map and the sample to the indicator table."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.earth.land_use.alert_estimates import labelled_alerts
from eo_stats.earth.land_use.anchors import find_anchor, published, real_change, two_years_before
from eo_stats.earth.land_use.change_estimators import alerted_change, before_confirmation, estimate_change
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of, uses_of
from eo_stats.earth.land_use.estimators import (
    MapTotals,
    Survey,
    estimate_accuracy_and_uses,
    estimate_areas,
    map_counts,
)
from eo_stats.earth.land_use.names import with_class_names
from eo_stats.earth.land_use.observe import observe
from eo_stats.earth.land_use.population import population_growth
from eo_stats.earth.land_use.predict import CELLS, recount
from eo_stats.earth.land_use.series_estimators import chained_areas, three_year_averages
from eo_stats.earth.land_use.unlabelled_months import SAME_AREA, Anchor, nowcast_areas
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.tables_by_zone import label_table, store_results
from eo_stats.estimation.areas import confusion, one_hot
from eo_stats.estimation.table import KEYS, MAP_COUNT, PROVISIONAL, TERRITORY, UNMAPPED, finish
from eo_stats.pipeline.records import Observations, Results
from eo_stats.pipeline.results import OBSERVED
from eo_stats.pipeline.samples.versions import Sample
from eo_stats.publication.records import LineageDetails
from eo_stats.publication.vintages import TABLE, Vintages


def estimate(plan: Plan, map_key: str, observed_key: str) -> str:
    """Compute the indicator table, and return its key."""
    nomenclature = nomenclature_of(plan)
    observed = plan.store.output(observed_key, Observations).metadata
    frame = MapTotals(read_frame(plan.store, f"{map_key}/{CELLS}"), list(plan.territory.levels), nomenclature)
    uses = uses_of(plan)
    named = partial(with_class_names, nomenclature=nomenclature, uses=uses)
    details: LineageDetails = {"classes": [asdict(category) for category in nomenclature.classes]}
    if observed["sample"] is None:
        if found := find_anchor(plan, map_key, frame):
            anchor, record = found
            details["anchor"] = record
            anchor = replace(anchor, table=_with_new_zones(plan, anchor))
            parts = nowcast_areas(frame, anchor, plan.period)
            if alerts := labelled_alerts(plan, record["sample"], anchor.period, running=True):
                parts.append(alerted_change(frame, alerts).assign(since=record["period"]))
        else:
            parts = map_counts(frame, PROVISIONAL if observed["exists"] else MAP_COUNT)
        return store_results(plan, map_key, observed, label_table(plan, parts, named), details)
    points = read_frame(plan.store, f"{observed_key}/{OBSERVED}")
    strata = Sample(plan.store, "", observed["sample"]).strata
    survey = Survey(points, strata, _planned_levels(frame, points, strata), observed["by_map"])
    number = observed["sample"]["number"]
    changes: list[pd.DataFrame] = []
    chained = None
    if observed["since"]:
        since = Month.parse(observed["since"])
        alerts = labelled_alerts(plan, number, since, running=False)
        panel = alerts.added_to(survey) if alerts else survey
        waiting = observed.get("unconfirmed", 0)
        changes = _changes(plan, frame, panel, since, waiting)
        if changes and waiting:
            details["unconfirmed"] = waiting
        if (
            changes
            and "field_class" not in points
            and "wave" not in points
            and (earlier := published(plan, since, number))
        ):
            chained = chained_areas(frame, panel, earlier)
        if alerts:
            changes.append(alerted_change(frame, alerts).assign(since=str(since)))
        details["real_change"] = real_change(plan, map_key, frame, survey, since)
    parts = estimate_areas(frame, survey, chained)
    areas = pd.concat(parts)
    parts += estimate_accuracy_and_uses(frame, survey, areas, uses.codes if uses and "use" in points else ())
    parts += changes
    if "wave" in points and (years := two_years_before(plan, number)):
        parts += three_year_averages(frame, survey.planned, [*years, Anchor(plan.period, finish([areas]), None)])
    labelled, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class")
    truth = one_hot(labelled["ref_class"], nomenclature.codes)
    matrix = confusion(design, truth, one_hot(labelled["map_class"], [*nomenclature.codes, UNMAPPED]))
    details |= {"confusion": matrix.tolist(), "lonely_strata": int(design.lonely.sum())}
    return store_results(plan, map_key, observed, label_table(plan, parts, named), details)


def _with_new_zones(plan: Plan, anchor: Anchor) -> pd.DataFrame:
    """Return a labelled month's table with the zones that have been drawn or changed since, from its map and labels."""
    vintage = Vintages(plan.store, plan.product).get(anchor.period)
    areas = anchor.table[anchor.table["indicator"] == "area"].groupby(["level", "territory"])["value"].sum()
    sizes = plan.territory.zones.set_index(["level", "code"])["area_ha"]
    new = sizes.index[~np.isclose(areas.reindex(sizes.index), sizes, rtol=SAME_AREA, atol=0)]
    if new.empty:
        return anchor.table

    def build(folder: Path) -> None:
        results = plan.store.output(estimate(restated, map_key, observed_key), Results)
        read_frame(plan.store, results.file(TABLE)).to_parquet(folder / TABLE)

    progress.doing(f"Estimating {anchor.period} on the zones of {plan.period}")
    try:
        with progress.without_findings():
            labelled = Plan.load(plan.workspace, vintage.lineage["plan"], as_planned=False)
            restated = replace(labelled, record=labelled.record | {"territory": plan.territory.key})
            restated = restated.on_sample(vintage.lineage["sample"])
            map_key = recount(restated, vintage.lineage["map"])
            observed_key = observe(restated, map_key)
            inputs = {"vintage": vintage.key, "observed": observed_key}
            table = read_frame(plan.store, plan.store.step("runs/anchors", inputs, build, revision=1).file(TABLE))
    except EoStatsError as error:
        progress.done(f"The zones that {anchor.period} lacks get map counts, as it cannot be estimated again: {error}")
        return anchor.table
    rows = table[pd.MultiIndex.from_frame(table[["level", "territory"]]).isin(new)]
    return pd.concat([rows, anchor.table], ignore_index=True).drop_duplicates(KEYS)


def _changes(plan: Plan, frame: MapTotals, panel: Survey, since: Month, waiting: int) -> list[pd.DataFrame]:
    """Return the rows of change, of which `waiting` apparent ones are not confirmed yet."""
    settings = land_settings(plan)
    growth = {}
    if settings.population:
        codes = {level: zones["code"] for level, zones in plan.territory.levels.items()}
        growth = population_growth(Path(plan.workspace.table(settings.population)), codes, since.year, plan.period.year)
    changes = estimate_change(frame, panel, plan.period.since(since) / 12, growth)
    if changes and waiting:
        changes = [before_confirmation(part, withheld=settings.confirm_changes) for part in changes]
        if settings.confirm_changes:
            progress.done(
                f"Flows are withheld until {waiting:,} apparent changes are read again, in the workbench or with "
                f"`eo-stats sample export --changes --period {plan.period} --out changes.xlsx`."
            )
    return [part.assign(since=str(since)) for part in changes]


def _planned_levels(frame: MapTotals, points: pd.DataFrame, strata: pd.DataFrame | None) -> list[str]:
    """Return the levels whose zones are made of whole strata. Zones may have changed since the draw."""
    if strata is None or "area_ha" not in strata:
        sizes = points.groupby("stratum")["weight"].sum() if "weight" in points else None
    else:
        sizes = strata.set_index("stratum")["area_ha"]
    planned = [TERRITORY]
    for level in frame.levels[1:]:
        zones = points.groupby("stratum")[level]
        if sizes is not None and (zones.nunique() == 1).all():
            true = frame.cells.groupby(level)["area_ha"].sum()
            claimed = sizes.groupby(zones.first()).sum().reindex(true.index, fill_value=0)
            planned += [level] * np.allclose(claimed / claimed.sum(), true / true.sum(), rtol=0.002, atol=0)
    return planned
