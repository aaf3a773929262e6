"""A product's figures month after month: as published, or restated on one year's zones."""

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError, suggest
from eo_stats.core.frames import read_features, read_frame
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.masking import masked
from eo_stats.publication.vintages import PROTECTED, TABLE, Vintage, Vintages, joined


def series(
    workspace: Workspace, product: str, level: str, zones_of: int | None = None, *, confidential: bool = False
) -> pd.DataFrame:
    """Return one level's rows of every month. With `zones_of`, each is estimated again on the zones of that year."""
    months = []
    for past in Vintages(workspace.store, product).each_month():
        rows = None if zones_of is None else _restated(workspace, past, zones_of, confidential)
        if rows is None:
            rows = past.table(confidential=confidential, level=level)
        months.append((rows[rows["level"] == level], past.number, past.lineage))
    table = joined(months)
    if table.empty:
        raise InputError(f"No figure has the level '{level}'. {suggest(level, [TERRITORY, *workspace.settings.zones])}")
    return table if zones_of is None else table.assign(zones_of=zones_of)


def _restated(workspace: Workspace, vintage: Vintage, year: int, confidential: bool) -> pd.DataFrame | None:
    """Return a vintage's table on a year's zones, or None if those are its own.

    Adding up old communes would give no standard error, and could not undo a split. No pixel is mapped again.
    """
    from eo_stats.products import territory
    from eo_stats.products.holdings import optional_holdings
    from eo_stats.products.plan import Plan
    from eo_stats.products.protection import Protection
    from eo_stats.products.steps import STEPS

    published = Plan.load(workspace, vintage.lineage["plan"])
    ground = territory.prepare(workspace, published.product, year)
    if ground.key == published.record["territory"]:
        return None
    if ground.identity != published.territory.identity:
        raise InputError(f"The territory's outline has changed since {published.period} was published. Run it again.")
    progress.doing(f"Restating {published.period} on the zones of {year}")
    plan, steps = Plan(workspace, published.key, published.record | {"territory": ground.key}), STEPS[published.product]
    facts = plan.store.output(vintage.lineage["map"]).facts
    inputs = plan, facts["imagery"], facts["model"]
    merged = steps.merge(*inputs, [steps.predict(*inputs, batch) for batch in plan.batches()])
    results = plan.store.output(steps.estimate(plan, merged, steps.observe(plan, merged)))
    table = read_frame(plan.store, results.file(TABLE))
    if plan.product not in PROTECTED:
        return table
    layers = {name: read_features(plan.store, key) for name, key in results.facts["layers"].items()}
    protection = Protection(
        plan.store, plan.product, plan.period, ground.zones, results.facts["lineage"], layers, optional_holdings(plan)
    )
    table = protection.restated(table, vintage)
    return table if confidential else masked(table)
