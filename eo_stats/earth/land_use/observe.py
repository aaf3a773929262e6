"""The period's points, with their labels and what the map says there."""

from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError, InputError, listing, listings
from eo_stats.core.languages import both
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.records import fingerprint
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of, uses_of
from eo_stats.earth.land_use.frame import PointFrame, in_training_region
from eo_stats.earth.land_use.label_layers import open_labels
from eo_stats.earth.land_use.predict import LandMap, map_at
from eo_stats.earth.land_use.same_map import same_map
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.sample_selection import choose_sample
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import OBSERVED, no_observations
from eo_stats.pipeline.samples.sampling import OBSERVED_ON
from eo_stats.pipeline.samples.second_readings import unconfirmed
from eo_stats.pipeline.samples.versions import Sample, covers_strata

_MOST_UNLABELLED = 0.05


def observe(plan: Plan, map_key: str, *, strict: bool = True, until: Month | None = None) -> str:
    """Join the period's sample to its labels and to the map, and return the key of the result.

    Unless `strict`, a model that was trained on sampled points is noted as such, and not refused.
    Change is measured from the last earlier labelling or, with `until`, from the last one up to that month.
    """
    sample = choose_sample(plan, lambda: PointFrame(plan, map_key, land_settings(plan).sample).draw("run"))
    if sample is None:
        return no_observations(plan)
    nomenclature = nomenclature_of(plan)
    due = sample.due(plan.period)
    labels = _labels(plan, sample, plan.period, nomenclature).reindex(due.index)
    since, earlier = _earlier_labels(plan, sample, labels, nomenclature, until or plan.period.shifted(-1))
    waiting = 0
    if since and earlier is not None:
        years = (_months_seen(labels, plan.period) - _months_seen(earlier, since)) / 12
        labels = labels.assign(earlier_class=earlier["ref_class"], years=years)
        # Second readings confirm a change between one labelling and the next.
        between = [month for month in sample.periods() if until and since < month < plan.period]
        steps = pairwise([since, *sorted(between), plan.period])
        waiting = len({name for first, last in steps for name in unconfirmed(sample, last, first, "ref_class")})

    def build(folder: Path) -> Observations:
        places = due[["x", "y"]].to_numpy()
        land_map = LandMap(plan, map_key)
        model = land_map.model
        beside, leaked = in_training_region(model, places, plan.grid.crs, plan.grid.resolution)
        if "unscored" in due:
            # These were drawn in a region that had been trained on before, so the map owes nothing to the draw.
            leaked &= ~due["unscored"].to_numpy(bool)
        if strict and leaked.any():
            raise DesignError(
                both(
                    "{model} was trained on {count} points of sample {number} ({units}), which would make its errors "
                    "look small. Train on another area, or draw a new sample with `eo-stats sample draw`.",
                    "{model} a été entraîné sur {count} points de l'échantillon {number} ({units}), ce qui "
                    "minorerait ses erreurs. Entraînez-le sur une autre zone, ou tirez un nouvel échantillon avec "
                    "`eo-stats sample draw`.",
                    model=model.metadata["label"],
                    count=leaked.sum(),
                    number=sample.number,
                    units=listings(due.index[leaked], 4),
                )
            )
        points = pd.concat([due, labels, map_at(plan, map_key, places).set_axis(due.index)], axis=1)
        # A point is in the zone that its pixel is counted in.
        x, y = (np.floor(places / plan.grid.resolution * (1, -1) + 1e-6) + 0.5).T * plan.grid.resolution
        points.assign(unscored=beside, **plan.territory.zone_codes(x, -y)).to_parquet(folder / OBSERVED)
        return {
            "sample": sample.record | {"map": None},
            "by_map": same_map(plan.store, sample.record.get("map"), land_map.metadata["tiles"]),
            "since": str(since) if since else None,
            "unconfirmed": waiting,
            "learnt": bool(leaked.any()),
        }

    inputs = {
        "sample": fingerprint(sample.record),
        "codes": nomenclature.codes,
        "map": map_key,
        "since": str(since),
        "unconfirmed": waiting,
        "strict": strict,
        "labels": str(pd.util.hash_pandas_object(labels).sum()),
        "columns": list(labels.columns),
    }
    return plan.store.step("observations", inputs, build, revision=2).key


def _months_seen(labels: pd.DataFrame, period: Month) -> pd.Series:
    """Return the month of what each point's observer saw, as a number of months; by default, the period."""
    dates = labels.reindex(columns=[OBSERVED_ON])[OBSERVED_ON].astype(object).fillna(str(period))
    return dates.map({text: Month.parse(text).since(Month(0, 1)) for text in dates.unique()})


def _labels(plan: Plan, sample: Sample, period: Month, nomenclature: Nomenclature) -> pd.DataFrame:
    """Return a month's labels: those imported, and for other points what its reference layer says."""
    imported = sample.labels(period)
    reference = plan.settings.reference_for(period)
    columns = sorted({"ref_class", *imported.columns})
    labels = imported.reindex(index=sample.due(period).index, columns=columns).astype(object)
    labels["ref_class"] = nomenclature.respelt(labels["ref_class"])
    if "field_class" in labels:
        labels["field_class"] = nomenclature.respelt(labels["field_class"])
    if "use" in labels and (uses := uses_of(plan)):
        labels["use"] = uses.respelt(labels["use"])
    if foreign := set(labels["ref_class"].dropna()) - set(nomenclature.codes):
        raise InputError(
            f"The labels of {period} have the class {listing(sorted(foreign))}, which {nomenclature.name} lacks. "
            "Restore the nomenclature, or import corrected labels."
        )
    if reference is None:
        return labels
    layers = Layers(plan.workspace, period.year)

    def build(_: Path) -> dict[str, list[str | None]]:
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
        plan.store.step("references", inputs, build, revision=2).metadata["classes"], sample.units.index, object
    )
    if read.isna().mean() > _MOST_UNLABELLED:
        # Declared parcels, say, are not missing at random, so the rest could not stand for the gaps.
        raise InputError(
            f"{layers.name(reference)} has no class at {read.isna().mean():.0%} of the sample's points. A reference "
            "must cover the whole territory: complete it, or label the sample with `eo-stats sample`."
        )
    return labels.assign(ref_class=labels["ref_class"].where(labels["ref_class"].notna(), read))


def _earlier_labels(
    plan: Plan, sample: Sample, labels: pd.DataFrame, nomenclature: Nomenclature, until: Month
) -> tuple[Month | None, pd.DataFrame | None]:
    """Return the latest month, `until` one, in which the same points were labelled well enough, with its labels."""
    months = {*sample.periods(), *(Month.parse(reference.period) for reference in plan.settings.reference)}
    strata = sample.due(plan.period)["stratum"]
    for month in sorted((month for month in months if month <= until), reverse=True):
        if sample.due(month).index.equals(labels.index):
            earlier = _labels(plan, sample, month, nomenclature)
            if covers_strata(earlier["ref_class"].notna() & labels["ref_class"].notna(), strata):
                return month, earlier
    return None, None
