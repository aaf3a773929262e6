"""The commands that set up a workspace and run its DAGs."""

import math
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.cli.display import print_table, showing_progress
from eo_stats.cli.forecasts import show_run
from eo_stats.core.periods import Month, parse_period
from eo_stats.publication.numbers import plain_number

if TYPE_CHECKING:
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline.product import Product
    from eo_stats.publication.vintages import Vintage

app = typer.Typer()

ProductArgument = Annotated[str, typer.Argument(help="land-use, orchards or cadastre.")]
ModelOverride = Annotated[
    str | None,
    typer.Option(help="As in land-cover/2. By default, a published month keeps its model; another takes the champion."),
]
Confidential = Annotated[
    bool, typer.Option("--confidential", help="Also give the hidden figures. Not for publication.")
]
Reason = Annotated[str | None, typer.Option(help="Why the figures are revised. It is published with the vintage.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")]


def _figure(value: float, unit: str) -> str:
    return "" if math.isnan(value) else plain_number(value, unit, scale=0)


def check_product(workspace: Workspace, product: str) -> None:
    """Refuse at once what Airflow would refuse only after its start."""
    for name in workspace.product(product).code_lists:
        from eo_stats.core.nomenclatures import load_nomenclature

        load_nomenclature(name)


def remind_of_withdrawal(workspace: Workspace) -> None:
    """Say so if the published folder holds something that must not be shared."""
    from eo_stats.pipeline.product import all_products
    from eo_stats.pipeline.withdrawal import reminder

    if due := reminder(workspace.store, all_products()):
        typer.echo(due, err=True)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new folder for the demo's workspace.")],
    offline: Annotated[bool, typer.Option("--offline", help="Train without downloading ImageNet's weights.")] = False,
) -> None:
    """Run the whole chain on a simulated territory, and set its results beside the truth."""
    with showing_progress():
        import pandas as pd

        from eo_stats.core.workspace import Workspace
        from eo_stats.demo.create import PERIOD, RUNS, beside_truth, create
        from eo_stats.orchestration.running import run_dags
        from eo_stats.publication.explanation import whereabouts
        from eo_stats.publication.summary import HEADER, summary_lines
        from eo_stats.publication.vintages import Vintages

        create(folder, offline=offline)
        workspace = Workspace.open(folder)
        runs = [(name, {"period": str(month)}) for name, month in RUNS if name in workspace.settings.products]
        run_dags(workspace.home, runs, here=True)
    vintages = [Vintages(workspace.store, product).get(PERIOD) for product in dict(runs)]
    rows = pd.concat([beside_truth(folder, own.table(confidential=True)) for own in vintages], ignore_index=True)
    inside = rows["truth"].between(rows["ci_low"], rows["ci_high"]).map({True: "yes", False: "no"})
    lines = [
        [*line[:-1], _figure(row.truth, row.unit), "" if math.isnan(row.se) else row.inside]
        for line, row in zip(summary_lines(rows), rows.assign(inside=inside).itertuples(), strict=True)
    ]
    print_table(f"Simulated territory, {PERIOD}", [*HEADER[:-1], "Truth", "Inside"], lines)
    for vintage in vintages:
        typer.echo(whereabouts(vintage))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The folder for the workspace.")],
    territory: Annotated[str, typer.Option(help="A département's or a commune's INSEE code, or a file of polygons.")],
    crs: Annotated[str | None, typer.Option(help="That of the file, if it states none.")] = None,
) -> None:
    """Create a workspace that takes its imagery and its zones from open services."""
    from eo_stats.earth.new_workspace import create_workspace

    with showing_progress():
        path = create_workspace(folder, territory, crs)
    typer.echo(f"Wrote {path}. Its comments say what to do next.")


@app.command()
def run(
    product: ProductArgument,
    period: Annotated[str, typer.Option(help="A month, as in 2024-06; or a year, for its annual table.")],
    model: ModelOverride = None,
    reason: Reason = None,
    dry_run: DryRun = False,
) -> None:
    """Run a product's DAG for one month, or publish a year's table. Ctrl-C cancels it."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.orchestration.periods import month_for, run_period
    from eo_stats.pipeline.product import product_named

    chosen = product_named(product)
    asked = parse_period(period)
    workspace = Workspace.open()
    check_product(workspace, chosen.key)
    if dry_run:
        if month := month_for(workspace, chosen, asked, model):
            with showing_progress():
                (expected,) = chosen.estimate_costs(workspace, [month.require_ended()], model)
            show_run(expected)
        else:
            typer.echo(f"The table of {asked} would be made from its published months. Nothing would be downloaded.")
        return
    # What the summary needs is loaded while Airflow works in its own process.
    threading.Thread(target=lambda: chosen.presentation).start()
    with showing_progress():
        vintage = run_period(workspace, chosen, asked, model, reason)
    show_summary(vintage, chosen)
    remind_of_withdrawal(workspace)


def show_summary(vintage: Vintage, product: Product) -> None:
    """Print a vintage's main figures, and where its files are."""
    from eo_stats.publication.explanation import whereabouts
    from eo_stats.publication.summary import HEADER, summary

    lines = summary(vintage.table(confidential=True), product.presentation.subject.headline)
    title = f"{vintage.lineage['name']}, {vintage.covers}" + " (simulated)" * vintage.lineage["simulated"]
    print_table(title, list(HEADER), lines)
    typer.echo(whereabouts(vintage))


@app.command()
def explain(
    product: ProductArgument,
    period: Annotated[str | None, typer.Option(help="By default, the latest that is published.")] = None,
    zone: Annotated[str | None, typer.Option(help="Its code or name; by default, the whole territory.")] = None,
    indicator: Annotated[str | None, typer.Option(help="By default, area, trees or parcels.")] = None,
    category: Annotated[str | None, typer.Option(help="Its code or name; by default, all.")] = None,
    vintage: Annotated[int | None, typer.Option(help="By default, the current one.")] = None,
    confidential: Confidential = False,
) -> None:
    """Trace published figures to their scenes, model version, sample, settings and code version."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline.product import product_named
    from eo_stats.publication import explanation
    from eo_stats.publication.vintages import Vintages

    chosen = product_named(product)
    found = Vintages(Workspace.open().store, chosen.key).get(parse_period(period) if period else None, vintage)
    rows = explanation.select(found.table(confidential=confidential), zone, indicator, category)
    typer.echo(explanation.explain(found, rows, chosen.presentation))


@app.command()
def reconcile(
    survey: Annotated[Path, typer.Argument(help="A table of `code`, with `trees`, `area_ha` or both.")],
    by: Annotated[str | None, typer.Option(help="A level of zones, or holding. By default, the finest level.")] = None,
    period: Annotated[str | None, typer.Option(help="By default, the latest that is published.")] = None,
    tolerance: Annotated[float, typer.Option(min=0, max=100, help="In percent, for figures without an interval.")] = 20,
) -> None:
    """List, as CSV, where a survey's own orchard figures disagree with the published ones."""
    from eo_stats.core.csv_output import to_csv
    from eo_stats.core.workspace import Workspace
    from eo_stats.earth.orchards.reconciliation import disagreements

    month = Month.parse(period) if period else None
    typer.echo(to_csv(disagreements(Workspace.open(), survey, by, month, tolerance / 100)), nl=False)


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For Airflow and the workbench.")] = 8080,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="Unless tracking.uri names a server.")] = 5000,
    user: Annotated[
        list[str] | None,
        typer.Option(
            help="Add a user or change a role: NAME:viewer, NAME:user or NAME:op. "
            "Add +confidential to show them parcels and hidden figures."
        ),
    ] = None,
    remove_user: Annotated[list[str] | None, typer.Option(help="A user to forget, with their password.")] = None,
    schedule: Annotated[bool, typer.Option("--schedule", help="Also produce each month when it ends.")] = False,
) -> None:
    """Start Airflow, MLflow and the workbench on this machine's loopback, until Ctrl-C."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.orchestration.client import Airflow
    from eo_stats.orchestration.serving import serving
    from eo_stats.orchestration.signals import interruptible
    from eo_stats.orchestration.users import ADMIN, Users

    workspace = Workspace.open()
    users = Users(workspace.home)
    users.change(user or [], remove_user or [])
    # A script that starts it in the background would have it ignore SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt), interruptible(), ExitStack() as stack:
        with showing_progress():
            servers = stack.enter_context(serving(workspace, port, mlflow_port, users, schedule))
        typer.echo(f"Workbench: {servers.airflow}/eo-stats/\nAirflow:   {servers.airflow}")
        if servers.mlflow:
            typer.echo(f"MLflow:    {servers.mlflow}")
        for dag in Airflow(servers.airflow, ADMIN, users.passwords[ADMIN]).every("dags", "dags", paused=True):
            typer.echo(f"{dag['dag_id']} was left paused. Its runs wait until you unpause it on Airflow's page.")
        for name, role in users.roles.items():
            # A redirected output may be a log.
            password = f", with the password {users.passwords[name]}" if sys.stdout.isatty() else ""
            typer.echo(f"Sign in as {name} ({role}){password}")
        typer.echo("The passwords are in airflow/passwords.json. Ctrl-C stops everything.")
        while True:
            servers.check()
            time.sleep(1)
