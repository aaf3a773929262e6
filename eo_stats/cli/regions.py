"""The command that adds up territories."""

from pathlib import Path
from typing import Annotated

import typer

from eo_stats.cli.display import showing_progress
from eo_stats.cli.production import Reason, show_summary
from eo_stats.core.periods import parse_period

app = typer.Typer()


@app.command()
def combine(
    workspaces: Annotated[list[Path], typer.Argument(help="The territories' folders.")],
    period: Annotated[str, typer.Option(help="A month, as in 2024-06, or a year.")],
    out: Annotated[str, typer.Option(help="A folder, or s3://BUCKET/PREFIX, for the vintages of the sum.")],
    product: Annotated[str | None, typer.Option(help="By default, each that they have all set up.")] = None,
    name: Annotated[str | None, typer.Option(help="That of the whole; by default, that of --out.")] = None,
    code: Annotated[str, typer.Option(help="That of the whole.")] = "total",
    as_level: Annotated[str, typer.Option("--as", help="The level of the territories in the table.")] = "part",
    level: Annotated[
        list[str] | None, typer.Option(help="A level of their own zones to keep, such as commune.")
    ] = None,
    reason: Reason = None,
) -> None:
    """Add up the published figures of several territories into one vintage, such as a region's."""
    asked = parse_period(period)
    with showing_progress():
        from eo_stats.pipeline.combination.combine import Combination
        from eo_stats.pipeline.combination.parts import common_products
        from eo_stats.pipeline.combination.regions import RegionSettings
        from eo_stats.pipeline.product import product_named
        from eo_stats.publication.records import authored

        record = authored("", reason)
        settings = RegionSettings.checked(out=out, name=name, code=code, level=as_level, levels=level or [])
        region = settings.open(workspaces, Path.cwd())
        products = [product_named(product)] if product else common_products(region.workspaces, asked)
        # Every product is checked before any is published.
        combinations = [Combination.of(region, own, asked) for own in products]
        vintages = [combination.publish(record) for combination in combinations]
    for vintage, own in zip(vintages, products, strict=True):
        show_summary(vintage, own)
