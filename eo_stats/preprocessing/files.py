"""A composite of STAC items given as files, for `eo-stats composite`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.access import Access, Bucket
from eo_stats.core.cogs import Layout, cog
from eo_stats.core.crs import LONLAT, outline_in, recognise, require_metres
from eo_stats.core.errors import CoverageError, InputError
from eo_stats.core.grid import Grid, crs_of, outline_of
from eo_stats.core.rasters import Reader
from eo_stats.preprocessing.compositor import CHUNK, Compositor
from eo_stats.preprocessing.indices import Recipe
from eo_stats.sources.items import read_document, scene_of
from eo_stats.sources.scenes import Scene
from eo_stats.sources.sentinel2 import measure_offset, with_offset
from eo_stats.sources.signing import Signer

# About a square of 1,400 km at 10 m.
MAX_PIXELS = 2 * 10**10


def composite_files(
    items: Sequence[Path],
    bands: Sequence[str],
    out: Path,
    *,
    crs: str | None = None,
    resolution: float | None = None,
    bounds: tuple[float, float, float, float] | None = None,
    cloud_margin: float = 40,
    token_url: str | None = None,
) -> float:
    """Write the cloud-free median of some scenes as a COG, and return the share of it that has data.

    Args:
        items: STAC items or item collections, or Landsat `_MTL` files.
        bands: Band names, spectral indices, or `clear` for the count of observations.
        out: The file to write.
        crs: By default, the first scene's.
        resolution: In metres; by default, the finest band's.
        bounds: West, south, east and north in `crs`; by default, all the scenes.
        cloud_margin: How many metres around clouds and shadows to leave out.
        token_url: Where to get a token that signs the files' addresses.
    """
    recipe = Recipe(bands)
    with Reader(Access(Bucket(), Signer(token_url) if token_url else None)) as reader:
        scenes = _scenes(items, recipe.measured, reader)
        first = min((reader.box(asset.href) for asset in scenes[0].assets.values()), key=lambda box: box.affine.a)
        crs = recognise(crs, "--crs") if crs else crs_of(first)
        if bounds and not (bounds[0] < bounds[2] and bounds[1] < bounds[3]):
            raise InputError(f"--bounds {bounds} is not west, south, east, north. Give them in that order.")
        ground = outline_in(shapely.box(*bounds), crs, LONLAT) if bounds else scenes[0].footprint
        require_metres(crs, ground, "--crs")
        resolution = first.affine.a if resolution is None else resolution
        if not resolution > 0:
            raise InputError(f"The resolution is {resolution}. Give a positive number of metres.")
        grid = Grid(crs, resolution, CHUNK)
        west, south, east, north = bounds or shapely.total_bounds([_extent(scene, reader, crs) for scene in scenes])
        # Where the scenes' own pixels will do, they are kept, rather than moved by a part of a pixel.
        own = not bounds and (crs, resolution) == (crs_of(first), first.affine.a)
        x, y = (first.affine.c % resolution, first.affine.f % resolution) if own else (0, 0)
        box = grid.box(grid.cover((west - x, south - y, east - x, north - y)))
        box = GeoBox(box.shape, Affine.translation(x, y) @ box.affine, crs)
        if box.width * box.height > MAX_PIXELS:
            raise InputError(
                f"The composite would be {box.width:,} x {box.height:,} pixels; the limit is {MAX_PIXELS:,} in all. "
                "Choose a coarser resolution, or give --bounds."
            )
        layout = Layout(recipe.encodings, "uint16", tags={"scenes": ",".join(scene.id for scene in scenes)})
        done = seen = 0
        with cog(out, box, layout) as canvas:
            for block, values in Compositor(scenes, {"": reader}, cloud_margin).blocks([box]):
                canvas.write(recipe.apply(values), block)
                done, seen = done + values[0].size, seen + int(np.count_nonzero(values[-1]))
                progress.doing(f"Compositing {len(scenes)} scenes: {done / (box.width * box.height):.0%}")
            if not seen:
                raise CoverageError("No scene has a clear pixel there. Add other dates, or check --bounds and --crs.")
            progress.doing(f"Compressing {out}")
    return seen / done


def _scenes(items: Sequence[Path], bands: list[str], reader: Reader) -> list[Scene]:
    """Return the items' scenes, each with its files' own extent as its footprint."""
    documents = {path: read_document(path) for path in items}
    scenes = [
        scene_of(item, str(path.resolve()), "", bands)
        for path, document in documents.items()
        for item in document.get("features", [document])
    ]
    if not scenes:
        raise InputError(f"{items[0]} holds no item. Give STAC items.")

    def settled(scene: Scene) -> Scene:
        scene = replace(scene, outline=_extent(scene, reader, LONLAT).wkt)
        return with_offset(scene, measure_offset(scene, reader)) if scene.offset_in_doubt else scene

    files = {asset.href for scene in scenes for asset in (*scene.assets.values(), scene.mask) if asset}
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(reader.box, files))  # remote files are best opened all at once
        return list(pool.map(settled, scenes))


def _extent(scene: Scene, reader: Reader, crs: str) -> shapely.Geometry:
    box = reader.box(next(iter(scene.assets.values())).href)
    return outline_in(outline_of(box), crs_of(box), crs)
