"""The indicator table of a product of imagery, with its zones' names and its scenes."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from eo_stats.earth.geo.stored_features import features_digest, read_features
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.estimation.table import finish
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import Provenance, keep_results
from eo_stats.publication.records import ImageryLineage, LineageDetails


def label_table(
    plan: Plan, parts: Sequence[pd.DataFrame], named: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Return the indicator table, with the names of its zones, and those that `named` gives its categories."""
    data = "simulated" if plan.workspace.settings.simulated else "observed"
    table = named(finish(parts, period=str(plan.period), data=data))
    names = plan.territory.zones.set_index(["level", "code"])["name"]
    table["territory_name"] = names.reindex(pd.MultiIndex.from_frame(table[["level", "territory"]])).to_numpy()
    rank = {level: place for place, level in enumerate(plan.territory.levels)}
    return table.sort_values("level", key=lambda levels: levels.map(rank), kind="stable", ignore_index=True)


def store_results(
    plan: Plan,
    map_key: str,
    observed: Observations,
    table: pd.DataFrame,
    details: LineageDetails | None = None,
    layers: Mapping[str, str] | None = None,
) -> str:
    """Store a table as `keep_results` does. `details` go into the lineage, and `layers` are keys of features."""
    imagery = plan.store.record(plan.store.output(map_key, MergedTiles).metadata["imagery"], Imagery)
    shown: ImageryLineage = {
        "scenes": imagery["scenes"],
        "coverage": imagery["coverage"],
        "month_coverage": imagery["month_coverage"],
    }
    if "left_out" in imagery:
        shown["left_out"] = imagery["left_out"]
    provenance = Provenance(
        inputs=[scene["id"] for scene in imagery["scenes"]],
        lineage=LineageDetails(imagery=shown) | (details or LineageDetails()),
        layers=layers or {},
        digests=[features_digest(read_features(plan.store, key)) for key in (layers or {}).values()],
    )
    return keep_results(plan, map_key, observed, table, provenance)
