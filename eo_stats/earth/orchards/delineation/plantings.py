"""Telling planted trees from woods, hedges and gardens, by how well their positions fit a lattice.

The method and its thresholds are this project's own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from eo_stats.core.parallel import cores
from eo_stats.earth.geo.point_index import PointIndex

_NEIGHBOURS = 14
# The lattice nodes around a tree, in steps along and across the row, less the two that define the lattice.
_AROUND = np.array([(-1, 0), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
# A tree fills a node if it lies within this share of the distance between trees.
_TOLERANCE = 0.37
# Beyond this share, a node is void, and counts as this much of a miss.
_VOID = 0.7
_VOID_WEIGHT = 0.1
# A row is carried on by a tree within this share of a step, for this many steps.
_IN_LINE = 0.2
_ROUNDS = 8
# Hysteresis thresholds on the share of filled nodes, averaged over neighbours: to start a planting, and to extend it.
_SEED_SCORE = 0.61
_GROWTH_SCORE = 0.4
# How far the directions to neighbours agree across some fifty trees, from 0 to 1.
_ALIGNED = 0.3
# In metres. Vines stand closer, and trees further apart are a meadow's.
NARROWEST_ROWS = 3.2
_WIDEST_ROWS = 20
_FEWEST_SEEDS = 6
_FEWEST_TREES = 16
_CHUNK = 100_000
_AT_ONCE = 500_000
_SQUARE = 3000


@dataclass(frozen=True)
class PlantingPattern:
    """How one orchard is planted.

    Attributes:
        tree_spacing: The metres between trees along a row.
        row_spacing: The metres between rows.
        direction: That of the rows, in degrees clockwise from the grid's north, from 0 to 180.
        missing: The number of trees missing from gaps inside the planting.
        outline: The planted area, out to half a spacing beyond the outer trees.
    """

    tree_spacing: float
    row_spacing: float
    direction: float
    missing: int
    outline: shapely.Geometry


def plantings(points: np.ndarray) -> np.ndarray:
    """Group trees into regular plantings.

    Args:
        points: The trees' x and y in metres, (trees, 2).

    Returns:
        The number of each tree's planting, or -1 for a tree that belongs to none, (trees,).
    """
    if len(points) <= _AT_ONCE:
        return _grouped(points)
    # Most of a département's trees are in woods. They are weeded out square by square, which bounds the memory.
    index = PointIndex(points)
    planted = np.zeros(len(points), bool)
    group = np.full(len(points), -1)
    for col, row in pd.DataFrame(points // _SQUARE).drop_duplicates().to_numpy():
        square = shapely.box(*np.array([col, row, col + 1, row + 1]) * _SQUARE)
        near = index.within(square.buffer(10 * _WIDEST_ROWS, join_style="mitre"))
        planted[near[_grouped(points[near]) >= 0]] = True
    group[planted] = _grouped(points[planted])
    return group


def _grouped(points: np.ndarray) -> np.ndarray:
    count = len(points)
    if count < _FEWEST_TREES:
        return np.full(count, -1)
    tree = KDTree(points)
    parts = [_fit_lattices(tree, points[start : start + _CHUNK]) for start in range(0, count, _CHUNK)]
    near, distance, filled, across = (np.concatenate(part) for part in zip(*parts, strict=True))
    spacing = np.median(across[near], axis=1)
    close = distance <= 1.5 * spacing[:, None]

    def smoothed(values: np.ndarray, times: int) -> np.ndarray:
        for _ in range(times):
            values = (values + (values[near] * close).sum(1)) / (1 + close.sum(1))
        return values

    # Crowns that are packed tight form small lattices too, but each points its own way.
    headings = np.angle((points[near[:, :4]] - points[:, None]) @ (1, 1j))
    order = np.max([np.abs(smoothed(np.exp(1j * fold * headings).mean(1), 3)) for fold in (4, 6)], 0)
    score = smoothed(filled, 2) * (order >= _ALIGNED)
    score[(spacing < NARROWEST_ROWS) | (spacing > _WIDEST_ROWS)] = 0
    likely = score >= _GROWTH_SCORE
    # A track, or another spacing, parts two plantings.
    linked = close & likely[:, None] & likely[near] & (np.abs(np.log(spacing[near] / spacing[:, None])) < 0.25)
    links = sparse.coo_array((np.ones(linked.sum(), bool), (np.nonzero(linked)[0], near[linked])), (count, count))
    group = sparse.csgraph.connected_components(links, directed=False)[1]
    # Only a tree with rows on both sides can be a seed, which leaves out hedges and avenues.
    seeds = np.bincount(group, (score >= _SEED_SCORE) & (filled > 0.8))
    size = np.bincount(group)
    group = np.where(((seeds >= np.maximum(_FEWEST_SEEDS, 0.1 * size)) & (size >= _FEWEST_TREES))[group], group, -1)
    for _ in range(_ROUNDS):  # a tree that carries on one of a planting's rows joins it
        own, rank = np.nonzero((group < 0)[:, None] & (group[near[:, :6]] >= 0) & close[:, :6])
        beside = near[own, rank]
        miss, beyond = tree.query(2 * points[beside] - points[own])
        in_line = (miss < _IN_LINE * distance[own, rank]) & (group[beyond] == group[beside])
        group[own[in_line]] = group[beside[in_line]]
    return np.unique(np.concatenate([group, [-1]]), return_inverse=True)[1][:-1] - 1


def _fit_lattices(tree: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each tree's neighbours and their distances, how well a lattice fits it, and that lattice's longer step."""
    distance, near = (values[:, 1:] for values in tree.query(points, _NEIGHBOURS + 1, workers=cores()))
    distance = distance.clip(1e-3)
    steps = (tree.data[near] - points[:, None]) @ (1, 1j)
    along = steps[:, 0]
    aside = np.abs((steps * along.conj()[:, None]).imag) > 0.6 * distance * distance[:, :1]
    across = steps[np.arange(len(points)), aside.argmax(1)]
    # One pair of neighbours gives a rough step; the mean with the opposite pair, where there is one, a better one.
    along, across = (_evened(step, steps, _TOLERANCE * distance[:, 0]) for step in (along, across))
    predicted = np.column_stack([along, across]) @ _AROUND.T
    misses = tree.query(points[:, None] + np.stack([predicted.real, predicted.imag], -1), workers=cores())[0]
    misses /= np.abs(along).clip(1e-3)[:, None]
    # A node with no tree anywhere near is an edge or a gap, and says less against a lattice than a misplaced tree.
    filled = (misses < _TOLERANCE).sum(1) / np.where(misses > _VOID, _VOID_WEIGHT, 1).sum(1) * aside.any(1)
    return near.astype(np.int32), distance.astype(np.float32), filled, np.abs(across).clip(1e-3)


def _evened(step: np.ndarray, steps: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    opposite = steps[np.arange(len(step)), np.abs(steps + step[:, None]).argmin(1)]
    return np.where(np.abs(opposite + step) < tolerance, (step - opposite) / 2, step)


def pattern_of(points: np.ndarray) -> PlantingPattern | None:
    """Measure how some trees are planted, from their Delaunay triangulation.

    Args:
        points: The trees' x and y in metres, (trees, 2).

    Returns:
        The pattern, or None if there are under six trees or they stand in one line.
    """
    if len(points) < 6 or np.linalg.svd(points - points.mean(0), compute_uv=False)[1] < 0.5 * np.sqrt(len(points)):
        return None
    local = points - points.mean(0)
    triangles = Delaunay(local).simplices
    corners = local[triangles] @ (1, 1j)
    edges = corners - np.roll(corners, 1, axis=1)
    longest = np.abs(edges).max(1)
    areas = np.abs((edges[:, 0] * edges[:, 1].conj()).imag) / 2
    # Up to two trees may be missing between two others of one planting.
    inner = longest <= 2.3 * np.median(longest)
    cell = 2 * np.median(areas[inner])
    nearest = (local[KDTree(local).query(local, 2)[1][:, 1]] - local) @ (1, 1j)
    heading = _modal_direction(np.angle(nearest))
    in_row = edges[inner][np.abs(np.sin(np.angle(edges[inner]) - heading)) < 0.26]
    along = float(np.median(np.abs(in_row if len(in_row) else nearest)))
    # On a square grid the nearest tree is in either direction, and rows are taken to be the closer one.
    heading = float(np.angle(np.exp(2j * np.angle(in_row)).sum()) / 2) if len(in_row) else heading
    planted = shapely.coverage_union_all(shapely.polygons(points[triangles[inner]]))
    planted = _without_small_holes(planted.buffer(np.sqrt(cell) / 2, join_style="mitre", mitre_limit=1.5), 12 * cell)
    # Each missing tree leaves two triangles fewer in the same area.
    missing = round((np.round(2 * areas[inner] / cell).clip(1) - 1).sum() / 2)
    return PlantingPattern(along, cell / along, (90 - np.degrees(heading)) % 180, missing, planted.simplify(0.3))


def _modal_direction(angles: np.ndarray) -> float:
    counts = np.bincount(np.degrees(angles).round().astype(int) % 180, minlength=180)
    return float(np.radians(np.convolve(np.tile(counts, 3), np.hanning(25), "same")[180:360].argmax()))


def _without_small_holes(shape: shapely.Geometry, largest: float) -> shapely.Geometry:
    return shapely.union_all(
        [
            shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area > largest])
            for part in shapely.get_parts(shape)
        ]
    )
