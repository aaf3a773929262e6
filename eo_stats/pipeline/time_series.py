"""A product's figures month after month: as published, or restated on one year's zones."""

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError, suggest
from eo_stats.core.parquet import read_frame
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.flows import InProcess, estimation
from eo_stats.pipeline.job import Job
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.publication.masking import masked
from eo_stats.publication.quoting import with_quote
from eo_stats.publication.vintages import TABLE, Vintage, Vintages, joined


def series(
    workspace: Workspace, product: Product, level: str, zones_of: int | None = None, *, confidential: bool = False
) -> pd.DataFrame:
    """Return one level's rows of every month. With `zones_of`, each is estimated again on the zones of that year.

    Args:
        workspace: Where the vintages are.
        product: Whose figures they are.
        level: A level of zones.
        zones_of: A year, or None for the zones as they were published.
        confidential: Whether to give the hidden figures too.
    """
    months = []
    for past in Vintages(workspace.store, product.key).each_month():
        rows = None if zones_of is None else _restated(workspace, product, past, zones_of, confidential)
        if rows is None:
            rows = past.table(confidential=confidential, level=level)
        months.append((rows[rows["level"] == level], past.number, past.lineage))
    table = joined(months)
    if table.empty:
        raise InputError(f"No figure has the level '{level}'. {suggest(level, product.levels(workspace))}")
    return table if zones_of is None else table.assign(zones_of=zones_of)


def _restated(
    workspace: Workspace, product: Product, vintage: Vintage, year: int, confidential: bool
) -> pd.DataFrame | None:
    """Return a vintage's table on a year's zones, or None if those are its own.

    Each is estimated again, since adding up old communes would give no standard error, and
    could not undo a split. No pixel is mapped again.
    """
    published = product.run_class.load(workspace, vintage.lineage["plan"])
    restated = product.on_zones_of(published, year, vintage.lineage["map"])
    if restated is None:
        return None
    plan, inputs = restated
    progress.doing(f"Restating {plan.period} on the zones of {year}")
    executor = InProcess(Job(product, workspace.home, opened={plan.key: plan}))
    model = vintage.lineage["model"]["key"]
    results = plan.store.output(estimation(executor, plan.key, plan.batches(), inputs, model), Results)
    table = product.restated(plan, read_frame(plan.store, results.file(TABLE)), results, vintage)
    return with_quote(table if confidential else masked(table))
