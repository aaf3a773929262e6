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
from eo_stats.core.periods import Month
from eo_stats.publication.numbers import plain_number

if TYPE_CHECKING:
    from eo_stats.core.workspace import Workspace

app = typer.Typer()

ProductArgument = Annotated[str, typer.Argument(help="land-use, orchards or cadastre.")]
ModelOverride = Annotated[
    str | None,
    typer.Option(help="As in land-cover/2. By default, a published month keeps its model; another takes the champion."),
]
Confidential = Annotated[
    bool, typer.Option("--confidential", help="Also give the hidden figures. Not for publication.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")]
_MOST_ROWS = 50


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


def _cells(row: dict) -> list[str]:
    numbers = [_figure(row[column], row["unit"]) for column in ("map_count", "value", "ci_low", "ci_high")]
    estimated = row["method"] != "map count"
    shown = [numbers[0], numbers[1] if estimated else "", " to ".join(filter(None, numbers[2:]))]
    return [
        row["label_en"] if row["unit"] == "trees" else f"{row['label_en']} ({row['unit']})",
        *(shown if estimated else [numbers[1], "", ""]),
    ]


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new folder for the demo's workspace.")],
    offline: Annotated[bool, typer.Option("--offline", help="Train without downloading ImageNet's weights.")] = False,
) -> None:
    """Run the whole chain on a simulated territory, and set its results beside the truth."""
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.demo.create import PERIOD, RUNS, beside_truth, create
        from eo_stats.orchestration.running import run_dags
        from eo_stats.publication.explanation import whereabouts
        from eo_stats.publication.vintages import Vintages

        create(folder, offline=offline)
        workspace = Workspace.open(folder)
        runs = [(name, {"period": str(month)}) for name, month in RUNS if name in workspace.settings.products]
        run_dags(workspace.home, runs, here=True)
    vintages = [Vintages(workspace.store, product).get(PERIOD) for product in dict(runs)]
    rows = [
        row for vintage in vintages for row in beside_truth(folder, vintage.table(confidential=True)).to_dict("records")
    ]
    lines = [
        [
            *_cells(row),
            _figure(row["truth"], row["unit"]),
            "" if math.isnan(row["se"]) else "yes" if row["ci_low"] <= row["truth"] <= row["ci_high"] else "no",
        ]
        for row in rows
    ]
    print_table(
        f"Simulated territory, {PERIOD}", ["", "Map count", "Estimate", "95 % interval", "Truth", "Inside"], lines
    )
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
    period: Annotated[str, typer.Option(help="The month, as in 2024-06.")],
    model: ModelOverride = None,
    dry_run: DryRun = False,
) -> None:
    """Run a product's DAG for one month. Ctrl-C cancels it."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.orchestration.running import run_dags
    from eo_stats.pipeline.product import product_named

    chosen = product_named(product)
    key = chosen.key
    month = Month.parse(period)
    workspace = Workspace.open()
    check_product(workspace, key)
    if dry_run:
        with showing_progress():
            (expected,) = chosen.estimate_costs(workspace, [month.require_ended()], model)
        show_run(expected)
        return
    # What the summary needs is loaded while Airflow works in its own process.
    threading.Thread(target=lambda: chosen.presentation).start()
    with showing_progress():
        run_dags(workspace.home, [(key, {"period": str(month), "model": model})])
    from eo_stats.publication.explanation import whereabouts
    from eo_stats.publication.vintages import Vintages

    vintage = Vintages(workspace.store, key).get(month)
    table = vintage.table(confidential=True)
    rows = table[(table["level"] == "territory") & table["indicator"].isin(chosen.presentation.subject.headline)]
    rows = (
        rows[(rows["value"] > 0) | (rows["map_count"] > 0) | (rows["category"] == "total")]
        .head(_MOST_ROWS)
        .to_dict("records")
    )
    title = f"{workspace.settings.name}, {month}" + " (simulated)" * workspace.settings.simulated
    lines = [[*_cells(row), row["quality"].replace("_", " ")] for row in rows]
    print_table(title, ["", "Map count", "Estimate", "95 % interval", "Quality"], lines)
    typer.echo(whereabouts(vintage))
    remind_of_withdrawal(workspace)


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
    found = Vintages(Workspace.open().store, chosen.key).get(Month.parse(period) if period else None, vintage)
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
