"""Vintages: numbered publications of a period, which never change once made."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.files import scratch
from eo_stats.core.frames import read_frame
from eo_stats.core.parallel import ahead
from eo_stats.core.periods import Month
from eo_stats.core.store import Facts, Store
from eo_stats.estimation.table import KEYS, SUPPRESSED, TERRITORY
from eo_stats.publication.edition import Edition

TABLE, REPORT = "indicators.parquet", "report.html"
_SERIES_MONTHS = 120


@dataclass(frozen=True)
class Vintage:
    """One publication. Its record names its folder, its files and its lineage."""

    store: Store
    record: Facts

    @property
    def number(self) -> int:
        """1 for the first publication of a period, then 2 for its first revision."""
        return self.record["number"]

    @property
    def key(self) -> str:
        """Its folder in the store."""
        return self.record["folder"]

    @property
    def lineage(self) -> Facts:
        """What its figures were made from."""
        return self.record["lineage"]

    def table(self, **equal: str) -> pd.DataFrame:
        """Return its indicators, or those that have these values in these columns."""
        filters = [(column, "==", value) for column, value in equal.items()] or None
        return read_frame(self.store, f"{self.key}/{TABLE}", filters=filters)

    def is_whole(self) -> bool:
        """Tell whether all its files are still as they were written."""
        sizes = self.store.sizes(self.key)
        return all(sizes.get(name) == size for name, size in self.record["files"].items())

    def stands(self, substance: str, planned: float) -> str | None:
        """Return why a run's results must not replace it, if they must not."""
        if self.record["substance"] == substance:
            return "Nothing has changed" if self.is_whole() else None
        overtaken = self.record.get("planned", 0) > planned and self.is_whole()
        return "A run that began after this one has already published" if overtaken else None


class Vintages:
    """A product's publications. The highest number of a period is its current vintage."""

    def __init__(self, store: Store, product: str) -> None:
        self._store, self._product, self._root = store, product, f"published/{product}"

    def periods(self) -> list[Month]:
        """Return the months that have a vintage."""
        return [Month.parse(name) for name in self._store.sizes(self._root) if self.numbers(name)]

    def numbers(self, period: Month | str) -> list[int]:
        """Return the numbers of a period's vintages."""
        return self._store.numbers(f"{self._root}/{period}")

    def current(self, period: Month) -> Vintage | None:
        """Return a period's current vintage, if it has one."""
        numbers = self.numbers(period)
        return Vintage(self._store, self._store.entry(f"{self._root}/{period}", numbers[-1])) if numbers else None

    def get(self, period: Month | None = None, number: int | None = None) -> Vintage:
        """Return a vintage that must exist; by default the current one, of the latest period."""
        period = period or max(self.periods(), default=None)
        numbers = self.numbers(period) if period else []
        if not numbers:
            raise InputError(
                f"Nothing is published for {self._product} in {period or 'any month'}; published months: "
                f"{listing(self.periods())}. Produce it with `eo-stats run`."
            )
        if number is not None and number not in numbers:
            raise InputError(f"{period} has no vintage {number}. Choose among: {listing(numbers)}.")
        return Vintage(self._store, self._store.entry(f"{self._root}/{period}", number or numbers[-1]))

    def publish(
        self, edition: Edition, substance: str, planned: float, more: Facts, confirm: Callable[[], None] = lambda: None
    ) -> Vintage:
        """Make an edition the period's current vintage, unless that one `stands`.

        The files go to a new folder first. The vintage exists from the moment that its numbered
        record is created, which one writer alone can do. `more` goes into that record.
        """
        from eo_stats.publication.formats import write_files  # brings every format's library

        while True:
            previous = self.current(edition.period)
            if previous is not None and previous.stands(substance, planned):
                return previous
            number = previous.number + 1 if previous else 1
            protected = edition.lineage.get("disclosure_checked", False)
            changes = (
                revisions(previous.table(), edition.table, protected) if previous and previous.is_whole() else None
            )
            ledger = f"{self._root}/{edition.period}"
            folder = f"{ledger}/v{number}-{uuid.uuid4().hex[:6]}"
            with scratch() as local:
                series = self._series(edition, number)
                write_files(replace(edition, number=number, revisions=changes, series=series), local)
                confirm()
                record = {
                    "product": self._product,
                    "period": str(edition.period),
                    "folder": folder,
                    "files": self._store.upload(local, folder),
                    "substance": substance,
                    "published": datetime.now(UTC).isoformat(timespec="seconds"),
                    "lineage": edition.lineage,
                    "planned": planned,
                    **more,
                }
            confirm()
            if self._store.enter(ledger, number, record):
                return Vintage(self._store, self._store.entry(ledger, number))
            self._store.discard(folder)

    def each_month(self) -> list[Vintage]:
        """Return the current vintage of every month. There must be one."""
        return list(ahead(self.get, self.periods(), self._store.threads)) or [self.get()]

    def _series(self, edition: Edition, number: int) -> pd.DataFrame:
        code = edition.zones["code"].iloc[0]
        earlier = [self.get(month) for month in self.periods() if 0 < edition.period.since(month) <= _SERIES_MONTHS]
        parts = [
            (past.table(level=TERRITORY, territory=code), past.number, past.lineage)
            for past in earlier
            if past.is_whole()
        ]
        return joined([*parts, (edition.table[edition.table["level"] == TERRITORY], number, edition.lineage)])


def joined(parts: list[tuple[pd.DataFrame, int, Facts]]) -> pd.DataFrame:
    """Stack months' rows, each with its `vintage`, `model` and `sensor`, and `break` where either of those changes."""
    tables, before = [], None
    for rows, number, lineage in parts:
        sensors = sorted({scene["sensor"] for scene in lineage["imagery"]["scenes"]})
        means = {"model": lineage["model"]["label"], "sensor": "+".join(sensors)}
        tables.append(rows.assign(vintage=number, **means, **{"break": before not in (None, means)}))
        before = means
    return pd.concat(tables, ignore_index=True)


def revisions(before: pd.DataFrame, after: pd.DataFrame, protected: bool = False) -> pd.DataFrame:
    """Return the figures that differ between two tables, with the revision beside the new standard error."""
    kept = [*KEYS, "label_en", "value", "se", "quality"]
    both = after[kept].merge(before[kept], how="outer", on=KEYS, suffixes=("", "_before"), sort=False)
    same = both["quality"] == both["quality_before"]
    for column in ("value", "se"):
        same &= np.isclose(both[column], both[f"{column}_before"], rtol=1e-9, equal_nan=True)
    # Where holdings are protected, a figure that is left out is as secret as one that is suppressed.
    both.loc[(both["quality"] == SUPPRESSED) | (both["quality"].isna() & protected), ["value_before", "se_before"]] = (
        np.nan
    )
    both["revision"] = both["value"] - both["value_before"]
    both["revision_in_se"] = both["revision"] / both["se"].where(both["se"] > 0)
    both["label_en"] = both["label_en"].fillna(both.pop("label_en_before"))
    return both[~same].reset_index(drop=True).assign(data=after["data"].iloc[0])
