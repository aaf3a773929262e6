"""The recent months whose imagery has changed since they were produced."""

from contextlib import suppress

from eo_stats.core import progress
from eo_stats.core.errors import CoverageError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.tiles.plan import Plan, draft_plan
from eo_stats.pipeline.failures import FailedRuns
from eo_stats.publication.vintages import Vintages


def months_to_revise(workspace: Workspace, product: str, period: Month) -> list[Month]:
    """Return those before a period whose last run failed, or that have other scenes now.

    A revision keeps the month's model, so that what moves in it is due to the scenes.
    """
    vintages = Vintages(workspace.store, product)
    failures = FailedRuns(workspace.store, product)
    found = []
    for month in period.shifted(-workspace.settings.schedule.revise_months).through(period.shifted(-1)):
        vintage = vintages.current(month)
        if vintage is None and failures.of(month) is None:
            continue
        before = Plan.load(workspace, vintage.lineage["plan"]).scene_ids if vintage else set()
        with suppress(CoverageError):  # it still has no image
            if late := draft_plan(workspace, product, month).scene_ids - before:
                progress.done(f"{month} will be run again, with {len(late)} more scenes.")
                found.append(month)
    return found
