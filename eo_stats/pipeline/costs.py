"""What a dry run expects a run to download, store and take."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from eo_stats.core.periods import Month
from eo_stats.core.traffic import Traffic

#: The connection that the times assume.
MEGABITS_A_SECOND = 100


@dataclass(frozen=True)
class Cost:
    """What a part of a run takes.

    Attributes:
        what: Its name.
        traffic: The requests to the sources, and the bytes that they bring. The store's own are not counted.
        disk: The bytes that it adds to the store.
        computing: Its seconds on two cores, without downloading.
    """

    what: str
    traffic: Traffic = field(default_factory=Traffic)
    disk: float = 0
    computing: float = 0

    @property
    def seconds(self) -> float:
        """The time to expect, with downloading."""
        return self.computing + 8 * self.traffic.size / (MEGABITS_A_SECOND * 1e6)


def added(what: str, costs: Sequence[Cost]) -> Cost:
    """Return the sum of some costs, under a name."""
    traffic = sum((cost.traffic for cost in costs), Traffic())
    return Cost(what, traffic, sum(cost.disk for cost in costs), sum(cost.computing for cost in costs))


@dataclass(frozen=True)
class RunCost:
    """One month's run.

    Attributes:
        month: Which.
        sensors: Those of its scenes.
        scenes: Their number.
        costs: What is left to do, once the store and the months before it are counted.
        trains: Whether that includes a first training.
        refusal: Why the run would stop for lack of imagery, if it would.
    """

    month: Month
    sensors: list[str] = field(default_factory=list)
    scenes: int = 0
    costs: list[Cost] = field(default_factory=list)
    trains: bool = False
    refusal: str = ""
