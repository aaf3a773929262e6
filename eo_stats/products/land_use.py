"""The land-use product's evaluation: from the map and the sample to the indicator table."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError, InputError, listing
from eo_stats.core.frames import read_frame
from eo_stats.core.nomenclatures import Nomenclature, load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.rasters import Reader
from eo_stats.core.store import Facts, fingerprint
from eo_stats.estimation.areas import confusion, one_hot
from eo_stats.estimation.land_use import Frame, Survey, estimate_areas, estimate_change, estimate_others, map_counts
from eo_stats.estimation.table import MAP_COUNT, PROVISIONAL, TERRITORY, UNMAPPED
from eo_stats.products.champion import Model
from eo_stats.products.choosing import choose_sample
from eo_stats.products.land_cover import CELLS, land_settings, map_at, nomenclature_of, open_labels
from eo_stats.products.plan import Plan
from eo_stats.products.points import PointFrame, on_training_ground
from eo_stats.products.population import population_growth
from eo_stats.products.results import OBSERVED, label_table, no_observations, store_results
from eo_stats.products.same_map import same_map
from eo_stats.products.samples import Sample
from eo_stats.sources.layers import Layers

_MOST_UNLABELLED = 0.05


def observe_sample(plan: Plan, map_key: str, *, strict: bool = True) -> str:
    """Join the period's sample to its labels and to the map, and return the key of the result.

    Unless `strict`, a model that learnt from sampled points is noted as such, and not refused.
    """
    sample = choose_sample(plan, lambda: PointFrame(plan, map_key, land_settings(plan).sample).draw("run"))
    if sample is None:
        return no_observations(plan)
    nomenclature, due = nomenclature_of(plan), sample.due(plan.period)
    labels = _labels(plan, sample, plan.period, nomenclature).reindex(due.index)
    since, earlier = _earlier_labels(plan, sample, labels, nomenclature)
    labels = labels.assign(earlier_class=earlier) if since else labels

    def build(folder: Path) -> Facts:
        places, facts = due[["x", "y"]].to_numpy(), plan.store.output(map_key).facts
        model = Model(plan.store, facts["model"])
        beside, learnt = on_training_ground(model, places, plan.grid.crs, plan.grid.resolution)
        if strict and learnt.any():
            raise DesignError(
                f"{model.facts['label']} was trained on the ground of {learnt.sum()} points of sample {sample.number} "
                f"({listing(due.index[learnt], 4)}), which would make its errors look small. Train on other ground, "
                "or draw a new sample with `eo-stats sample draw`."
            )
        points = pd.concat([due, labels, map_at(plan, map_key, places).set_axis(due.index)], axis=1)
        # A point is in the zone that its pixel is counted in.
        x, y = (np.floor(places / plan.grid.resolution * (1, -1) + 1e-6) + 0.5).T * plan.grid.resolution
        points.assign(unscored=beside, **plan.territory.zone_codes(x, -y)).to_parquet(folder / OBSERVED)
        return {
            "sample": sample.record | {"map": None},
            "by_map": same_map(plan.store, sample.record.get("map"), facts["tiles"]),
            "since": since and str(since),
            "learnt": bool(learnt.any()),
        }

    inputs = {
        "sample": fingerprint(sample.record),
        "codes": nomenclature.codes,
        "map": map_key,
        "since": str(since),
        "strict": strict,
        "labels": str(pd.util.hash_pandas_object(labels).sum()),
        "columns": list(labels.columns),
    }
    return plan.store.step("observations", inputs, build, revision=2).key


def _uses(plan: Plan) -> Nomenclature | None:
    uses = land_settings(plan).uses
    return load_nomenclature(plan.workspace.table(uses)) if uses else None


def _labels(plan: Plan, sample: Sample, period: Month, nomenclature: Nomenclature) -> pd.DataFrame:
    """Return a month's labels: those imported, and for other points what its reference layer says."""
    imported, reference = sample.labels(period), plan.settings.reference_for(period)
    columns = sorted({"ref_class", *imported.columns})
    labels = imported.reindex(index=sample.due(period).index, columns=columns).astype(object)
    labels["ref_class"] = nomenclature.respelt(labels["ref_class"])
    if "use" in labels and (uses := _uses(plan)):
        labels["use"] = uses.respelt(labels["use"])
    if foreign := set(labels["ref_class"].dropna()) - set(nomenclature.codes):
        raise InputError(
            f"The labels of {period} have the class {listing(sorted(foreign))}, which {nomenclature.name} lacks. "
            "Restore the nomenclature, or import corrected labels."
        )
    if reference is None:
        return labels
    layers = Layers(plan.workspace, period.year)

    def build(_: Path) -> Facts:
        with Reader(layers.access) as reader:
            x, y = sample.units[["x", "y"]].to_numpy().T
            values = open_labels(layers, reference, plan.near, reader, nomenclature).at(x, y, sample.crs)
        if layers.is_raster(reference):
            layers.files(reference)  # refuses one that changed while it was read
        return {"classes": [nomenclature.code_of_value.get(value) for value in values.tolist()]}

    inputs = {
        "sample": sample.record["key"],
        "layer": layers.identity(reference, plan.near),
        "classes": [asdict(category) for category in nomenclature.classes],
    }
    read = pd.Series(
        plan.store.step("references", inputs, build, revision=2).facts["classes"], sample.units.index, object
    )
    if read.isna().mean() > _MOST_UNLABELLED:
        # Declared parcels, say, are not missing at random, so the rest could not stand for the gaps.
        raise InputError(
            f"{layers.name(reference)} has no class at {read.isna().mean():.0%} of the sample's points. A reference "
            "must cover the whole territory: complete it, or label the sample with `eo-stats sample`."
        )
    return labels.assign(ref_class=labels["ref_class"].where(labels["ref_class"].notna(), read))


def _earlier_labels(
    plan: Plan, sample: Sample, labels: pd.DataFrame, nomenclature: Nomenclature
) -> tuple[Month | None, pd.Series | None]:
    """Return the latest earlier month in which the same points were labelled well enough to estimate change."""
    months = {*sample.periods(), *(Month.parse(reference.period) for reference in plan.settings.reference)}
    strata = sample.due(plan.period)["stratum"]
    for month in sorted((month for month in months if month < plan.period), reverse=True):
        if sample.due(month).index.equals(labels.index):
            earlier = _labels(plan, sample, month, nomenclature)["ref_class"]
            both = (earlier.notna() & labels["ref_class"].notna()).groupby(strata)
            if (both.sum() >= both.size().clip(upper=2)).all():
                return month, earlier
    return None, None


def estimate(plan: Plan, map_key: str, observed_key: str) -> str:
    """Compute the indicator table, and return its key."""
    settings, nomenclature, observed = land_settings(plan), nomenclature_of(plan), plan.store.output(observed_key).facts
    frame = Frame(read_frame(plan.store, f"{map_key}/{CELLS}"), list(plan.territory.levels), nomenclature)
    uses = _uses(plan)
    if observed["sample"] is None:
        parts = map_counts(frame, PROVISIONAL if observed["exists"] else MAP_COUNT)
        return store_results(plan, map_key, observed, label_table(plan, parts, nomenclature), nomenclature)
    points = read_frame(plan.store, f"{observed_key}/{OBSERVED}")
    strata = Sample(plan.store, "", observed["sample"]).strata
    survey = Survey(points, strata, _planned_levels(frame, points, strata), observed["by_map"])
    parts = estimate_areas(frame, survey)
    parts += estimate_others(frame, survey, pd.concat(parts), uses.codes if uses and "use" in points else ())
    if observed["since"]:
        since = Month.parse(observed["since"])
        growth = {}
        if settings.population:
            codes = {level: zones["code"] for level, zones in plan.territory.levels.items()}
            table = Path(plan.workspace.table(settings.population))
            growth = population_growth(table, codes, since.year, plan.period.year)
        changes = estimate_change(frame, survey, plan.period.since(since) / 12, growth)
        parts += [part.assign(since=str(since)) for part in changes]
    labelled, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class")
    truth = one_hot(labelled["ref_class"], nomenclature.codes)
    matrix = confusion(design, truth, one_hot(labelled["map_class"], [*nomenclature.codes, UNMAPPED]))
    details = {"confusion": matrix.tolist(), "lonely_strata": int(design.lonely.sum())}
    return store_results(plan, map_key, observed, label_table(plan, parts, nomenclature, uses), nomenclature, details)


def _planned_levels(frame: Frame, points: pd.DataFrame, strata: pd.DataFrame | None) -> list[str]:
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
