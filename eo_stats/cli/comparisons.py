"""The commands that compare models and promote one."""

import getpass
from typing import Annotated

import typer

from eo_stats.cli.display import print_table, showing_progress
from eo_stats.core.errors import InputError
from eo_stats.core.languages import file_in

app = typer.Typer()

ProductOption = Annotated[str | None, typer.Option(help="By default, the one that the models are for.")]


@app.command()
def compare(
    models: Annotated[list[str], typer.Argument(help="Versions, or maps from outside. The first is the baseline.")],
    product: ProductOption = None,
    period: Annotated[str | None, typer.Option(help="By default, the latest month that has labels.")] = None,
    crosswalk: Annotated[str | None, typer.Option(help="Converts the codes of a map given as a file.")] = None,
) -> None:
    """Run the compare_models DAG: score models on the same sample, and say whether they differ."""
    with showing_progress():
        from eo_stats.api import Project
        from eo_stats.publication.comparison_records import field_units, score
        from eo_stats.publication.comparison_report import REPORT

        project = Project()
        record = project.compare(*models, product=product, period=period, crosswalk=crosswalk).record
    typer.echo(record["verdict"]["en"])
    lines = []
    for model in record["models"]:
        shares = [score(record, model["label"], metric) for metric in ("accuracy", "variance_saved")]
        numbers = {"{:,.0f}": field_units(record, model["label"]), "{:.3g}": model["seconds_per_km2"]}
        lines.append(
            [model["label"], *(f"{row['value']:.1%}" if row else "" for row in shares)]
            + ["" if value is None else form.format(value) for form, value in numbers.items()]
        )
    title = f"{record['name']}, {record['period']}" + " (simulated)" * record["simulated"]
    print_table(title, ["", "Accuracy", "Variance saved", "Field units", "Seconds a km²"], lines)
    typer.echo(f"In French: {project.workspace.store.href(record['folder'])}/{file_in(REPORT, 'fr')}")
    typer.echo(f"Report: {project.workspace.store.href(record['folder'])}/{REPORT}")


@app.command()
def promote(
    model: Annotated[str | None, typer.Argument(help="The version, as in land-cover/2.")] = None,
    product: ProductOption = None,
    force: Annotated[bool, typer.Option("--force", help="Even if a comparison found it worse.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the champion before the last promotion.")] = False,
) -> None:
    """Make a version the champion, which later runs use. What is published stays as it is."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline import promotion
    from eo_stats.pipeline.comparison.candidates import product_of
    from eo_stats.pipeline.product import all_products, product_named, set_up

    workspace = Workspace.open()
    author = getpass.getuser()
    if model is None and not undo:
        raise InputError("Name the version to promote, as in land-cover/2, or give --undo.")
    if product or model:
        chosen = product_named(product) if product else product_of(workspace, all_products(), [str(model)])
    else:
        latest = {own: promotion.promotions(workspace.store, own.key)[-1:] for own in set_up(workspace)}
        chosen = max(latest, key=lambda own: [record["when"] for record in latest[own]], default=all_products()[0])
    key = chosen.key
    if undo:
        record = promotion.undo_promotion(workspace, key, author)
    else:
        record = promotion.promote(workspace, chosen, str(model), author, force=force)
    if record["model"] == record["previous"]:
        typer.echo(f"{record['model']} stays the champion of {key}.")
        return
    evidence = record.get("evidence")
    basis = f", on comparison {evidence['comparison']}" if evidence else "" if undo else ", without a comparison"
    typer.echo(f"{record['model']} is the champion of {key}, in place of {record['previous'] or 'none'}{basis}.")
