"""The indicator table of a product of imagery, with its zones' names and its scenes."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from eo_stats.core.records import Metadata
from eo_stats.earth.geo.stored_features import features_digest, read_features
from eo_stats.earth.tiles.plan import Plan
from eo_stats.estimation.table import finish
from eo_stats.pipeline.results import Provenance, keep_results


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
    observed: Metadata,
    table: pd.DataFrame,
    details: Metadata | None = None,
    layers: Mapping[str, str] | None = None,
) -> str:
    """Store a table as `keep_results` does. `details` go into the lineage, and `layers` are keys of features."""
    imagery = plan.store.read(plan.store.output(map_key).metadata["imagery"])
    shown = {key: imagery[key] for key in ("scenes", "left_out", "coverage", "month_coverage") if key in imagery}
    provenance = Provenance(
        inputs=[scene["id"] for scene in imagery["scenes"]],
        lineage={"imagery": shown, **(details or {})},
        layers=layers or {},
        digests=[features_digest(read_features(plan.store, key)) for key in (layers or {}).values()],
    )
    return keep_results(plan, map_key, observed, table, provenance)
