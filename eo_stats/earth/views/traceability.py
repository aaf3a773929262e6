"""Whether the maps, the imagery and the plan behind a vintage can still be read."""

from eo_stats.core.errors import DamageError
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.store import Store
from eo_stats.earth.tiles.records import Imagery, MergedTiles, TilePlanRecord
from eo_stats.publication.records import Lineage


def is_traceable(store: Store, lineage: Lineage) -> bool:
    """Tell whether all that a vintage's lineage names is whole."""
    try:
        metadata = store.output(lineage["map"], MergedTiles).metadata
        images = store.record(metadata["imagery"], Imagery)["tiles"].values()
        territory = store.record(lineage["plan"], TilePlanRecord)["territory"]
    except DamageError:
        return False
    folders = [lineage["map"], metadata["model"], territory, *metadata.get("tiles", {}).values()]
    folders += [image.rpartition("/")[0] for image in images]
    return all(prefetch_map(store.is_whole, folders, store.threads))
