"""Vintages: numbered publications of a period, each with a public folder and a confidential one.

A vintage's figures never change. A figure can only be withdrawn from the public folder, which is then replaced.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month, Period, Year, parse_period
from eo_stats.core.store import Store
from eo_stats.estimation.table import KEYS, SUPPRESSED
from eo_stats.publication.masking import PRIMARY, SUPPRESSION, WITHDRAWN
from eo_stats.publication.public_lineage import scenes_of
from eo_stats.publication.quoting import QUOTE, with_quote
from eo_stats.publication.records import Lineage, VintageRecord

TABLE = "indicators.parquet"
REPORT = "report.html"
ZONES = "indicators.gpkg"
#: In the confidential folder: the whole lineage, why each row is hidden, and the picture of the public report.
LINEAGE = "lineage.json"
REASONS = "suppression.parquet"
PICTURE = "public-map.png"
# Records of format 1 do not show which products need disclosure control.
_PROTECTED_IN_FORMAT_1 = ("orchards", "cadastre")


@dataclass(frozen=True)
class Vintage:
    """One publication. Its record, which is public, names its folders, their files and its lineage."""

    store: Store
    record: VintageRecord

    @property
    def product(self) -> str:
        """Its product's name."""
        return self.record["product"]

    @property
    def period(self) -> Month:
        """The month that its figures describe: for a year, its reference month."""
        return Month.parse((self.lineage.get("reference") or self.record)["period"])

    @property
    def covers(self) -> Period:
        """The month or the year that it is published for."""
        return parse_period(self.record["period"])

    @property
    def number(self) -> int:
        """1 for the first publication of a period, then 2 for its first revision."""
        return self.record["number"]

    @property
    def monthly(self) -> Vintage:
        """Itself or, for a year, the vintage of its reference month, which has the map."""
        reference = self.lineage.get("reference")
        return Vintages(self.store, self.product).get(self.period, reference["vintage"]) if reference else self

    @property
    def name(self) -> str:
        """The key of its record."""
        return f"published/{self.product}/{self.covers}/v{self.number}.json"

    @property
    def key(self) -> str:
        """Its public folder in the store."""
        return self.record["folder"]

    @property
    def due(self) -> bool:
        """Whether it dates from before disclosure control, and awaits `eo-stats withdraw`."""
        return "confidential" not in self.record

    @property
    def confidential_key(self) -> str | None:
        """Its confidential folder in the store, unless it is `due`."""
        return None if self.due else self.record["confidential"]["folder"]

    @property
    def confidential_files(self) -> list[str]:
        """The names of its files. Their sizes would tell how many digits are hidden."""
        return [] if self.due else self.record["confidential"]["files"]

    @property
    def protected(self) -> bool:
        """Whether some of its figures may be confidential."""
        if self.due:
            return self.product in _PROTECTED_IN_FORMAT_1
        return REASONS in self.confidential_files

    @property
    def lineage(self) -> Lineage:
        """What its figures were made from, as far as its record says."""
        return self.record["lineage"]

    def full_lineage(self) -> Lineage:
        """Return its lineage with the settings, the paths and the sample's design, which are confidential."""
        return self.lineage if self.due else self.store.read(f"{self.confidential_key}/{LINEAGE}")["lineage"]

    def table(self, *, confidential: bool = False, **equal: str) -> pd.DataFrame:
        """Return its indicators, or those that have these values in these columns.

        With `confidential`, the hidden figures are there too, and a column says why each is hidden.
        """
        filters = [(column, "==", value) for column, value in equal.items()] or None
        public = self._read(self.key, filters)
        if not confidential or not self.protected:
            return public
        hidden = public["quality"] == SUPPRESSED
        if self.due:
            return public.assign(**{SUPPRESSION: np.where(hidden, PRIMARY, "")})
        complete = self._read(str(self.confidential_key), filters)
        complete = complete.merge(read_frame(self.store, f"{self.confidential_key}/{REASONS}"), "left", KEYS)
        reasons = complete[SUPPRESSION].fillna("")
        return complete.assign(**{SUPPRESSION: reasons.mask(hidden & (reasons == ""), WITHDRAWN)})

    def _read(self, folder: str, filters: list[tuple[str, str, str]] | None) -> pd.DataFrame:
        table = read_frame(self.store, f"{folder}/{TABLE}", filters=filters)
        return table if QUOTE in table else with_quote(table)  # earlier releases did not store it

    def is_whole(self) -> bool:
        """Tell whether all its files are still as they were written."""
        folders = {self.key: self.record["files"], self.confidential_key: None}
        return all(self.store.is_whole(folder, sizes) for folder, sizes in folders.items() if folder is not None)


class Vintages:
    """A product's publications. The highest number of a period is its current vintage."""

    def __init__(self, store: Store, product: str) -> None:
        self._store = store
        self._product = product
        self._root = f"published/{product}"

    def _periods(self) -> list[Period]:
        return [parse_period(name) for name in sorted(self._store.sizes(self._root)) if self.numbers(name)]

    def periods(self) -> list[Month]:
        """Return the months that have a vintage."""
        return [period for period in self._periods() if isinstance(period, Month)]

    def years(self) -> list[Year]:
        """Return the years that have an annual table."""
        return [period for period in self._periods() if isinstance(period, Year)]

    def numbers(self, period: Period | str) -> list[int]:
        """Return the numbers of a period's vintages."""
        return self._store.numbers(f"{self._root}/{period}")

    def current(self, period: Period) -> Vintage | None:
        """Return a period's current vintage, if it has one."""
        numbers = self.numbers(period)
        return (
            Vintage(self._store, self._store.entry(f"{self._root}/{period}", numbers[-1], VintageRecord))
            if numbers
            else None
        )

    def get(self, period: Period | None = None, number: int | None = None) -> Vintage:
        """Return a vintage that must exist; by default the current one, of the latest month."""
        period = period or max(self.periods(), default=None)
        numbers = self.numbers(period) if period else []
        if not numbers:
            raise InputError(
                f"Nothing is published for {self._product} in {period or 'any month'}; published months: "
                f"{listing(self.periods())}. Produce it with `eo-stats run`."
            )
        if number is not None and number not in numbers:
            raise InputError(f"{period} has no vintage {number}. Choose among: {listing(numbers)}.")
        return Vintage(self._store, self._store.entry(f"{self._root}/{period}", number or numbers[-1], VintageRecord))

    def all(self) -> list[Vintage]:
        """Return every vintage, in the order of their periods and numbers. Those of the years come last."""
        periods: list[Period] = [*self.periods(), *self.years()]
        wanted = [(period, number) for period in periods for number in self.numbers(period)]
        records = prefetch_map(
            lambda own: self._store.entry(f"{self._root}/{own[0]}", own[1], VintageRecord), wanted, self._store.threads
        )
        return [Vintage(self._store, record) for record in records]

    def each_month(self) -> list[Vintage]:
        """Return the current vintage of every month. There must be one."""
        return list(prefetch_map(self.get, self.periods(), self._store.threads)) or [self.get()]


def confidential_folder(folder: str) -> str:
    """Return the confidential folder that goes with a public one."""
    return "confidential/" + folder.removeprefix("published/")


def now() -> str:
    """Return the time, as records give it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def kind_of(lineage: Lineage) -> str:
    """Return what a month's main figures are: an `estimate` from its own labels, a `nowcast`, or a `map count`."""
    return "estimate" if lineage.get("sample") else "nowcast" if "anchor" in lineage else "map count"


def kinds_of(lineage: Lineage) -> set[str]:
    """Return the `kind_of` a month's figures or, for a sum, that of each territory's."""
    if "combination" in lineage:
        return {part["kind"] for part in lineage["combination"]["parts"]}
    return {kind_of(lineage)}


def joined(parts: list[tuple[pd.DataFrame, int, Lineage]]) -> pd.DataFrame:
    """Stack months' rows, each with its `vintage`, `model` and `sensor`, and `break` where either of those changes.

    There is a break too between estimates from the month's own labels, nowcasts, and map counts.
    """
    tables = []
    before = None
    for rows, number, lineage in parts:
        sensors = sorted({scene["sensor"] for scene in scenes_of(lineage)})
        means = {"model": lineage["model"]["label"], "sensor": "+".join(sensors)}
        terms = lineage["combination"]["parts"] if "combination" in lineage else []
        in_terms = {own["code"]: (own["model"], own["kind"]) for own in terms}
        method = means, kind_of(lineage), in_terms
        tables.append(rows.assign(vintage=number, **means, **{"break": before not in (None, method)}))
        before = method
    return pd.concat(tables, ignore_index=True)
