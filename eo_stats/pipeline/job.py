"""One request to run a product's stages, and what they know of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month, Year
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import Product

if TYPE_CHECKING:
    from eo_stats.pipeline.run import Run
    from eo_stats.publication.vintages import Vintage


@dataclass
class Job:
    """A request that one process carries out. Airflow's tasks extend it, since they share no memory.

    Attributes:
        product: The one to run.
        home: The workspace's folder.
        parameters: The DAG's, such as `period` and `model`.
        run_id: The run's name in Airflow.
        opened: The plans that have been read, by their key.
    """

    product: Product
    home: Path
    parameters: Mapping[str, Any] = field(default_factory=dict)
    run_id: str = ""
    opened: dict[str, Run] = field(default_factory=dict)
    _planned: float | None = None

    def workspace(self) -> Workspace:
        """Return the workspace, with its settings as they are now."""
        return Workspace.open(self.home)

    def asked_period(self) -> Month | None:
        """Return the month in the parameters."""
        asked = self.parameters.get("period")
        return Month.parse(asked).require_ended() if asked else None

    def period(self) -> Month:
        """Return the month to produce."""
        if asked := self.asked_period():
            return asked
        raise InputError("This run has no month. Trigger it with the parameter 'period', as in 2024-06.")

    def open(self, plan: str) -> Run:
        """Return a plan, with the settings that it was made with."""
        if plan not in self.opened:
            self.opened[plan] = self.product.run_class.resume(self.home, plan)
        return self.opened[plan]

    def note_planning(self, when: float) -> None:
        """Remember when the run began to choose its inputs, in seconds since 1970."""
        self._planned = when

    def planned(self) -> float | None:
        """Return that time."""
        return self._planned

    def confirm(self) -> None:
        """Raise if the run has been cancelled."""

    def is_scheduled(self) -> bool:
        """Tell whether the schedule started the run."""
        return False

    def announce(self, vintage: Vintage, years: Sequence[Year]) -> None:
        """Tell whatever waits for the product of its current vintage, and of the years published with it."""
