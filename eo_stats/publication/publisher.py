"""Making a draft a period's current vintage."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.local_files import scratch
from eo_stats.core.periods import Month, Period
from eo_stats.core.records import encode
from eo_stats.core.store import Store
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication import causes
from eo_stats.publication.draft import Draft
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.public_lineage import public_lineage
from eo_stats.publication.records import ConfidentialFiles, Lineage, VintageDetails
from eo_stats.publication.revisions import revisions
from eo_stats.publication.vintages import LINEAGE, Vintage, Vintages, confidential_folder, joined, now

if TYPE_CHECKING:
    import pandas as pd

_SERIES_MONTHS = 120


@dataclass(frozen=True)
class Submission:
    """The run that asks for a draft to be published.

    Attributes:
        content_hash: A content hash of its results. Results with the same one make no new vintage.
        planned: When it began to choose its inputs, in seconds since 1970.
        record: What else goes into the vintage's record.
        confirm: Raises if the run has been cancelled.
        causes: Gives the causes of its revision of a vintage, as `causes.differences` does.
    """

    content_hash: str
    planned: float
    record: VintageDetails = field(default_factory=lambda: VintageDetails())
    confirm: Callable[[], None] = lambda: None
    causes: Callable[[Vintage], pd.DataFrame | None] = lambda _: None


class Publisher:
    """Writes a product's vintages."""

    def __init__(self, store: Store, presentation: Presentation) -> None:
        self._store = store
        self._presentation = presentation
        self._product = presentation.subject.product
        self._root = f"published/{self._product}"
        self._vintages = Vintages(store, self._product)

    def reason_to_keep(self, vintage: Vintage, submission: Submission) -> str | None:
        """Return why a run's results must not replace a vintage, if they must not."""
        if vintage.record["substance"] == submission.content_hash:
            sound = vintage.is_whole() and self._presentation.is_traceable(self._store, vintage.lineage)
            return "Nothing has changed" if sound else None
        overtaken = vintage.record.get("planned", 0) > submission.planned and vintage.is_whole()
        return "A run that began after this one has already published" if overtaken else None

    def publish(self, draft: Draft, submission: Submission) -> Vintage:
        """Make a draft the period's current vintage, unless there is a `reason_to_keep` that one.

        The files go to new folders first. The vintage exists from the moment that its numbered
        record is created, which one writer alone can do.
        """
        from eo_stats.publication import vintage_files

        if draft.subject.protected and not draft.confidential:
            raise ValueError("a table was about to be published without disclosure control")
        period = draft.covers
        while True:
            previous = self._vintages.current(period)
            if previous is not None and self.reason_to_keep(previous, submission):
                return previous
            draft = replace(draft, number=previous.number + 1 if previous else 1)
            folder = self.new_folder(period, draft.number)
            found = submission.causes(previous) if previous and previous.is_whole() else None
            with scratch() as public, scratch() as confidential:
                vintage_files.write_files(self.with_history(draft.public(), found), self._presentation, public)
                if draft.confidential:
                    complete = self.with_history(draft, found)
                    vintage_files.write_confidential_files(complete, self._presentation, confidential)
                if found is not None:
                    found.to_parquet(confidential / causes.FILE, index=False)
                submission.confirm()
                record = {
                    "product": self._product,
                    "period": str(period),
                    "confidential": self.keep(confidential, folder, draft.lineage),
                    "folder": folder,
                    "files": self._store.upload(public, folder),
                    "substance": submission.content_hash,
                    "published": now(),
                    "lineage": public_lineage(draft.lineage),
                    "planned": submission.planned,
                    **submission.record,
                    **draft.record,
                }
            try:
                submission.confirm()
            except BaseException:
                self._abandon(folder)
                raise
            if self._store.enter(f"{self._root}/{period}", draft.number, record):
                return self._vintages.get(period, draft.number)
            self._abandon(folder)

    def _abandon(self, folder: str) -> None:
        self._store.discard(folder)
        self._store.discard(confidential_folder(folder))

    def new_folder(self, period: Period, number: int) -> str:
        """Return a name for a vintage's public folder that no other writer has."""
        return f"{self._root}/{period}/v{number}-{uuid.uuid4().hex[:6]}"

    def keep(self, local: Path, folder: str, lineage: Lineage) -> ConfidentialFiles:
        """Store the confidential side of a public folder, and return what the record says of it."""
        (local / LINEAGE).write_bytes(encode({"lineage": lineage}))
        return {
            "folder": confidential_folder(folder),
            "files": list(self._store.upload(local, confidential_folder(folder))),
        }

    def with_history(self, draft: Draft, found: pd.DataFrame | None) -> Draft:
        """Add the revisions and the series, from the confidential tables only if the draft is confidential itself.

        Args:
            draft: A vintage to be, or one to issue again.
            found: The causes of its revisions, if they are known.
        """
        secret = draft.confidential
        period = draft.covers
        changes = None
        if draft.number > 1 and (previous := self._vintages.get(period, draft.number - 1)).is_whole():
            changes = revisions(previous.table(confidential=secret), draft.table, draft.subject.protected)
            changes = causes.with_causes(changes, found)
        code = draft.zones["code"].iloc[0]
        if isinstance(period, Month):
            months = self._vintages.periods()
            earlier = [self._vintages.get(month) for month in months if 0 < period.since(month) <= _SERIES_MONTHS]
        else:
            earlier = [self._vintages.get(year) for year in self._vintages.years() if year < period]
        parts = [
            (past.table(confidential=secret, level=TERRITORY, territory=code), past.number, past.lineage)
            for past in earlier
            if (secret or not past.due or not past.protected) and past.is_whole()
        ]
        own = draft.table[draft.table["level"] == TERRITORY]
        return replace(draft, revisions=changes, series=joined([*parts, (own, draft.number, draft.lineage)]))
