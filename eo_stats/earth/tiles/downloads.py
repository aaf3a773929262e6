"""The requests and the bytes that reading some imagery or a layer would take, estimated from a little of it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import shapely
from rasterio.enums import Interleaving
from rasterio.errors import RasterBlockError
from rasterio.windows import Window

from eo_stats.core.access import is_remote
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.traffic import Traffic, meter
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Tile, blocks
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.geo.resampling import window_under
from eo_stats.earth.preprocessing.compositor import CHUNK
from eo_stats.earth.preprocessing.mosaic import block_side
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.ign.wfs import PAGE_SIZE
from eo_stats.earth.sources.ign.wms import Wms
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.sources.scenes import Scene
from eo_stats.earth.tiles.plan import Plan

# How much is looked at: scenes whose headers are read, pictures and their side in pixels, and features.
_SCENES = 6
_PICTURES = 4
_PICTURE_PIXELS = 256
_FEATURES = 50
_AT_ONCE = 8
# GDAL opens a remote file with a HEAD, and a GET of its first bytes.
_OPENING = Traffic(2, 32_768)


def imagery_traffic(plan: Plan, tiles: Sequence[Tile], months_back: int) -> Traffic:
    """Return what making some tiles' images downloads, for the period or a month before it, if no cloud spares any."""
    month = plan.record["months"][months_back]
    tiles_under: dict[int, list[Tile]] = defaultdict(list)
    for tile in tiles:
        for index in month["by_tile"].get(tile.name, []):
            tiles_under[index].append(tile)
    by_source: dict[str, list[tuple[Scene, list[Tile]]]] = defaultdict(list)
    for index, under in tiles_under.items():
        scene = Scene.from_record(month["scenes"][index])
        if is_remote(scene.files[0].href):
            by_source[scene.source].append((scene, under))
    total = Traffic()
    for name, uses in by_source.items():
        with open_source(plan.workspace, name, plan.period.year).reader() as reader:
            total += _pictures(plan, reader, uses) if isinstance(reader, Wms) else _files(plan, reader, uses)
    return total


def _evenly(count: int, most: int) -> list[int]:
    """Return a systematic sample of the numbers below `count`."""
    size = min(count, most)
    return [int((place + 0.5) * count / size) for place in range(size)]


def _files(plan: Plan, reader: Reader, uses: list[tuple[Scene, list[Tile]]]) -> Traffic:
    """Add up the blocks under the tiles for a sample of the scenes, and scale that by the tiles of them all."""
    batch_of = {tile.name: number for number in plan.batches() for tile in plan.tiles_of(number)}

    def one_file(href: str, scene: Scene, tiles: list[Tile]) -> Traffic:
        source = reader.box(href, scene.crs)
        bands = [file.index for file in scene.files if file.href == href]
        # Each tile asks whether the file has changed, and each batch opens it for itself.
        traffic = Traffic(len(tiles))
        for batch in {batch_of[tile.name] for tile in tiles}:
            windows = [window_under(plan.grid.box(tile), source) for tile in tiles if batch_of[tile.name] == batch]
            traffic += _OPENING + reader.use(href, partial(_blocks_under, list(filter(None, windows)), bands))
        return traffic

    uses = sorted(uses, key=lambda use: len(use[1]))
    sample = [uses[index] for index in _evenly(len(uses), _SCENES)]
    reads = [(href, scene, tiles) for scene, tiles in sample for href in {file.href for file in scene.files}]
    traffic = sum(prefetch_map(lambda read: one_file(*read), reads, _AT_ONCE), Traffic())
    return traffic * (sum(len(tiles) for _, tiles in uses) / sum(len(tiles) for _, tiles in sample))


def _blocks_under(windows: list[Window], bands: list[int], dataset: Dataset) -> Traffic:
    """Return the traffic for some windows of an open file, which fetches a block that they share only once."""
    height, width = dataset.block_shapes[0]
    fetched: set[tuple[int, int]] = set()
    requests = 0
    for window in windows:
        (top, bottom), (left, right) = window.toranges()
        rows = range(top // height, math.ceil(bottom / height))
        cols = range(left // width, math.ceil(right / width))
        new = set(itertools.product(rows, cols)) - fetched
        fetched |= new
        # GDAL asks at once for a read's blocks that follow each other: a row of tiles, or all the strips.
        strips = width >= dataset.width
        requests += len({(row * height // CHUNK if strips else row, col * width // CHUNK) for row, col in new})
    together = dataset.interleaving != Interleaving.band
    planes = bands[:1] if together else bands
    raw = height * width * np.dtype(dataset.dtypes[0]).itemsize * (dataset.count if together else 1)
    size = len(planes) * len(fetched) * raw
    with suppress(RasterBlockError):  # only a TIFF gives its blocks' compressed sizes
        size = sum(dataset.block_size(band, row, col) for band in planes for row, col in fetched)
    return Traffic(len(planes) * requests, size)


def _mosaic_blocks(tile: Tile, side: int) -> list[tuple[int, int, int, int]]:
    """Return the column, row, width and height of each. `blocks` is too slow for a département's 40,000."""
    return [
        (tile.col + col, tile.row + row, min(side, tile.width - col), min(side, tile.height - row))
        for row in range(0, tile.height, side)
        for col in range(0, tile.width, side)
    ]


def _pictures(plan: Plan, wms: Wms, uses: list[tuple[Scene, list[Tile]]]) -> Traffic:
    """Count the GetMap requests, newest flight first, and weigh them by a few small pictures."""
    grid = plan.grid
    side = block_side(grid.resolution)
    covered: shapely.Geometry = shapely.Polygon()
    total = Traffic()
    for scene, tiles in sorted(uses, key=lambda use: use[0].acquired, reverse=True):
        footprint = shapely.make_valid(outline_in(scene.footprint, LONLAT, grid.crs))
        own = footprint.difference(covered)
        covered = covered.union(footprint)
        shapely.prepare(own)
        asked = np.array([block for tile in tiles for block in _mosaic_blocks(tile, side)])
        col, row, width, height = asked.T * grid.resolution
        asked = asked[shapely.intersects(own, shapely.box(col, -row - height, col + width, -row))]
        if not len(asked):
            continue
        sizes = asked[:, 2:]
        count = float(np.ceil(sizes / wms.largest).prod(axis=1).sum())
        drawn = asked[_evenly(len(asked), _PICTURES)].tolist()
        sample = [next(blocks(grid.box(Tile("", *block)), _PICTURE_PIXELS)) for block in drawn]
        scale = float(sizes.prod(axis=1).sum()) / sum(box.width * box.height for box in sample)
        for href in {file.href for file in scene.files}:
            before = meter.total
            for box in sample:
                wms.read(href, box, lambda dataset, window: dataset.read(window=window))
            total += Traffic(count, (meter.total - before).size * scale)
    return total


def layer_traffic(layers: Layers, layer: Layer, areas: Sequence[shapely.Geometry]) -> Traffic:
    """Return what fetching an IGN layer within the bounds of each of some areas, in degrees, downloads."""
    around = shapely.box(*shapely.total_bounds(areas))
    preview = layers.preview(layer, around, _FEATURES)
    shares = shapely.area(shapely.envelope(areas)) / around.area
    pages = np.ceil(shares * preview.matched / PAGE_SIZE).clip(1).sum()
    # Its fields are asked for first.
    return Traffic(1 + float(pages), float(shares.sum()) * preview.size)
