"""Mosaics of aerial images, the newest on top."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.parallel import cores, prefetch_map
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import blocks, crs_of, outline_of
from eo_stats.earth.preprocessing.observations import Readers, first_seen
from eo_stats.earth.sources.scenes import Scene

# No aerial source is finer than about 10 cm, so a block of this many metres stays small to read.
_BLOCK_METRES = 410


def mosaic(scenes: Sequence[Scene], readers: Readers, box: GeoBox) -> Iterator[tuple[GeoBox, np.ndarray]]:
    """Mosaic scenes onto a grid, block by block, taking each pixel from the newest scene that has data there.

    Returns:
        Each block's grid, and its values as uint8 (bands, rows, columns), with 0 for no data.
    """
    newest_first = sorted(scenes, key=lambda scene: (scene.acquired, scene.id), reverse=True)
    tree = shapely.STRtree([scene.footprint for scene in newest_first])

    def render(block: GeoBox) -> tuple[GeoBox, np.ndarray]:
        near = sorted(tree.query(outline_in(outline_of(block), crs_of(block), LONLAT), "intersects"))
        values = first_seen([newest_first[index] for index in near], block, readers)
        return block, np.zeros((len(scenes[0].assets), *block.shape), np.uint8) if values is None else values

    return prefetch_map(render, blocks(box, block_side(abs(box.affine.a))), min(cores() + 2, 8))


def block_side(resolution: float) -> int:
    """Return the side in pixels of the blocks in which a mosaic of `resolution` metres is read."""
    return int(np.clip(_BLOCK_METRES / resolution, 64, 2048))
