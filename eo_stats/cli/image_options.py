"""The options by which a user says what images do not say of themselves."""

from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.core.errors import InputError

if TYPE_CHECKING:
    from eo_stats.earth.sources.deliveries.delivery import Stated

_PANEL = "If the files do not say"
BandNames = Annotated[
    str, typer.Option(help="Each file's bands in order, as in red,green,blue.", rich_help_panel=_PANEL)
]
Scale = Annotated[float | None, typer.Option(help="Value x scale + offset is reflectance.", rich_help_panel=_PANEL)]
Offset = Annotated[float, typer.Option(help="See --scale.", rich_help_panel=_PANEL)]
Nodata = Annotated[float | None, typer.Option(help="The value that means no data.", rich_help_panel=_PANEL)]
Crs = Annotated[str | None, typer.Option(help="Their CRS, as in EPSG:2154.", rich_help_panel=_PANEL)]


def stated(band_names: str, scale: float | None, offset: float, nodata: float | None, crs: str | None) -> Stated:
    """Check those options, and return them as one."""
    from eo_stats.earth.geo.crs import recognise
    from eo_stats.earth.sources.deliveries.delivery import Stated

    if scale is not None and not scale > 0:
        raise InputError(f"--scale is {scale}. Give a positive number, such as 0.0001.")
    if offset and scale is None:
        raise InputError("--offset is added after the scale. Give --scale too.")
    bands = [name.strip() for name in band_names.split(",")] if band_names else []
    return Stated("", bands, scale, offset, nodata, recognise(crs, "--crs") if crs else None)
