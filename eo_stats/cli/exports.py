"""The commands that export a vintage's map, and charts of its figures."""

from pathlib import Path
from typing import Annotated

import typer

from eo_stats.cli.display import file_size, showing_progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month, Period, parse_period

app = typer.Typer()
export = typer.Typer(no_args_is_help=True, help="Export a published map as one file, or a chart of its figures.")
app.add_typer(export, name="export")

ProductArgument = Annotated[str, typer.Argument(help="land-use, orchards or cadastre.")]
PeriodOption = Annotated[
    str | None, typer.Option(help="The month or the year; by default, the latest that is published.")
]
VintageNumber = Annotated[int | None, typer.Option(min=1, help="By default, the current one.")]
Language = Annotated[str, typer.Option(help="en or fr.")]
Zone = Annotated[str | None, typer.Option(help="Its code or name; by default, the whole territory.")]


def _month(text: str | None) -> Month | None:
    return None if text is None else Month.parse(text)


def _period(text: str | None) -> Period | None:
    return None if text is None else parse_period(text)


@export.command("map")
def export_map(
    product: ProductArgument,
    period: PeriodOption = None,
    out: Annotated[
        Path | None, typer.Option(help="FILE.tif. Without it, print the map's address in the store.")
    ] = None,
    layer: Annotated[str, typer.Option(help="classes, confidence, change or composite.")] = "classes",
    since: Annotated[
        str | None, typer.Option(help="For change: by default, the month that the flows start from, else the last.")
    ] = None,
    zone: Zone = None,
    level: Annotated[str | None, typer.Option(help="That of --zone, if several zones have its code.")] = None,
    vintage: VintageNumber = None,
    language: Language = "en",
    confidential: Annotated[
        bool, typer.Option("--confidential", help="Allow a map of orchards or parcels. Not for publication.")
    ] = False,
) -> None:
    """Write a vintage's map as one Cloud Optimized GeoTIFF, with its legend."""
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.earth.maps.addresses import keep_map
        from eo_stats.earth.maps.extracts import MapRequest, extract, require_allowed
        from eo_stats.earth.maps.geotiff import write_geotiff
        from eo_stats.pipeline.product import product_named
        from eo_stats.publication.vintages import Vintages

        chosen = product_named(product)
        request = MapRequest(layer.lower(), language.lower(), _month(since), zone, level, confidential=confidential)
        require_allowed(chosen, request)
        workspace = Workspace.open()
        found = Vintages(workspace.store, chosen.key).get(_period(period), vintage).monthly
        if out is not None:
            wanted = extract(workspace, chosen, found, request)
            write_geotiff(wanted, out)
            said = f"Wrote {out} ({file_size(out.stat().st_size)}). {wanted.tags['title']}.\n{wanted.tags['comment']}"
        elif request == MapRequest(confidential=confidential):
            said = workspace.store.href(keep_map(workspace, chosen, found))
        else:
            raise InputError("The store holds only the whole map of classes, in English. Add --out FILE.tif.")
    typer.echo(said)


@export.command("chart")
def export_chart(
    product: ProductArgument,
    out: Annotated[list[Path], typer.Option(help="FILE.svg or FILE.png. Repeat it for both.")],
    kind: Annotated[str, typer.Option(help="series, map (by zone) or flows.")] = "series",
    indicator: Annotated[str | None, typer.Option(help="As in the indicator table; by default, the main one.")] = None,
    category: Annotated[
        list[str] | None, typer.Option(help="Its code or name. Repeat it for a series of several, or their flows.")
    ] = None,
    zone: Zone = None,
    level: Annotated[
        str | None, typer.Option(help="That of --zone, or of a map's zones: by default, the finest.")
    ] = None,
    period: Annotated[str | None, typer.Option(help="The month or the year, or a series' last.")] = None,
    first: Annotated[str | None, typer.Option("--from", help="A series' first month or year.")] = None,
    vintage: VintageNumber = None,
    share: Annotated[bool, typer.Option("--share", help="On a map, give areas in percent of each zone.")] = False,
    title: Annotated[str | None, typer.Option(help="Your own, in place of the indicator's name.")] = None,
    region: Annotated[str | None, typer.Option(help="The --out of `combine`, to draw a sum of territories.")] = None,
    language: Language = "en",
) -> None:
    """Draw published figures with their intervals: a series, a map by zone, or the flows."""
    with showing_progress():
        from eo_stats.core.workspace import Workspace
        from eo_stats.earth.maps.charts import draw_chart
        from eo_stats.pipeline.combination.regions import store_of_sums
        from eo_stats.pipeline.product import product_named
        from eo_stats.publication.press_charts.page import require_picture_names, save
        from eo_stats.publication.press_charts.request import ChartRequest

        require_picture_names(out)
        request = ChartRequest(
            kind=kind.lower(),
            indicator=indicator,
            categories=category or (),
            zone=zone,
            level=level,
            period=_period(period),
            first=_period(first),
            vintage=vintage,
            share=share,
            title=title,
            language=language.lower(),
        )
        store = store_of_sums(region, Path.cwd()) if region else Workspace.open().store
        if region and not store.sizes("published"):
            raise InputError(f"{region} holds no sum of territories. Give --region the --out of `eo-stats combine`.")
        save(draw_chart(store, product_named(product), request), out)
    typer.echo("\n".join(f"Wrote {path}." for path in out))
