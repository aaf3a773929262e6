"""The command that composites scenes."""

from pathlib import Path
from typing import Annotated

import typer

from eo_stats.cli import image_options
from eo_stats.cli.display import showing_progress
from eo_stats.core.errors import InputError

app = typer.Typer()


@app.command()
def composite(
    items: Annotated[
        list[Path], typer.Argument(help="STAC items (JSON), rasters, products, archives, or folders of them.")
    ],
    bands: Annotated[str, typer.Option(help="Bands, indices (ndvi, ndwi, mndwi, ndmi, nbr) or 'clear': red,nir.")],
    out: Annotated[Path, typer.Option(help="The COG to write.")],
    crs: Annotated[
        str | None, typer.Option(help="By default, the first scene's. Also that of files which have none.")
    ] = None,
    resolution: Annotated[float | None, typer.Option(help="In metres; by default, the finest band's.")] = None,
    bounds: Annotated[
        tuple[float, float, float, float] | None, typer.Option(metavar="W S E N", help="In the output's CRS.")
    ] = None,
    cloud_margin: Annotated[float, typer.Option(min=0, max=1000, help="Metres left out around clouds.")] = 40,
    token_url: Annotated[str | None, typer.Option(help="Planetary Computer's address for tokens.")] = None,
    band_names: image_options.BandNames = "",
    scale: image_options.Scale = None,
    offset: image_options.Offset = 0,
    nodata: image_options.Nodata = None,
) -> None:
    """Write the cloud-free median of satellite scenes, or the mosaic of aerial pictures."""
    from eo_stats.earth.preprocessing.composite_files import composite_files

    if out.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{out} must end in .tif: the composite is a GeoTIFF.")
    with showing_progress():
        share = composite_files(
            items,
            bands.split(","),
            out,
            crs=crs,
            resolution=resolution,
            bounds=bounds,
            cloud_margin=cloud_margin,
            token_url=token_url,
            stated=image_options.stated(band_names, scale, offset, nodata, crs),
        )
    typer.echo(f"Wrote {out}: {share:.1%} of its pixels have a clear observation.", err=True)
