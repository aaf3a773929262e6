"""Producing past months in order."""

import os
import uuid

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.local import RETRIES_VARIABLE
from eo_stats.orchestration.running import dispatching
from eo_stats.pipeline.product import Product, product_named

# Where the product's DAG starts, with the first Landsat that the sources read.
_EARLIEST = Month(1984, 1)


def months_of(workspace: Workspace, product: Product, first: Month, last: Month) -> list[Month]:
    """Return a backfill's months, if they can be produced as they were."""
    if not _EARLIEST <= first <= last.require_ended():
        raise InputError(
            f"There is nothing to produce from {first} to {last}. Give the earlier first, from {_EARLIEST}."
        )
    product.check_backfill(workspace, first)
    return first.through(last)


def backfill(
    workspace: Workspace, product: str, months: list[Month], model: str | None = None, reason: str | None = None
) -> dict[Month, str]:
    """Produce some months, in the order that their product asks for.

    Each is an ordinary run. Airflow makes its own backfills in a savepoint that reads before it writes, which SQLite
    refuses, without waiting, whenever a scheduler has written in between.

    Args:
        workspace: Where to produce them.
        product: Its key, which names its DAG.
        months: From the earliest.
        model: A version for them all, in place of each month's own.
        reason: Published with each new vintage.

    Returns:
        The error message of each month that failed.
    """
    if model:  # a misspelt name must not fail each month in turn
        from eo_stats.ml.registry import Registry

        Registry.of(workspace).resolve(model)
    failed = {}
    shared = {"model": model, "reason": reason, "backfill": uuid.uuid4().hex}
    with dispatching(workspace, retries=os.environ.get(RETRIES_VARIABLE, "3")) as dispatcher:
        # A month builds on those before: its sample, its last flight, its series.
        for place, month in enumerate(product_named(product).backfill_order(workspace, months), 1):
            title = f"{month} ({place} of {len(months)})"
            if error := dispatcher.run(product, {"period": str(month), **shared}, title).error:
                failed[month] = error
            progress.done(f"{title}: {error or 'done.'}")
    return failed
