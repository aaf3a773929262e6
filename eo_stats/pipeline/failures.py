"""Why a month's last run published nothing."""

from datetime import UTC, datetime
from typing import NotRequired, TypedDict

from eo_stats.core.errors import EoStatsError, with_french_summary
from eo_stats.core.languages import Names
from eo_stats.core.periods import Month
from eo_stats.core.store import Store


class FailedRun(TypedDict):
    """How a run ended: the `reason` for which it failed, or None; that in French; its name in Airflow; the time."""

    reason: str | None
    reason_fr: NotRequired[str]
    dag_run: str
    when: str


def reasons_of(failure: FailedRun) -> Names:
    """Return why a run failed, in both languages. Earlier releases recorded only the English."""
    reason = str(failure["reason"])
    if "reason_fr" in failure:
        return reason, failure["reason_fr"]
    return with_french_summary(reason, EoStatsError.french_summary)


class FailedRuns:
    """A product's failed runs. Each is a record in the month's ledger, and a later success closes it."""

    def __init__(self, store: Store, product: str) -> None:
        self._store = store
        self._root = f"holds/{product}"

    def of(self, period: Month) -> FailedRun | None:
        """Return the month's last run, if it failed."""
        numbers = self._store.numbers(f"{self._root}/{period}")
        last = self._store.entry(f"{self._root}/{period}", numbers[-1], FailedRun) if numbers else None
        return last if last and last["reason"] else None

    def all(self) -> dict[Month, FailedRun]:
        """Return the months whose last run failed."""
        months = map(Month.parse, self._store.sizes(self._root))
        return {month: failure for month in months if (failure := self.of(month))}

    def record(self, period: Month, reason: str | Names | None, run_id: str) -> None:
        """Note how a run ended: with a reason, or well."""
        if reason or self.of(period):
            when = datetime.now(UTC).isoformat(timespec="seconds")
            said = {"reason": reason[0], "reason_fr": reason[1]} if isinstance(reason, tuple) else {"reason": reason}
            self._store.append(f"{self._root}/{period}", {**said, "dag_run": run_id, "when": when})
