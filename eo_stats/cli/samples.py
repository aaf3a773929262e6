"""The commands that design, draw, export and import a workspace's sample."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.cli.display import print_table, showing_progress
from eo_stats.cli.estimates import ClassColumn, StratumColumn
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month

if TYPE_CHECKING:
    from eo_stats.pipeline.samples.sampling import Allocation

app = typer.Typer()
sample = typer.Typer(no_args_is_help=True, help="Design, draw, export and import the probability sample.")
app.add_typer(sample, name="sample")

SampledProduct = Annotated[str, typer.Argument(help="land-use or orchards.")]
MapPeriod = Annotated[
    str | None, typer.Option(help="The month whose map stratifies; by default, the latest published.")
]
SampleSize = Annotated[
    int | None, typer.Option(min=4, max=1_000_000, help="Points or plots; by default, the settings'.")
]
Target = Annotated[
    float | None, typer.Option(help="Instead of a size: the CV, in percent, for every class above 1 % of the area.")
]
SampleVersion = Annotated[int | None, typer.Option("--sample", help="The sample's version; by default, the newest.")]
_MOST_STRATA = 60


def _show_design(product: str, period: str | None, size: int | None, cv: float | None) -> Allocation:
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline.product import product_named

    if cv is not None and (size is not None or not 1 <= cv <= 100):
        raise InputError("--cv replaces --size, and is in percent: give 10 for a CV of 10 %.")
    month = Month.parse(period) if period else None
    with showing_progress():
        sampling = product_named(product).sampled()
        workspace = Workspace.open()
        allocation = sampling.allocate(workspace, month, size, cv and cv / 100)
    strata = allocation.strata
    mark = " (simulated)" * workspace.settings.simulated
    rows = [
        [row.stratum, f"{row.n_units:,.0f}", f"{row.drawn:,}"]
        for row in strata.nlargest(_MOST_STRATA, "n_units").itertuples()
    ]
    print_table(f"{strata['drawn'].sum():,} units in {len(strata)} strata{mark}", ["Stratum", "Units", "Drawn"], rows)
    if allocation.expected is not None:
        rows = [
            [row.label, f"{row.value:,.1f}", f"{row.se:,.1f}", f"{row.se / row.value:.1%}"]
            for row in allocation.expected.itertuples()
        ]
        title = f"Precision to expect, if the model's probabilities hold{mark}"
        print_table(title, ["", "Expected", "Standard error", "CV"], rows)
    return allocation


@sample.command()
def design(
    product: SampledProduct = "land-use", period: MapPeriod = None, size: SampleSize = None, cv: Target = None
) -> None:
    """Show the strata, their allocation and the precision to expect. Nothing is drawn."""
    _show_design(product, period, size, cv)


@sample.command()
def draw(
    product: SampledProduct = "land-use", period: MapPeriod = None, size: SampleSize = None, cv: Target = None
) -> None:
    """Draw the sample, as a new version whose design never changes."""
    allocation = _show_design(product, period, size, cv)
    with showing_progress():
        drawn = allocation.draw()
    typer.echo(f"Sample {drawn.number} is drawn. Next: eo-stats sample export {product} --out sample.xlsx (or .gpkg)")


@sample.command()
def export(
    out: Annotated[Path, typer.Option(help="A new .xlsx, .csv or .gpkg file.")],
    product: SampledProduct = "land-use",
    period: Annotated[
        str | None,
        typer.Option(help="The month to label: adds each point's earlier class, and keeps that year's wave."),
    ] = None,
    version: SampleVersion = None,
    changes: Annotated[
        bool, typer.Option("--changes", help="Write the points that seem to have changed, for a second reading.")
    ] = False,
    alerts: Annotated[
        bool, typer.Option("--alerts", help="Draw and write a few points where the month's map has changed.")
    ] = False,
) -> None:
    """Write the points or plots to observe, with an empty column for their labels."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline.product import product_named
    from eo_stats.pipeline.samples.exchange import export_sample
    from eo_stats.pipeline.samples.versions import sample_of

    workspace = Workspace.open()
    sampling = product_named(product).sampled()
    found = sample_of(workspace, sampling.product, version)
    month = Month.parse(period) if period else None
    with showing_progress():
        count = export_sample(workspace, sampling, found, out, month, changes=changes, alerts=alerts)
    typer.echo(f"Wrote {count:,} units of sample {found.number} to {out}. Their coordinates are confidential.")


@sample.command("import")
def import_(
    file: Annotated[Path, typer.Option(help="The labelled CSV, Excel or GeoPackage file.")],
    period: Annotated[str, typer.Option(help="The month that the labels describe.")],
    product: SampledProduct = "land-use",
    version: SampleVersion = None,
    survey: Annotated[
        bool, typer.Option("--survey", help="The file is an existing survey, with its own design.")
    ] = False,
    strata: Annotated[Path | None, typer.Option(help="The survey's strata, unless it has weights.")] = None,
    crs: Annotated[str | None, typer.Option(help="That of the survey's x and y; by default, the workspace's.")] = None,
    class_column: ClassColumn = None,
    stratum_column: StratumColumn = None,
) -> None:
    """Record a month's labels, or an existing survey."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.pipeline.product import all_products, product_named
    from eo_stats.pipeline.samples.exchange import import_labels
    from eo_stats.pipeline.samples.sampling import SurveyFiles
    from eo_stats.pipeline.samples.second_readings import unconfirmed

    workspace = Workspace.open()
    sampling = product_named(product).sampled()
    month = Month.parse(period)
    count: int | None
    with showing_progress():
        if survey or strata:
            files = SurveyFiles(file, strata, crs, {"ref_class": class_column, "stratum": stratum_column})
            found, count = sampling.import_survey(workspace, files, month)
        else:
            others = [own.sampling for own in all_products() if own.sampling and own.sampling is not sampling]
            found, count = import_labels(workspace, sampling, file, month, version, class_column, others)
    if count is not None:
        typer.echo(f"Sample {found.number} has labels for {count:,} of its {len(found.due(month)):,} units in {month}.")
    earlier = sampling.earlier_month(workspace, found, month)
    if earlier and (waiting := unconfirmed(found, month, earlier, sampling.label_column)):
        typer.echo(
            f"Changes since {earlier} that await another reading: {len(waiting):,}. "
            f"Get them with: eo-stats sample export {product} --changes --period {month} --out changes.xlsx"
        )
    if due := sampling.alerts_due(workspace, found, month):
        typer.echo(
            f"Points of the alerts that await a label for {month}: {due:,}. "
            f"Get them with: eo-stats sample export {product} --alerts --period {month} --out alerts.xlsx"
        )
    typer.echo(f"Next: eo-stats run {product} --period {month}")
