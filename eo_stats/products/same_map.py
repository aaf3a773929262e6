"""Whether two stored maps are the same map."""

import numpy as np

from eo_stats.core.errors import DamageError, InputError
from eo_stats.core.rasters import Reader
from eo_stats.core.store import Facts, Store
from eo_stats.products.maps import CLASSES, CONFIDENCE


def same_map(store: Store, earlier: Facts | None, tiles: Facts) -> bool:
    """Tell whether an earlier map had the classes and the confidence of this one. Each is given by its tiles' keys.

    A map that is made again after an upgrade, or in other colours, has other keys and the same pixels.
    """
    if earlier is None or earlier.keys() != tiles.keys():
        return False

    def pixels(key: str) -> np.ndarray:
        with Reader(store.access) as reader:
            return reader.use(store.href(key), lambda dataset: dataset.read())

    def same(tile: str, name: str) -> bool:
        try:
            before = pixels(f"{earlier[tile]}/{name}")
        except (DamageError, InputError):  # it was deleted since, and no run can make it again
            return False
        return np.array_equal(before, pixels(f"{tiles[tile]}/{name}"))

    return all(same(tile, name) for tile in tiles if earlier[tile] != tiles[tile] for name in (CLASSES, CONFIDENCE))
