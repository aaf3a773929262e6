"""Whether the maps, the imagery and the plan behind a vintage can still be read."""

from eo_stats.core.errors import DamageError
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.records import Metadata
from eo_stats.core.store import Store


def is_traceable(store: Store, lineage: Metadata) -> bool:
    """Tell whether all that a vintage's lineage names is whole."""
    try:
        metadata = store.output(lineage["map"]).metadata
        images = store.read(metadata["imagery"])["tiles"].values()
        territory = store.read(lineage["plan"])["territory"]
    except DamageError:
        return False
    folders = [lineage["map"], metadata["model"], territory, *metadata.get("tiles", {}).values()]
    folders += [image.rpartition("/")[0] for image in images]
    return all(prefetch_map(store.is_whole, folders, store.threads))
