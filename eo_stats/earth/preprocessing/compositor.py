"""Cloud-free medians of satellite scenes.

The median is taken on the scenes' own pixels, in chunks that match their files' blocks, and only
the result is warped. So each block is decoded once, and there is one warp instead of one a date.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.access import is_remote
from eo_stats.core.parallel import cores, prefetch_map
from eo_stats.earth.geo.crs import LONLAT, metres_per_unit, outline_in
from eo_stats.earth.geo.grid import blocks, crs_of, offset_in, outline_of, part, paste
from eo_stats.earth.geo.resampling import coarseness, resample, window_under
from eo_stats.earth.preprocessing.median import median
from eo_stats.earth.preprocessing.observations import Readers, first_seen
from eo_stats.earth.sources.scenes import Scene

# The block size of Earth Search's files, and a multiple of the other providers'.
CHUNK = 1024
# Remote reads wait on the network, so there are many more of them than cores.
_REMOTE_READS = 40
_REMOTE_CHUNKS = 5
_WORKING_BYTES = 600_000_000
_WAITING_BYTES = 400_000_000
# Footprints are simplified outlines: pixels can lie this many degrees outside them.
FOOTPRINT_SLACK = 0.02


@dataclass
class _Chunk:
    """The needed part of one square of the anchor grid, kept until the last block that needs it has read it."""

    anchor: GeoBox
    edges: tuple[int, int, int, int]
    users: int = 0
    values: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def box(self) -> GeoBox:
        left, top, right, bottom = self.edges
        return part(self.anchor, left, top, right - left, bottom - top)


@dataclass
class _Block:
    """A part of the output, the window of the anchor grid under it, and the chunks that hold that window."""

    box: GeoBox
    window: GeoBox | None = None
    chunks: list[_Chunk] = field(default_factory=list)


class Compositor:
    """Computes the cloud-free median of one set of scenes, on any pixel grid."""

    def __init__(self, scenes: Sequence[Scene], readers: Readers, cloud_margin: float) -> None:
        """Prepare the composite, without reading any file.

        Args:
            scenes: They must have the same bands. Those of one overpass count as one observation.
            readers: The reader of each scene's source.
            cloud_margin: How many metres around clouds and shadows to mask.
        """
        self._scenes = sorted(scenes, key=lambda scene: (scene.rank, scene.id), reverse=True)
        self._readers = readers
        self._cloud_margin = cloud_margin
        self._bands = len(scenes[0].assets)
        self._footprints = np.array([scene.footprint for scene in self._scenes])
        self._tree = shapely.STRtree(self._footprints)
        self._native: dict[int, tuple[float, GeoBox]] = {}

    def blocks(self, boxes: Sequence[GeoBox]) -> Iterator[tuple[GeoBox, np.ndarray]]:
        """Composite some grids, block by block.

        Yields:
            A block's grid, and its values as uint16 (bands + 1, rows, columns): reflectance in the stored encoding,
            with 0 for no data, and then the count of clear observations.
        """
        chunk_bytes = 2 * CHUNK**2 * (self._bands + 1)
        dates = len({scene.overpass for scene in self._scenes})
        remote = any(is_remote(asset.href) for scene in self._scenes for asset in scene.assets.values())
        wanted = max(cores() + 1, _REMOTE_CHUNKS * remote)
        workers = max(1, min(wanted, _WORKING_BYTES // (chunk_bytes * (dates + 4))))
        with (
            ThreadPoolExecutor(_REMOTE_READS if remote else cores() + 1) as pool,
            ThreadPoolExecutor(_REMOTE_READS) as files,
        ):
            median_of = partial(self._median, pool=pool, each_file=files.map if remote else map)
            for stripe in self._stripes(boxes, pool, columns=max(2, _WAITING_BYTES // (3 * chunk_bytes))):
                yield from prefetch_map(lambda block: self._render(block, median_of), self._plan(stripe), workers)

    def _stripes(self, boxes: Sequence[GeoBox], pool: ThreadPoolExecutor, columns: int) -> Iterator[list[GeoBox]]:
        """Cut the boxes into stripes of blocks, narrow enough for shared chunks to fit in memory."""
        for box in boxes:
            near = self._near(outline_in(outline_of(box), crs_of(box), LONLAT))
            self._open([index for index in near if index not in self._native], pool)
            finest = min((self._native[index] for index in near), key=lambda pair: pair[0], default=None)
            size = max(16, int(CHUNK / max(coarseness(finest[1], box), 1) + 0.5)) if finest else CHUNK
            size = CHUNK if size > 0.9 * CHUNK else size
            for left in range(0, box.width, size * columns):
                yield list(blocks(part(box, left, 0, min(size * columns, box.width - left), box.height), size))

    def _open(self, indexes: list[int], pool: ThreadPoolExecutor) -> None:
        """Open the scenes' files all at once, and note each scene's finest pixels."""

        def opening(scene: Scene, href: str) -> GeoBox:
            return self._readers[scene.source].box(href, scene.crs)

        pending = {}
        for index in indexes:
            scene = self._scenes[index]
            if scene.mask:
                pool.submit(opening, scene, scene.mask.href)
            pending[index] = [pool.submit(opening, scene, asset.href) for asset in scene.assets.values()]
        for index, futures in pending.items():
            box = min((future.result() for future in futures), key=lambda box: abs(box.affine.a))
            metres = abs(box.affine.a) * metres_per_unit(crs_of(box), *outline_of(box).centroid.coords[0])
            self._native[index] = (float(f"{metres:.2g}"), box)

    def _near(self, footprint: shapely.Geometry) -> list[int]:
        return sorted(self._tree.query(footprint, "dwithin", distance=FOOTPRINT_SLACK).tolist())

    def _plan(self, boxes: list[GeoBox]) -> list[_Block]:
        chunks: dict[tuple[GeoBox, int, int], _Chunk] = {}
        planned = []
        for box in boxes:
            anchor = self._anchor(box)
            window = window_under(box, anchor, clip=False) if anchor else None
            if anchor is None or window is None:
                planned.append(_Block(box))
                continue
            left, top, width, height = window.flatten()
            block = _Block(box, part(anchor, left, top, width, height))
            for row in range(top // CHUNK, (top + height - 1) // CHUNK + 1):
                for col in range(left // CHUNK, (left + width - 1) // CHUNK + 1):
                    low = (max(left, col * CHUNK), max(top, row * CHUNK))
                    high = (min(left + width, (col + 1) * CHUNK), min(top + height, (row + 1) * CHUNK))
                    chunk = chunks.setdefault((anchor, col, row), _Chunk(anchor, (*low, *high)))
                    west, north, east, south = chunk.edges
                    chunk.edges = (min(west, low[0]), min(north, low[1]), max(east, high[0]), max(south, high[1]))
                    chunk.users += 1
                    block.chunks.append(chunk)
            planned.append(block)
        return planned

    def _anchor(self, box: GeoBox) -> GeoBox | None:
        """Choose the grid on which to take the median: the finest, then the one whose scenes cover most."""
        footprint = outline_in(outline_of(box), crs_of(box), LONLAT)
        near = [index for index in self._near(footprint) if index in self._native]
        areas = shapely.area(shapely.intersection(self._footprints[near], footprint))
        shares: dict[tuple[float, GeoBox], float] = defaultdict(float)
        for index, area in zip(near, areas, strict=True):
            shares[self._native[index]] += area
        return min(shares, key=lambda key: (key[0], -shares[key]))[1] if shares else None

    def _render(self, block: _Block, median_of: Callable[[GeoBox], np.ndarray]) -> tuple[GeoBox, np.ndarray]:
        window = block.window or block.box
        values = np.zeros((self._bands + 1, *window.shape), np.uint16)
        waiting = list(block.chunks)
        while waiting:
            # Start with a chunk that no other block is working on, rather than wait for one.
            chunk = next((chunk for chunk in waiting if not chunk.lock.locked()), waiting[0])
            waiting = [other for other in waiting if other is not chunk]
            with chunk.lock:
                if chunk.values is None:
                    chunk.values = median_of(chunk.box)
                paste(chunk.values, values, *offset_in(chunk.box, window))
                chunk.users -= 1
                if not chunk.users:
                    chunk.values = None
        return block.box, resample(values, window, block.box)

    def _median(self, box: GeoBox, pool: ThreadPoolExecutor, each_file: Callable) -> np.ndarray:
        overpasses: dict[str, list[Scene]] = defaultdict(list)
        for index in self._near(outline_in(outline_of(box), crs_of(box), LONLAT)):
            overpasses[self._scenes[index].overpass].append(self._scenes[index])
        read = pool.map(
            lambda scenes: first_seen(scenes, box, self._readers, self._cloud_margin, each_file), overpasses.values()
        )
        layers = [layer for layer in read if layer is not None]
        result = np.zeros((self._bands + 1, *box.shape), np.uint16)
        for layer in layers:
            result[-1] += layer[0] != 0
        if layers:
            result[:-1] = median(layers, result[-1])
        return result
