"""The zones' outlines in a form that a browser draws at once, however many they are."""

from pathlib import Path

import numpy as np
import shapely

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.store import Store
from eo_stats.earth.tiles.territory import Territory

_FILE = "outlines.bin"


def packed_outlines(store: Store, territory_key: str, level: str) -> bytes:
    """Return a level's simplified outlines, all little-endian.

    Four doubles give the bounds, and two 32-bit integers the numbers of rings and of points. Integers then give each
    ring's zone, and each ring's number of points. Floats give each point's metres east and north of the corner.
    """

    def build(folder: Path) -> None:
        levels = Territory.load(store, territory_key).levels
        if level not in levels:
            raise InputError(f"There is no level '{level}'. {suggest(level, levels)}")
        shapes = levels[level].geometry.to_numpy()
        bounds = shapely.total_bounds(shapes)
        # The more zones there are, the smaller each is on the screen.
        detail = np.sqrt(np.median(shapely.area(shapes))) / np.clip(4000 / np.sqrt(len(shapes)), 15, 1000)
        parts, zone = shapely.get_parts(shapely.simplify(shapes, detail), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        points = shapely.get_coordinates(rings) - bounds[:2]
        counts = np.concatenate([[len(rings), len(points)], zone[part], shapely.get_num_coordinates(rings)])
        (folder / _FILE).write_bytes(
            bounds.astype("<f8").tobytes() + counts.astype("<u4").tobytes() + points.astype("<f4").tobytes()
        )

    return store.read_bytes(store.step(f"{territory_key}/outlines", {"level": level}, build, revision=1).file(_FILE))
