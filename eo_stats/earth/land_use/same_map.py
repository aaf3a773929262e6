"""Whether a map is the one that stratified a sample.

A map that is made again after an upgrade, in other colours or from a moved workspace has other keys and the
same pixels.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from eo_stats.core.errors import DamageError, InputError
from eo_stats.core.store import Store
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.tiles.class_maps import CLASSES, CONFIDENCE


def _digest(store: Store, key: str) -> str:
    """Return a digest of a tile's classes and confidence."""

    def build(_: Path) -> dict[str, str]:
        with Reader(store.access) as reader:
            classes, confidence = (
                reader.use(store.href(f"{key}/{name}"), lambda dataset: dataset.read(1))
                for name in (CLASSES, CONFIDENCE)
            )
        # Moving the rows of a nomenclature gives each class another value, and changes no stratum.
        numbers = pd.factorize(classes.ravel())[0].astype("<u2")
        return {"digest": hashlib.sha256(numbers.tobytes() + confidence.tobytes()).hexdigest()[:20]}

    return store.step(f"{key}/digest", {}, build, revision=1).metadata["digest"]


def with_digests(store: Store, tiles: dict[str, str]) -> dict[str, list[str]]:
    """Return what a sample keeps of a map: each tile's key, and a digest that outlives its files."""
    return {name: [key, _digest(store, key)] for name, key in tiles.items()}


def same_map(store: Store, earlier: Mapping[str, str | list[str]] | None, tiles: dict[str, str]) -> bool:
    """Tell whether the map that a sample names has the pixels of one that is given by its tiles' keys."""
    if earlier is None or earlier.keys() != tiles.keys():
        return False

    def same(kept: str | list[str], key: str) -> bool:
        if not isinstance(kept, str):
            return kept[0] == key or kept[1] == _digest(store, key)
        # Format 1 kept the key alone.
        try:
            before = _digest(store, kept)
        except DamageError, InputError:  # it has been deleted since, and no run can make it again
            return False
        return before == _digest(store, key)

    return all(same(earlier[name], key) for name, key in tiles.items())
