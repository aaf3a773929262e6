"""The tables of a dry run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from eo_stats.cli.display import file_size, print_table
from eo_stats.core.errors import CoverageError

if TYPE_CHECKING:
    from eo_stats.pipeline.costs import Cost, RunCost

_COLUMNS = ("Requests", "Download", "Disk", "Time")


def show_run(run: RunCost) -> None:
    """Print what each part of one run would take."""
    from eo_stats.pipeline.costs import added

    if run.refusal:
        raise CoverageError(run.refusal)
    rows = [[cost.what, *_cells(cost)] for cost in (*run.costs, added("In all", run.costs))]
    title = f"Nothing was run. {run.month}, from {' + '.join(run.sensors)}; scenes: {run.scenes:,}"
    print_table(title, ["", *_COLUMNS], rows)
    _state_assumptions()


def show_months(months: Sequence[RunCost]) -> None:
    """Print what each month of a backfill would take."""
    from eo_stats.pipeline.costs import added

    rows = [
        [str(own.month), " + ".join(own.sensors) or "no image", f"{own.scenes:,}", *_cells(added("", own.costs))]
        for own in months
    ]
    total = added("In all", [cost for own in months for cost in own.costs])
    rows.append([total.what, "", f"{sum(own.scenes for own in months):,}", *_cells(total)])
    print_table("Nothing was run", ["Month", "Sensor", "Scenes", *_COLUMNS], rows, 2)
    for own in months:
        if own.trains:
            typer.echo(f"The figures of {own.month} include a first training.")
    _state_assumptions()


def _cells(cost: Cost) -> list[str]:
    return [
        f"{cost.traffic.requests:,.0f}",
        file_size(cost.traffic.size),
        file_size(cost.disk),
        _duration(cost.seconds),
    ]


def _duration(seconds: float) -> str:
    if seconds > 7200:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 120 else f"{seconds:.0f} s"


def _state_assumptions() -> None:
    from eo_stats.pipeline.costs import MEGABITS_A_SECOND

    typer.echo(
        f"These are estimates, without what the store already has. Times are for two cores and {MEGABITS_A_SECOND} "
        "Mbit/s."
    )
