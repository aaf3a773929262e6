"""The commands that design, draw, export and import a workspace's sample."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.cli.display import print_table, showing_progress
from eo_stats.cli.estimates import ClassColumn, StratumColumn
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month

if TYPE_CHECKING:
    from eo_stats.products.plots import PlotFrame
    from eo_stats.products.points import PointFrame

app = typer.Typer()
sample = typer.Typer(no_args_is_help=True, help="Design, draw, export and import the probability sample.")
app.add_typer(sample, name="sample")

Product = Annotated[str, typer.Argument(help="land-use or orchards.")]
MapPeriod = Annotated[
    str | None, typer.Option(help="The month whose map stratifies; by default, the latest published.")
]
Size = Annotated[int | None, typer.Option(min=4, max=1_000_000, help="Points or plots; by default, the settings'.")]
Target = Annotated[
    float | None, typer.Option(help="Instead of a size: the CV, in percent, for every class above 1 % of the area.")
]
Version = Annotated[int | None, typer.Option("--sample", help="The sample's version; by default, the newest.")]
_MOST_STRATA = 60


def _show_design(
    product: str, period: str | None, size: int | None, cv: float | None
) -> "tuple[PointFrame | PlotFrame, int | None]":
    from eo_stats.core.workspace import Workspace
    from eo_stats.estimation.allocation import size_for
    from eo_stats.products.fieldwork import frame_of, sampled_product
    from eo_stats.products.land_cover import nomenclature_of
    from eo_stats.products.plots import PlotFrame

    if cv is not None and (size is not None or not 1 <= cv <= 100 or sampled_product(product) != "land_use"):
        raise InputError("--cv is for land-use, replaces --size, and is in percent: give 10 for a CV of 10 %.")
    with showing_progress():
        frame = frame_of(Workspace.open(), sampled_product(product), Month.parse(period) if period else None)
        if isinstance(frame, PlotFrame):
            strata, expected = frame.design(size)[0], None
        else:
            size = size_for(frame.cells, cv / 100, frame.fewest) if cv else size
            design = frame.design(size)
            strata, expected = design.strata, design.expected
    mark = " (simulated)" * frame.plan.workspace.settings.simulated
    rows = [
        [row.stratum, f"{row.n_units:,.0f}", f"{row.drawn:,}"]
        for row in strata.nlargest(_MOST_STRATA, "n_units").itertuples()
    ]
    print_table(f"{strata['drawn'].sum():,} units in {len(strata)} strata{mark}", ["Stratum", "Units", "Drawn"], rows)
    if expected is not None:
        names = {category.code: category.label_en for category in nomenclature_of(frame.plan).classes}
        rows = [
            [f"{code} {names[code]}", f"{area:,.1f}", f"{se:,.1f}", f"{se / area:.1%}"]
            for code, area, se in expected.itertuples()
        ]
        print_table(
            f"Precision to expect, if the map's probabilities hold{mark}",
            ["Class", "Area (ha)", "Standard error", "CV"],
            rows,
        )
    return frame, size


@sample.command()
def design(product: Product = "land-use", period: MapPeriod = None, size: Size = None, cv: Target = None) -> None:
    """Show the strata, their allocation and the precision to expect. Nothing is drawn."""
    _show_design(product, period, size, cv)


@sample.command()
def draw(product: Product = "land-use", period: MapPeriod = None, size: Size = None, cv: Target = None) -> None:
    """Draw the sample, as a new version whose design never changes."""
    frame, size = _show_design(product, period, size, cv)
    with showing_progress():
        drawn = frame.draw("command", size)
    typer.echo(f"Sample {drawn.number} is drawn. Next: eo-stats sample export {product} --out sample.xlsx (or .gpkg)")


@sample.command()
def export(
    out: Annotated[Path, typer.Option(help="A new .xlsx, .csv or .gpkg file.")],
    product: Product = "land-use",
    period: Annotated[str | None, typer.Option(help="Under rotation, keep that year's wave.")] = None,
    version: Version = None,
) -> None:
    """Write the points or plots to observe, with an empty column for their labels."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.products.fieldwork import export_sample, sample_of, sampled_product

    workspace, key = Workspace.open(), sampled_product(product)
    found = sample_of(workspace, key, version)
    count = export_sample(workspace, key, found, out, Month.parse(period) if period else None)
    typer.echo(f"Wrote {count:,} units of sample {found.number} to {out}. Their coordinates are confidential.")


@sample.command("import")
def import_(
    file: Annotated[Path, typer.Option(help="The labelled CSV, Excel or GeoPackage file.")],
    period: Annotated[str, typer.Option(help="The month that the labels describe.")],
    product: Product = "land-use",
    version: Version = None,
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
    from eo_stats.products.fieldwork import import_labels, import_survey, sampled_product

    workspace, key, month = Workspace.open(), sampled_product(product), Month.parse(period)
    if (survey or strata) and key != "land_use":
        raise InputError("Only a land-use survey can be imported. For counted plots, use `eo-stats estimate trees`.")
    with showing_progress():
        if survey or strata:
            columns = {"ref_class": class_column, "stratum": stratum_column}
            found, count = import_survey(workspace, file, strata, month, crs, columns)
        else:
            found, count = import_labels(workspace, key, file, month, version, class_column)
    typer.echo(f"Sample {found.number} has labels for {count:,} of its {len(found.due(month)):,} units in {month}.")
    typer.echo(f"Next: eo-stats run {product} --period {month}")
