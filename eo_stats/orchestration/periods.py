"""Producing a month or a year, for a command or a notebook."""

from typing import TYPE_CHECKING

from eo_stats.core.periods import Month, Period, Year
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import running
from eo_stats.pipeline.product import Product
from eo_stats.publication.records import authored, checked_reason

if TYPE_CHECKING:
    from eo_stats.publication.vintages import Vintage


def month_for(workspace: Workspace, product: Product, period: Period, model: str | None) -> Month | None:
    """Return the month to run for a period; None for a year whose published months will do."""
    if isinstance(period, Month):
        return period
    from eo_stats.pipeline.annual import month_to_run, reference_vintage

    month = month_to_run(workspace, product, period.require_ended())
    return month or (reference_vintage(workspace, product, period).period if model else None)


def run_period(
    workspace: Workspace, product: Product, period: Period, model: str | None = None, reason: str | None = None
) -> Vintage:
    """Produce a period, and return its current vintage.

    Args:
        workspace: Where to produce it.
        product: Whose figures they are.
        period: A month, or a year.
        model: A version to use in place of the month's own.
        reason: Why it is run, to be published with a new vintage.
    """
    reason = checked_reason(reason)
    if month := month_for(workspace, product, period, model):
        parameters = {"period": str(month), "model": model, "reason": reason, "annual": month != period}
        running.run_dags(workspace.home, [(product.key, parameters)])
    elif isinstance(period, Year):
        from eo_stats.pipeline.annual import publish_year

        publish_year(workspace, product, period, authored("", reason))
    from eo_stats.publication.vintages import Vintages

    return Vintages(workspace.store, product.key).get(period)
