"""A product's figures month after month: as published, or restated on other zones."""

from pathlib import Path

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

    So is a month that was published before the settings had the level, on the zones of its own year.

    Args:
        workspace: Where the vintages are.
        product: Whose figures they are.
        level: A level of zones.
        zones_of: A year, or None for the zones as they were published.
        confidential: Whether to give the hidden figures too.
    """
    months = []
    in_settings = product.levels(workspace)
    published: set[str] = set()
    for past in Vintages(workspace.store, product.key).each_month():
        rows = past.table(confidential=confidential, level=level)
        published.update(past.record.get("levels", ()))
        if level in in_settings and (zones_of or rows.empty):
            restated = _restated(workspace, product, past, zones_of or past.period.year, confidential)
            rows = rows if restated is None else restated[restated["level"] == level]
        elif zones_of:
            raise InputError(f"The settings have no level '{level}'. {suggest(level, in_settings)}")
        months.append((rows, past.number, past.lineage))
    table = joined(months)
    if table.empty:
        raise InputError(f"No figure has the level '{level}'. {suggest(level, sorted(published.union(in_settings)))}")
    return table if zones_of is None else table.assign(zones_of=zones_of)


def series_of_file(
    workspace: Workspace, product: Product, file: Path, level: str | None, code: str | None, *, confidential: bool
) -> pd.DataFrame:
    """Return every month's rows for a file of zones. The settings stay as they are, and nothing is published.

    Args:
        workspace: Where the vintages are.
        product: Whose figures they are.
        file: Polygons.
        level: What to call them; by default, `zone`.
        code: The column of their codes, if it is not `code`.
        confidential: Whether to give the hidden figures too.
    """
    vintages = Vintages(workspace.store, product.key).each_month()
    taken = {*product.levels(workspace), *(name for past in vintages for name in past.record.get("levels", ()))}
    if level in taken:
        raise InputError(f"There is already a level '{level}'. Give the zones of {file} another --level.")
    level = level or next(name for name in ("zone", *(f"zone_{n}" for n in range(len(taken)))) if name not in taken)
    layer = {"file": str(file.resolve()), **({"code": code} if code else {})}
    zones = workspace.written.get("zones", {}) | {level: layer}
    return series(
        workspace.with_settings(workspace.written | {"zones": zones}), product, level, confidential=confidential
    )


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
    plan = plan.on_sample(vintage.lineage["sample"])
    progress.doing(f"Restating {plan.period} on other zones")
    executor = InProcess(Job(product, workspace.home, opened={plan.key: plan}))
    model = vintage.lineage["model"]["key"]
    results = plan.store.output(estimation(executor, plan.key, plan.batches(), inputs, model), Results)
    table = product.restated(plan, read_frame(plan.store, results.file(TABLE)), results, vintage)
    return with_quote(table if confidential else masked(table))
