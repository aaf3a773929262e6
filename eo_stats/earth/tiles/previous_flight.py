"""The imagery before a run's own, for what has changed since."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from eo_stats.core.errors import DamageError
from eo_stats.core.periods import Month
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.publication.vintages import Vintages

Predict = Callable[[Plan, str, str, int], str]
Merge = Callable[[Plan, str, str, Sequence[str]], str]


@contextmanager
def needing(month: Month) -> Iterator[None]:
    """Say which month to run again, if what it left in the store is damaged."""
    try:
        yield
    except DamageError as error:
        raise DamageError(str(error).replace("Run the period again", f"Run {month} again")) from None


def earlier_flight(plan: Plan, merged_key: str, predict: Predict, merge: Merge) -> tuple[Plan, str] | None:
    """Return the last publication that lacked a date of this imagery, and what this run's model finds on its own.

    Two models would differ where nothing has changed. If the model is the same, nothing is computed again.
    """
    metadata = plan.store.output(merged_key, MergedTiles).metadata
    vintages = Vintages(plan.store, plan.product)
    days = {scene["acquired"] for scene in plan.store.record(metadata["imagery"], Imagery)["scenes"]}
    for month in sorted((month for month in vintages.periods() if month < plan.period), reverse=True):
        lineage = vintages.get(month).lineage
        if days - {scene["acquired"] for scene in lineage["imagery"]["scenes"]}:
            with needing(month):
                # Other settings too would differ where nothing has changed.
                earlier = Plan.load(plan.workspace, lineage["plan"], as_planned=False)
                imagery = plan.store.output(lineage["map"], MergedTiles).metadata["imagery"]
                if (earlier.grid.crs, earlier.grid.resolution) == (plan.grid.crs, plan.grid.resolution):
                    batches = [predict(earlier, imagery, metadata["model"], batch) for batch in earlier.batches()]
                    return earlier, merge(earlier, imagery, metadata["model"], batches)
    return None
