"""The published month that an unlabelled one is estimated from, and what its panel says of mapped change."""

from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import DamageError
from eo_stats.core.periods import Month
from eo_stats.core.records import fingerprint
from eo_stats.earth.land_use.estimators import MapTotals, Survey
from eo_stats.earth.land_use.predict import LandMap, map_at
from eo_stats.earth.land_use.unlabelled_months import Anchor
from eo_stats.earth.tiles.plan import Plan
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.nowcast import real_share
from eo_stats.estimation.table import UNMAPPED
from eo_stats.pipeline.samples.versions import labelled_months
from eo_stats.publication.records import AnchorRecord
from eo_stats.publication.vintages import Vintage, Vintages


def find_anchor(plan: Plan, map_key: str, frame: MapTotals) -> tuple[Anchor, AnchorRecord] | None:
    """Return the last month before the plan's that was published from labels, else the first one after it."""
    vintages = Vintages(plan.store, plan.product)
    months = labelled_months(plan.workspace, plan.product)
    earlier = [month for month in reversed(months) if month < plan.period]
    for month in [*earlier, *(month for month in months if month > plan.period)]:
        vintage = vintages.current(month)
        if vintage is None or not (sample := vintage.lineage["sample"]):
            continue
        slope = vintage.lineage.get("real_change", 0.0) if _has_same_model(plan, map_key, vintage) else None
        anchor = Anchor(month, vintage.table(), slope)
        if anchor.suits(frame):
            return anchor, {"period": str(month), "vintage": vintage.number, "sample": sample["number"], "slope": slope}
    return None


def published(plan: Plan, month: Month, sample: int) -> Anchor | None:
    """Return a month's table, if it was published from its labels of some version of the sample."""
    vintage = Vintages(plan.store, plan.product).current(month)
    own = vintage and vintage.lineage["sample"]
    return Anchor(month, vintage.table(), None) if vintage and own and own["number"] == sample else None


def two_years_before(plan: Plan, sample: int) -> list[Anchor]:
    """Return the last labelled month of each of the two years before the plan's; nothing unless both are published."""
    last = {month.year: month for month in labelled_months(plan.workspace, plan.product)}
    months = [last.get(plan.period.year - back) for back in (2, 1)]
    found = [anchor for month in months if month and (anchor := published(plan, month, sample))]
    return found if len(found) == 2 else []


def real_change(plan: Plan, map_key: str, frame: MapTotals, survey: Survey, since: Month) -> float:
    """Return the share of the change mapped since an earlier labelling that the panel bears out; 0 if unknown."""
    vintage = Vintages(plan.store, plan.product).current(since)
    if vintage is None or not _has_same_model(plan, map_key, vintage):
        return 0.0
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class", "earlier_class")
    places = points[["x", "y"]].to_numpy()

    def build(_: Path) -> dict[str, list[str]]:
        earlier = Plan.load(plan.workspace, vintage.lineage["plan"])
        return {"classes": map_at(earlier, vintage.lineage["map"], places)["map_class"].tolist()}

    inputs = {"map": vintage.lineage["map"], "places": fingerprint(places.tolist())}
    try:
        before = pd.Series(plan.store.step("observations", inputs, build, revision=1).metadata["classes"])
    except DamageError:  # its maps have been deleted since
        return 0.0
    codes = frame.nomenclature.codes
    seen = (before.to_numpy() != UNMAPPED) & (points["map_class"].to_numpy() != UNMAPPED)
    mapped = (one_hot(points["map_class"], codes) - one_hot(before, codes)) * seen[:, np.newaxis]
    true = one_hot(points["ref_class"], codes) - one_hot(points["earlier_class"], codes)
    return real_share(design.weight, true, mapped)


def _has_same_model(plan: Plan, map_key: str, vintage: Vintage) -> bool:
    return vintage.lineage["model"]["key"] == LandMap(plan, map_key).metadata["model"]
