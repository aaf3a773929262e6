"""A product's figures month after month: as published, or restated on one year's zones."""

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError, suggest
from eo_stats.core.frames import read_frame
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.vintages import TABLE, Vintage, Vintages, joined


def series(workspace: Workspace, product: str, level: str, zones_of: int | None = None) -> pd.DataFrame:
    """Return one level's rows of every month. With `zones_of`, each is estimated again on the zones of that year."""
    months = []
    for past in Vintages(workspace.store, product).each_month():
        rows = past.table(level=level) if zones_of is None else _restated(workspace, past, zones_of)
        months.append((rows[rows["level"] == level], past.number, past.lineage))
    table = joined(months)
    if table.empty:
        raise InputError(f"No figure has the level '{level}'. {suggest(level, [TERRITORY, *workspace.settings.zones])}")
    return table if zones_of is None else table.assign(zones_of=zones_of)


def _restated(workspace: Workspace, vintage: Vintage, year: int) -> pd.DataFrame:
    """Adding up old communes would give no standard error, and could not undo a split. No pixel is mapped again."""
    from eo_stats.products import territory
    from eo_stats.products.plan import Plan
    from eo_stats.products.steps import STEPS

    published = Plan.load(workspace, vintage.lineage["plan"])
    ground = territory.prepare(workspace, published.product, year)
    if ground.key == published.record["territory"]:
        return vintage.table()
    if ground.identity != published.territory.identity:
        raise InputError(f"The territory's outline has changed since {published.period} was published. Run it again.")
    progress.doing(f"Restating {published.period} on the zones of {year}")
    plan, steps = Plan(workspace, published.key, published.record | {"territory": ground.key}), STEPS[published.product]
    facts = plan.store.output(vintage.lineage["map"]).facts
    inputs = plan, facts["imagery"], facts["model"]
    merged = steps.merge(*inputs, [steps.predict(*inputs, batch) for batch in plan.batches()])
    return read_frame(plan.store, f"{steps.estimate(plan, merged, steps.observe(plan, merged))}/{TABLE}")
