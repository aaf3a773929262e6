"""The orchards product's evaluation: from the detections and the counted plots to the indicator table."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import DesignError, InputError, listing
from eo_stats.core.frames import read_frame
from eo_stats.core.store import Facts
from eo_stats.core.vectors import require_polygons, text_column
from eo_stats.estimation.table import MAP_COUNT, PROVISIONAL, TERRITORY, TOTAL, counted, figures
from eo_stats.estimation.trees import TreeSurvey
from eo_stats.models.annotations import of_features
from eo_stats.products.champion import Model
from eo_stats.products.choosing import choose_sample
from eo_stats.products.detection import tree_places
from eo_stats.products.imagery import glance
from eo_stats.products.plan import Plan
from eo_stats.products.plots import SLIVER, PlotFrame, counts_in, orchard_settings
from eo_stats.products.results import OBSERVED, label_table, no_observations, store_results
from eo_stats.products.samples import Sample
from eo_stats.publication.disclosure import suppress
from eo_stats.sources.layers import Layers


def observe_sample(plan: Plan, trees_key: str) -> str:
    """Join the period's plots to their counts and their detections, and return the key of the result."""
    sample = choose_sample(plan, lambda: PlotFrame(plan, trees_key).draw("run"))
    if sample is None:
        return no_observations(plan)
    due, counts = sample.due(plan.period), _counts(plan, sample)

    def build(folder: Path) -> Facts:
        shapes, model = (
            shapely.from_wkb(due["outline"].to_numpy()),
            Model(plan.store, plan.store.output(trees_key).facts["model"]),
        )
        assert sample.strata is not None
        in_full = due.groupby("stratum")["stratum"].transform("size") == due["stratum"].map(
            sample.strata.set_index("stratum")["n_units"]
        )
        learnt = (shapely.area(shapely.intersection(shapes, model.card.ground(plan.grid.crs))) > SLIVER) & ~in_full
        if learnt.any():
            raise DesignError(
                f"{model.facts['label']} was trained on {learnt.sum()} plots of sample {sample.number} "
                f"({listing(due.index[learnt], 4)}), which would make its errors look small. Train on other ground, "
                "or draw a new sample with `eo-stats sample draw orchards`."
            )
        plots = due[["stratum"]].assign(counted=counts, detected=counts_in(shapes, tree_places(plan, trees_key)))
        plots.assign(**plan.territory.zone_codes(due["x"].to_numpy(), due["y"].to_numpy())).to_parquet(
            folder / OBSERVED
        )
        return {"sample": sample.record}

    inputs = {
        "sample": sample.number,
        "design": sample.record["key"],
        "trees": trees_key,
        "territory": plan.territory.key,
    }
    return plan.store.step(
        "observations", inputs | {"labels": str(pd.util.hash_pandas_object(counts).sum())}, build
    ).key


def _counts(plan: Plan, sample: Sample) -> pd.Series:
    """Return the period's counts: those imported, and for other plots the trees of its reference layer."""
    due, reference = sample.due(plan.period), plan.settings.reference_for(plan.period)
    imported = sample.labels(plan.period).reindex(index=due.index, columns=["counted"])["counted"].astype(float)
    if reference is None:
        return imported
    layers = Layers(plan.workspace, plan.period.year)

    def build(_: Path) -> Facts:
        features = layers.read(reference, outline_in(plan.territory.outline, plan.grid.crs, LONLAT), sample.crs)
        trees = of_features(features, layers.name(reference)).features
        assert trees is not None
        # The centre of the crown's box, as for detections.
        places = shapely.get_coordinates(trees.envelope.centroid.to_numpy())
        if not shapely.intersects_xy(plan.territory.outline, places).any():
            raise InputError(f"{layers.name(reference)} has no tree in the territory. Check the file and its CRS.")
        return {"counts": counts_in(shapely.from_wkb(sample.units["outline"].to_numpy()), places).tolist()}

    read = plan.store.step("references", {"sample": sample.record["key"], "layer": layers.identity(reference)}, build)
    return imported.fillna(pd.Series(read.facts["counts"], sample.units.index, float))


def estimate(plan: Plan, trees_key: str, observed_key: str) -> str:
    """Compute the indicator table, and return its key."""
    observed, places, territory = plan.store.output(observed_key).facts, tree_places(plan, trees_key), plan.territory
    imagery = plan.store.read(plan.store.output(trees_key).facts["imagery"])
    zone_of = {level: territory.zone_numbers(level, *places.T) for level in territory.levels}
    survey = None
    if observed["sample"] is not None:
        strata = Sample(plan.store, "", observed["sample"]).strata
        survey = TreeSurvey(
            read_frame(plan.store, f"{observed_key}/{OBSERVED}"), strata, len(places), keep_lonely=True, guard=True
        )
    parts = []
    for level, zones in territory.levels.items():
        codes, detections = pd.Index(zones["code"]), np.bincount(zone_of[level], minlength=len(zones)).astype(float)
        coverage = _coverage(plan, imagery, level)
        # No detection where there is no imagery is not a count of 0.
        shown = np.where(coverage > 0, detections, np.nan)
        if survey is None:
            named: Facts = {
                "indicator": "trees",
                "unit": "trees",
                "method": "map count",
                "quality": PROVISIONAL if observed["exists"] else MAP_COUNT,
            }
            rows = figures(codes, [TOTAL], counted(shown[:, None]), **named)
        elif level == TERRITORY:
            rows = survey.total_row(territory.code)
        else:
            rows = survey.zone_rows(codes, codes.get_indexer(survey.plots[level]), detections)
            rows["value"] = rows["value"].where((coverage > 0) | rows["se"].notna())
        parts.append(rows.assign(level=level, map_count=shown, coverage=coverage))
    table, protected = label_table(plan, parts, None), orchard_settings(plan).holdings is not None
    if protected:
        table = suppress(table, _tree_holdings(plan, places, zone_of), territory.nesting)
    return store_results(
        plan,
        trees_key,
        observed,
        table,
        None,
        details={"disclosure_checked": protected, "lonely_strata": int(survey.design.lonely.sum()) if survey else 0},
    )


def _coverage(plan: Plan, imagery: Facts, level: str) -> np.ndarray:
    """Return the share of each zone that the imagery shows, from a glance at each tile."""
    zones = plan.territory.levels[level]
    if imagery["coverage"] == 1 or level == TERRITORY:
        return np.full(len(zones), imagery["coverage"])

    def build(_: Path) -> Facts:
        seen, wanted = np.zeros(len(zones)), np.zeros(len(zones))
        for name, key in imagery["tiles"].items():
            box, values = glance(plan, name, key, 8, [1])
            inside = plan.territory.inside(box)
            zone = plan.territory.zone_raster(level, box, inside)[inside]
            seen += np.bincount(zone, values[0][inside] != 0, len(zones))
            wanted += np.bincount(zone, minlength=len(zones))
        return {"coverage": np.where(wanted > 0, seen / wanted.clip(1), imagery["coverage"]).round(4).tolist()}

    inputs = {"tiles": imagery["tiles"], "territory": plan.territory.key, "level": level}
    return np.array(plan.store.step("coverage", inputs, build).facts["coverage"])


def _tree_holdings(plan: Plan, places: np.ndarray, zone_of: dict[str, np.ndarray]) -> pd.DataFrame:
    """Return each detected tree's zones, and its holding where it stands on a known one."""
    layer, layers = orchard_settings(plan).holdings, Layers(plan.workspace, plan.period.year)
    assert layer is not None
    parcels = layers.read(layer, outline_in(plan.territory.outline, plan.grid.crs, LONLAT), plan.grid.crs)
    require_polygons(parcels, layers.name(layer))
    parcel, tree = shapely.STRtree(shapely.points(places)).query(parcels.geometry.to_numpy(), "intersects")
    holding = np.full(len(places), "", object)
    holding[tree] = text_column(parcels, layer.column, layers.name(layer)).to_numpy()[parcel]
    zones = {level: plan.territory.levels[level]["code"].to_numpy()[numbers] for level, numbers in zone_of.items()}
    return pd.DataFrame({"holding": holding, **zones})
