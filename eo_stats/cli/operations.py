"""The commands that keep a production going: past years, series, checks and room in the store."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from eo_stats.cli.display import file_size, showing_progress
from eo_stats.cli.estimates import Out, write_table
from eo_stats.cli.forecasts import show_months
from eo_stats.cli.production import (
    Confidential,
    DryRun,
    ModelOverride,
    ProductArgument,
    Reason,
    check_product,
    remind_of_withdrawal,
)
from eo_stats.core.errors import EoStatsError, InputError, listing
from eo_stats.core.periods import Month

app = typer.Typer()

_VERDICTS = {True: "ok  ", False: "FAIL", None: "skip"}


@app.command()
def backfill(
    product: ProductArgument,
    first: Annotated[str, typer.Option("--from", help="The first month, as in 2019-01.")],
    last: Annotated[str, typer.Option("--to", help="The last month.")],
    model: ModelOverride = None,
    reason: Reason = None,
    dry_run: DryRun = False,
) -> None:
    """Produce past months in order. Those that are new all take one model version. Ctrl-C cancels it."""
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.orchestration import backfills
        from eo_stats.pipeline.product import product_named

        chosen = product_named(product)
        key = chosen.key
        workspace = Workspace.open()
        check_product(workspace, key)
        months = backfills.months_of(workspace, chosen, Month.parse(first), Month.parse(last))
        if dry_run:
            found = list(chosen.estimate_costs(workspace, months, model))
        else:
            failed = backfills.backfill(workspace, key, months, model, reason)
    if dry_run:
        show_months(found)
        return
    remind_of_withdrawal(workspace)
    if failed:
        month = min(failed)
        raise EoStatsError(
            f"{len(failed)} of {len(months)} months were not produced: {listing(failed, 24)}. {month}: {failed[month]}"
        )
    typer.echo(f"Every month from {months[0]} to {months[-1]} is published. Next: eo-stats series {product}")


@app.command()
def series(
    product: ProductArgument,
    level: Annotated[
        str | None, typer.Option(help="A level of zones, such as commune. By default, the territory.")
    ] = None,
    zones: Annotated[Path | None, typer.Option(help="A file of zones that the settings lack, such as a park.")] = None,
    code: Annotated[str | None, typer.Option(help="That file's column of codes, if it is not code.")] = None,
    zones_of: Annotated[int | None, typer.Option(min=1950, help="Restate every month on this year's zones.")] = None,
    out: Out = "-",
    confidential: Confidential = False,
) -> None:
    """Write every month's current figures, with a break where the model or the sensor changes."""
    if (code and not zones) or (zones and zones_of):
        raise InputError("--code goes with --zones, and --zones-of with a --level of the settings. Leave one out.")
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.pipeline.product import product_named
        from eo_stats.pipeline.time_series import series as series_of
        from eo_stats.pipeline.time_series import series_of_file

        chosen = product_named(product)
        if zones:
            table = series_of_file(Workspace.open(), chosen, zones, level, code, confidential=confidential)
        else:
            table = series_of(Workspace.open(), chosen, level or "territory", zones_of, confidential=confidential)
    write_table(table, out, [zones])


@app.command()
def doctor(
    period: Annotated[
        str | None, typer.Option(help="A month, as in 2024-06: make one small request of each kind that its runs need.")
    ] = None,
) -> None:
    """Check the store, the tracking server, the sources, the GPU, Airflow and the credentials, from this machine."""
    month = Month.parse(period).require_ended() if period else None
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.orchestration.doctor import examine

        findings = list(examine(Workspace.open(), month))
    for name, passed, said in findings:
        typer.echo(f"{_VERDICTS[passed]}  {name}: {said}")
    if failed := [name for name, passed, _ in findings if passed is False]:
        raise EoStatsError(f"These checks failed: {listing(failed)}.")


@app.command()
def clean(
    older_than: Annotated[float, typer.Option(min=0, help="In days. Younger files stay, for runs under way.")] = 7,
    dry_run: DryRun = False,
) -> None:
    """Remove the intermediate files that no vintage, sample or comparison needs."""
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.pipeline.cleaning import remove, unneeded
        from eo_stats.pipeline.product import all_products

        store = Workspace.open().store
        files = unneeded(store, all_products(), older_than)
        if not dry_run:
            remove(store, list(files))
    sizes: Counter[str] = Counter()
    for key, size in files.items():
        sizes[key.partition("/")[0]] += size
    for folder, size in sizes.most_common():
        typer.echo(f"{folder}: {file_size(size)}")
    typer.echo(f"{'Would remove' if dry_run else 'Removed'} {len(files):,} files, {file_size(sizes.total())}.")
