"""One run of a product for one period, with the settings that it was planned with."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from eo_stats.core.errors import DamageError
from eo_stats.core.nomenclatures import Nomenclature, load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.settings import ProductSettings
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.freezing import freeze, thaw
from eo_stats.pipeline.records import PlanRecord
from eo_stats.publication.records import SampleRecord


@dataclass(frozen=True)
class Run:
    """What a run works on. Its stages pass its key to one another.

    Attributes:
        opened: The workspace as it is today.
        key: Where its plan is stored.
        record: That plan.
        as_planned: Whether the settings are those that the record froze, rather than today's.
    """

    opened: Workspace
    key: str
    record: PlanRecord
    as_planned: bool = False

    @classmethod
    def create(
        cls,
        workspace: Workspace,
        product: str,
        period: Month,
        plan: Mapping[str, Any],
        tables: Sequence[str] = (),
        versions: dict[str, dict[str, str]] | None = None,
    ) -> Self:
        """Store a plan, with the settings of this moment.

        Args:
            workspace: Where the settings and the store are.
            product: Its key.
            period: The month to produce.
            plan: What the product's stages need. `batches` is their number, if there are several.
            tables: Small files to keep a copy of, besides those of the product's settings.
            versions: The versions of larger files, which must not change during the run.
        """
        workspace.store.check()
        frozen = freeze(workspace, [*tables, *workspace.product(product).tables], versions or {})
        record = {"product": product, "period": str(period), **plan, "home": str(workspace.home), "frozen": frozen}
        return cls.load(workspace, workspace.store.keep(f"runs/{product}/{period}", record))

    @classmethod
    def load(cls, workspace: Workspace, key: str, *, as_planned: bool = True) -> Self:
        """Read a stored plan. One of format 1 froze no settings, and takes today's.

        Args:
            workspace: As it is today.
            key: Where the plan is stored.
            as_planned: Whether to take the settings that it froze, rather than today's.
        """
        record = workspace.store.record(key, PlanRecord)
        return cls(workspace, key, record, as_planned and "frozen" in record)

    @classmethod
    def resume(cls, folder: Path, key: str) -> Self:
        """Read the plan of a run under way, even if the workspace's settings have been broken since."""
        with suppress(DamageError):
            plan = cls.load(Workspace.locate(folder), key)
            if plan.as_planned:
                return plan
        return cls.load(Workspace.open(folder), key)

    def on_sample(self, sample: SampleRecord | None) -> Self:
        """Return the run held to a version of the sample, or to none, so that estimating it again draws nothing."""
        return replace(self, record=self.record | {"sample": sample["number"] if sample else None})

    @cached_property
    def workspace(self) -> Workspace:
        """The workspace with the run's settings."""
        return thaw(self.opened, self.record["frozen"]) if self.as_planned else self.opened

    @property
    def store(self) -> Store:
        """The workspace's store."""
        return self.opened.store

    @property
    def product(self) -> str:
        """The product's name."""
        return self.record["product"]

    @property
    def period(self) -> Month:
        """The month being produced."""
        return Month.parse(self.record["period"])

    def keep(self, record: Mapping[str, Any]) -> str:
        """Store a record of this run, and return its key."""
        return self.store.keep(f"runs/{self.product}/{self.period}", record)

    @property
    def settings(self) -> ProductSettings:
        """The product's settings."""
        return self.workspace.product(self.product)

    @property
    def extent(self) -> str:
        """What it covers, for messages."""
        return str(self.period)

    def batches(self) -> list[int]:
        """Return the numbers of its batches, for Airflow to map over."""
        return list(range(self.record.get("batches", 1)))

    def code_list(self, name: str) -> Nomenclature:
        """Return a nomenclature that the settings name, as it was when the run was planned."""
        if name not in self._code_lists:
            self._code_lists[name] = load_nomenclature(self.workspace.table(name))
        return self._code_lists[name]

    @cached_property
    def _code_lists(self) -> dict[str, Nomenclature]:
        return {}
