"""Why a month's last run published nothing."""

from datetime import UTC, datetime

from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.core.store import Store


class FailedRuns:
    """A product's failed runs. Each is a record in the month's ledger, and a later success closes it."""

    def __init__(self, store: Store, product: str) -> None:
        self._store = store
        self._root = f"holds/{product}"

    def of(self, period: Month) -> Metadata | None:
        """Return the `reason`, the `dag_run` and `when`, if the month's last run failed."""
        numbers = self._store.numbers(f"{self._root}/{period}")
        last = self._store.entry(f"{self._root}/{period}", numbers[-1]) if numbers else None
        return last if last and last["reason"] else None

    def all(self) -> dict[Month, Metadata]:
        """Return the months that are held."""
        months = map(Month.parse, self._store.sizes(self._root))
        return {month: hold for month in months if (hold := self.of(month))}

    def record(self, period: Month, reason: str | None, run_id: str) -> None:
        """Note how a run ended: with a reason, or well."""
        if reason or self.of(period):
            when = datetime.now(UTC).isoformat(timespec="seconds")
            self._store.append(f"{self._root}/{period}", {"reason": reason, "dag_run": run_id, "when": when})
