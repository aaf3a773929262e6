"""The labelled alerts, as the estimators take them."""

import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.alert_draws import draws_since
from eo_stats.earth.land_use.alert_labels import classes_at
from eo_stats.earth.land_use.change_estimators import AlertSample
from eo_stats.earth.tiles.plan import Plan
from eo_stats.pipeline.samples.versions import covers_strata


def labelled_alerts(plan: Plan, panel: int, since: Month, *, running: bool) -> AlertSample | None:
    """Return the draws since a labelling of the panel that have labels in each of their strata.

    Args:
        plan: The run.
        panel: The sample's version.
        since: The month in which it was labelled.
        running: Whether each draw counts as it was last seen. Otherwise it needs labels for the run's own month,
            since land that was alerted and found unchanged may have changed later.
    """
    points = []
    strata = []
    covered: dict[str, str] = {}
    for draw in draws_since(plan.store, panel, since):
        seen = max((month for month in draw.periods() if since < month <= plan.period), default=None)
        if seen is None or not (running or seen == plan.period):
            continue
        own = draw.units.assign(earlier_class=classes_at(draw, since), ref_class=classes_at(draw, seen))
        if covers_strata(own[["earlier_class", "ref_class"]].notna().all(axis=1), own["stratum"]):
            points.append(own.assign(**plan.territory.zone_codes(own["x"].to_numpy(), own["y"].to_numpy())))
            strata.append(draw.strata)
            covered |= draw.record["alerts"]["covered"]
    return AlertSample(pd.concat(points), pd.concat(strata, ignore_index=True), covered) if points else None
