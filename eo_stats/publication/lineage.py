"""Whether the maps, the imagery and the plan behind a vintage can still be read."""

from eo_stats.core.errors import DamageError
from eo_stats.core.parallel import ahead
from eo_stats.core.store import Facts, Store


def is_traceable(store: Store, lineage: Facts) -> bool:
    """Tell whether all that a vintage's lineage names is whole.

    If a run has just made the period again and it is not, the run made it under other keys, and only a new
    vintage can lead `sample draw`, the workbench and later months to them.
    """
    try:
        facts = store.output(lineage["map"]).facts
        images = store.read(facts["imagery"])["tiles"].values()
        territory = store.read(lineage["plan"])["territory"]
    except DamageError:
        return False
    folders = [lineage["map"], facts["model"], territory, *facts.get("tiles", {}).values()]
    folders += [image.rpartition("/")[0] for image in images]
    return all(ahead(store.is_whole, folders, store.threads))
