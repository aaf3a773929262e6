"""A composite of STAC items or of a user's images, for `eo-stats composite`."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.access import Access
from eo_stats.core.archives import ARCHIVE_SUFFIXES
from eo_stats.core.errors import CoverageError, InputError, listing
from eo_stats.core.s3 import Bucket
from eo_stats.earth.geo.cogs import Band, RasterProfile, cog
from eo_stats.earth.geo.crs import (
    LONLAT,
    METRES_PER_DEGREE,
    legal_crs,
    measures_metres,
    metres_per_unit,
    outline_in,
    recognise,
    require_metres,
)
from eo_stats.earth.geo.grid import Grid, crs_of, outline_of
from eo_stats.earth.geo.rasters import RASTER_SUFFIXES, Reader
from eo_stats.earth.preprocessing.compositor import CHUNK, Compositor
from eo_stats.earth.preprocessing.indices import BandSpecification
from eo_stats.earth.preprocessing.mosaic import mosaic
from eo_stats.earth.sources.deliveries.as_scene import scene_of_delivery
from eo_stats.earth.sources.deliveries.delivery import Stated
from eo_stats.earth.sources.deliveries.finding import find_deliveries
from eo_stats.earth.sources.items import read_document, scene_of
from eo_stats.earth.sources.scenes import Scene
from eo_stats.earth.sources.sentinel2 import measure_offset, with_offset
from eo_stats.earth.sources.signing import Signer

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
    stated: Stated | None = None,
) -> float:
    """Write the cloud-free median of some scenes as a COG.

    Of 8-bit images, write the mosaic, with the newest on top.

    Args:
        items: STAC items or item collections; images as `find_deliveries` takes them; or folders of either.
        bands: Band names, spectral indices, or `clear` for the count of observations.
        out: The file to write.
        crs: By default, the first scene's.
        resolution: In metres; by default, the finest band's.
        bounds: West, south, east and north in `crs`; by default, all the scenes.
        cloud_margin: How many metres around clouds and shadows to leave out.
        token_url: Where to get a token that signs the files' addresses.
        stated: The band names, scale, offset, nodata value and CRS that the user gave for the images.

    Returns:
        The share of the composite's pixels that are valid, from 0 to 1.

    Raises:
        InputError: If the images, the CRS, the bounds or the resolution cannot be used.
        CoverageError: If no scene has a clear pixel within the bounds.
    """
    specification = BandSpecification(bands)
    with Reader(Access(Bucket(), Signer(token_url) if token_url else None)) as reader:
        scenes = _scenes(items, specification, reader, stated or Stated())
        boxes = (reader.box(asset.href, scenes[0].crs) for asset in scenes[0].assets.values())
        finest = min(boxes, key=lambda box: abs(box.affine.determinant))
        # Earth Engine exports in degrees by default, and a drone's program in Web Mercator.
        in_metres = measures_metres(crs_of(finest), scenes[0].footprint)
        default_crs = crs_of(finest) if in_metres else legal_crs(scenes[0].footprint)
        crs = recognise(crs, "--crs") if crs else default_crs
        if bounds and not (bounds[0] < bounds[2] and bounds[1] < bounds[3]):
            raise InputError(f"--bounds {bounds} is not west, south, east, north. Give them in that order.")
        footprint = outline_in(shapely.box(*bounds), crs, LONLAT) if bounds else scenes[0].footprint
        require_metres(crs, footprint, "--crs")
        resolution = _pixel_metres(finest, scenes[0].footprint) if resolution is None else resolution
        if not resolution > 0:
            raise InputError(f"The resolution is {resolution}. Give a positive number of metres.")
        grid = Grid(crs, resolution, CHUNK)
        west, south, east, north = bounds or shapely.total_bounds([_extent(scene, reader, crs) for scene in scenes])
        # Where the scenes' own pixels will do, they are kept, rather than moved by a part of a pixel.
        keeps_grid = not bounds and (crs, resolution) == (crs_of(finest), finest.affine.a)
        x, y = (finest.affine.c % resolution, finest.affine.f % resolution) if keeps_grid else (0, 0)
        box = grid.box(grid.cover((west - x, south - y, east - x, north - y)))
        box = GeoBox(box.shape, Affine.translation(x, y) @ box.affine, crs)
        if box.width * box.height > MAX_PIXELS:
            raise InputError(
                f"The composite would be {box.width:,} x {box.height:,} pixels; the limit is {MAX_PIXELS:,} in all. "
                "Choose a coarser resolution, or give --bounds."
            )
        tags = {"scenes": ",".join(scene.id for scene in scenes)}
        if scenes[0].sensor == "aerial":
            profile = RasterProfile([Band(band) for band in specification.bands], "uint8", tags=tags)
            parts = mosaic(scenes, {"": reader}, box)
        else:
            profile = RasterProfile(specification.encodings, "uint16", tags=tags)
            parts = Compositor(scenes, {"": reader}, cloud_margin).blocks([box])
        written_pixels = 0
        valid_pixels = 0
        with cog(out, box, profile) as canvas:
            for block, values in parts:
                canvas.write(values if scenes[0].sensor == "aerial" else specification.apply(values), block)
                written_pixels += values[0].size
                valid_pixels += int(np.count_nonzero(values[-1]))
                progress.doing(f"Compositing {len(scenes)} scenes: {written_pixels / (box.width * box.height):.0%}")
            if not valid_pixels:
                raise CoverageError("No scene has a clear pixel there. Add other dates, or check --bounds and --crs.")
            progress.doing(f"Compressing {out}")
    return valid_pixels / written_pixels


def _pixel_metres(box: GeoBox, footprint: shapely.Geometry) -> float:
    """Return the side of a file's pixels: exactly where its CRS measures metres, and otherwise rounded."""
    side = math.hypot(box.affine.b, box.affine.e)
    if measures_metres(crs_of(box), footprint):
        return side
    centre = outline_of(box).centroid
    metres = METRES_PER_DEGREE if box.crs.geographic else metres_per_unit(crs_of(box), centre.x, centre.y)
    return float(f"{side * metres:.2g}")


def _scenes(paths: Sequence[Path], specification: BandSpecification, reader: Reader, stated: Stated) -> list[Scene]:
    """Return the scenes of some paths, each with its files' own extent as its footprint."""
    documents = []
    images = []
    for path in paths:
        if path.suffix.lower() in (".json", ".geojson") or not path.exists():
            documents.append(path)
        elif items := _items_in(path):
            documents += items
        else:
            images.append(str(path))
    scenes = _of_items(documents, specification.measured, reader) if documents else []
    scenes += _of_images(images, specification, reader, stated) if images else []
    if len({scene.sensor == "aerial" for scene in scenes}) > 1:
        raise InputError("There are both 8-bit images and images of reflectance. Composite each kind on its own.")
    return scenes


def _items_in(folder: Path) -> list[Path]:
    """Return the STAC items of scenes that were downloaded into a folder, if all its images lie beside one."""
    documents = [path for path in sorted(folder.rglob("*.json")) if not list(path.parent.glob("*_MTL.*"))]
    items = [path for path in documents if b'"stac_version"' in path.read_bytes() and "assets" in read_document(path)]
    described = {path.parent for path in items}
    images = (path for path in folder.rglob("*") if path.suffix.lower() in (*RASTER_SUFFIXES, *ARCHIVE_SUFFIXES))
    return items if items and all(path.parent in described for path in images) else []


def _of_images(paths: list[str], specification: BandSpecification, reader: Reader, stated: Stated) -> list[Scene]:
    scenes = []
    for found in find_deliveries(paths, reader.access, grouped=not stated.bands):
        for delivery in found.confirmed(reader):
            aerial = not stated.scale and delivery.contents(reader, stated).is_8_bit
            if aerial and specification.bands != specification.measured:
                derived = listing(band for band in specification.bands if band not in specification.measured)
                raise InputError(
                    f"{delivery.location} is an 8-bit image, and {derived} needs reflectance. "
                    "Ask for its own bands, or give --scale."
                )
            day = delivery.day()
            scenes.append(scene_of_delivery(delivery, reader, stated, specification.measured, day, aerial=aerial))
    if unmasked := [scene.id for scene in scenes if scene.sensor != "aerial" and scene.mask is None]:
        progress.done(f"{listing(unmasked, 3)}: there is no cloud mask, so every pixel with data is taken as clear.")
    return scenes


def _of_items(items: Sequence[Path], bands: list[str], reader: Reader) -> list[Scene]:
    documents = {path: read_document(path) for path in items}
    scenes = [
        scene_of(item, str(path.resolve()), "", bands)
        for path, document in documents.items()
        for item in document.get("features", [document])
    ]
    if not scenes:
        raise InputError(f"{items[0]} holds no item. Give STAC items.")

    def with_resolved_offset(scene: Scene) -> Scene:
        scene = replace(scene, outline=_extent(scene, reader, LONLAT).wkt)
        return with_offset(scene, measure_offset(scene, reader)) if scene.offset_in_doubt else scene

    files = {asset.href for scene in scenes for asset in (*scene.assets.values(), scene.mask) if asset}
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(reader.box, files))  # remote files are best opened all at once
        return list(pool.map(with_resolved_offset, scenes))


def _extent(scene: Scene, reader: Reader, crs: str) -> shapely.Geometry:
    box = reader.box(next(iter(scene.assets.values())).href, scene.crs)
    return outline_in(outline_of(box), crs_of(box), crs)
